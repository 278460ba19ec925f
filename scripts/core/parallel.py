"""Working as one of several processes under `torchrun`. Alone, every function here is trivial, and needs no torch."""

import atexit
import logging
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import torch

T = TypeVar("T")


def _group() -> Any:
    """`torch.distributed`, once this process has joined others."""
    dist = sys.modules.get("torch.distributed")
    return dist if dist and dist.is_available() and dist.is_initialized() else None


def rank() -> int:
    return dist.get_rank() if (dist := _group()) else 0


def size() -> int:
    return dist.get_world_size() if (dist := _group()) else 1


def join(device: "torch.device") -> None:
    """Join the other processes, if `torchrun` started any."""
    import torch
    import torch.distributed as dist

    if "WORLD_SIZE" in os.environ and not dist.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
        if rank():
            logging.getLogger("uavit").setLevel(logging.ERROR)  # the first process speaks for all


def gather(value: T) -> list[T]:
    """Every process's `value`, by rank. All of them must call this."""
    if size() == 1:
        return [value]
    values: list[Any] = [None] * size()
    _group().all_gather_object(values, value)
    return values


def merged(items: Sequence[T]) -> list[T]:
    return [item for part in gather(items) for item in part]


def own_share(items: Sequence[T]) -> Sequence[T]:
    return items[rank() :: size()]


def average(tensors: Iterable["torch.Tensor"]) -> None:
    """Replace each tensor by its mean over the processes."""
    if size() > 1 and (parts := list(tensors)):
        import torch

        flat = torch.cat([part.flatten() for part in parts])
        _group().all_reduce(flat)
        for part, mean in zip(parts, (flat / size()).split([part.numel() for part in parts]), strict=True):
            part.copy_(mean.view(part.shape))
