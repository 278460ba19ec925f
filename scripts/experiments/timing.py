"""Timing the steps of a training config, as the trainer really runs them."""

import logging
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from ignite.engine import Events

from ..bundle.workflows import load_config


def clock() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


@contextmanager
def scratch_trainer(overlays: Sequence[str], overrides: Mapping[str, Any]) -> Iterator[Any]:
    """A silent trainer with a folder that is thrown away."""
    with tempfile.TemporaryDirectory() as folder:
        workflow = load_config("training", ["train", *overlays], {**overrides, "output_dir": folder})
        log = logging.getLogger("uavit")
        level = log.level
        log.setLevel(logging.ERROR)
        try:
            workflow.parser.get_parsed_content("training#1")  # refuses misspelt settings
            yield workflow.parser.get_parsed_content("train#trainer")
        finally:
            log.setLevel(level)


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
