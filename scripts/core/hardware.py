"""Choosing the device and the precision for the hardware at hand."""

import logging
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from joblib import cpu_count
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from .faults import InputError

log = logging.getLogger("uavit")

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
LARGE_LAYER = 2**15  # weights


def _cannot_compute(device: torch.device) -> str | None:
    """A GPU may be too old or too new for the kernels that torch was built with."""
    try:
        torch.ones(2, device=device).sum().item()
    except RuntimeError as error:
        return f"this torch cannot compute on {device} ({str(error).splitlines()[0]})"
    return None


def _limit_threads() -> None:
    """torch starts a thread for each of the host's cores, and they crawl in a container that may use only a few."""
    if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > (allowed := cpu_count()):
        torch.set_num_threads(allowed)


def choose_device(device: str | int = "auto") -> torch.device:
    """The device that the setting names, made ready to compute."""
    _limit_threads()
    chosen = _named_device(device)
    if chosen.type == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # or convolutions in fp32 would keep only 10 bits of their inputs
    return chosen


def _named_device(device: str | int) -> torch.device:
    """Several processes on one machine each have the GPU of their own rank: MONAI Label names one for them all."""
    rank_gpu = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    name = f"cuda:{device}" if isinstance(device, int) else str(device).lower()
    if name == "auto":
        if torch.cuda.is_available() and (cause := _cannot_compute(torch.device(rank_gpu))):
            if int(os.environ.get("WORLD_SIZE", 1)) > 1:  # the others would wait for it on another backend
                raise InputError(f"{cause}; start one process for each usable GPU, or use --device cpu for all")
            log.warning("Warning: the CPU is used, as %s.", cause)
            return torch.device("cpu")
        return torch.device(rank_gpu if torch.cuda.is_available() else "cpu")
    several = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1
    name = rank_gpu if name in ("cuda", "gpu") or (several and name.startswith("cuda:")) else name
    try:
        chosen = torch.device(name)
    except RuntimeError:
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda", "mps"):
        raise InputError(f"device is {device!r}; use auto, cpu, cuda, cuda:N or mps")
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device is {device!r}, but {torch.cuda.device_count()} CUDA GPUs are present; use --device cpu"
        )
    if chosen.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("device is 'mps', but this torch finds no Apple GPU; use --device cpu")
    if chosen.type == "cuda" and (cause := _cannot_compute(chosen)):
        raise InputError(f"device is {device!r}, but {cause}; use --device cpu")
    return chosen


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 runs up to 50 times slower than fp32, so only real instructions count."""
    if device.type == "cuda":
        with torch.cuda.device(device):  # torch answers for the current GPU
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def choose_precision(device: torch.device, precision: str = "auto") -> str:
    """`auto` is the fastest, and the default for training alone: its rounding can tip which frame is end-diastole."""
    name = str(precision).lower()
    if name == "auto":
        if has_native_bf16(device):
            return "bf16"
        return "fp16" if device.type == "cuda" else "fp32"
    if name not in DTYPES:
        raise InputError(f"precision is {precision!r}; use auto, {', '.join(DTYPES)}")
    return name


class _LinearByOneDnn(TorchFunctionMode):
    """torch leaves fp32 products to Intel's MKL, which runs at half of oneDNN's speed on AMD's CPUs with AVX-512."""

    @staticmethod
    def helps(device: torch.device) -> bool:
        cpu = torch.cpu.get_capabilities()
        is_amd = device.type == "cpu" and cpu.get("avx512_f") and "AMD" in cpu["cpu_name"]
        return bool(is_amd and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is F.linear and not kwargs and args[1].numel() >= LARGE_LAYER:
            if not torch.is_grad_enabled() and len(args) == 3:  # the same, without the two copies
                return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
            return function(args[0].to_mkldnn(), *args[1:]).to_dense()
        return function(*args, **(kwargs or {}))


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    mixed = precision != "fp32"
    if not mixed and _LinearByOneDnn.helps(device):
        return _LinearByOneDnn()
    return torch.autocast(device.type, dtype=DTYPES[precision] if mixed else None, enabled=mixed)
