"""Clocks, the matmul peak, and the steps of a training config as the trainer really runs them."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from statistics import median
from typing import Any

import torch
from ignite.engine import Events
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from ...bundle.settings import refuse_misspelt
from ...bundle.workflows import load_config
from ...core.hardware import DTYPES, autocast


def clock() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def median_seconds(action: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        started = clock()
        action()
        times.append(clock() - started)
    return median(times[1:])  # the first call warms up


@cache
def peak_flops(device: torch.device, precision: str) -> float:
    sides = (512, 1024, 2048) if device.type == "cpu" else (4096, 8192)
    squares = (torch.rand(side, side, device=device, dtype=DTYPES[precision]) for side in sides)
    with autocast(device, precision):
        return max(2 * len(square) ** 3 / median_seconds(partial(F.linear, square, square), 5) for square in squares)


@contextmanager
def counting_flops(precision: str) -> Iterator[FlopCounterMode]:
    """torch does not count the fp32 products that `autocast` hands to oneDNN, so that is turned off."""
    one_dnn = torch.backends.mkldnn.flags(enabled=precision != "fp32", allow_tf32=None)
    with one_dnn, FlopCounterMode(display=False) as counter:
        yield counter


@contextmanager
def silenced() -> Iterator[None]:
    log = logging.getLogger("uavit")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


@contextmanager
def scratch_trainer(overlays: Sequence[str], overrides: Mapping[str, Any]) -> Iterator[Any]:
    """A silent trainer with a folder that is thrown away."""
    with tempfile.TemporaryDirectory() as folder:
        workflow = load_config("training", ["train", *overlays], {**overrides, "output_dir": folder})
        with silenced():
            refuse_misspelt(workflow.parser.get())
            yield workflow.parser.get_parsed_content("train#trainer")


def run_steps(trainer: Any, count: int) -> list[float]:
    """The seconds of each of the next `count` steps, the teacher's work included. Nothing is saved or validated."""
    seconds = []
    for _ in range(count):
        started = clock()
        trainer.state.iteration += 1
        trainer.fire_event(Events.ITERATION_STARTED)
        trainer._iteration(trainer, None)
        seconds.append(clock() - started)
    return seconds
