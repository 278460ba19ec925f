"""Values that change over a run. All scale with its length."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..core.faults import InputError

SHAPES: dict[str, Callable[[float], float]] = {
    "fixed": lambda t: 1.0,
    "exponential": lambda t: math.exp(-5 * (1 - t) ** 2),  # equation 8
    "linear": lambda t: t,  # equation 9
    "cosine": lambda t: 0.5 * (math.cos(math.pi * t) + 1),  # equation 10
}


@dataclass(frozen=True)
class Schedule:
    """`offset + scale * shape(t)`, where t goes from 0 to 1 over the first `length` of the run."""

    shape: str = "exponential"
    scale: float = 1.0
    offset: float = 0.0
    length: float = 1.0

    def __post_init__(self) -> None:
        if self.shape not in SHAPES:
            raise InputError(f"a schedule's shape is {self.shape!r}; use {', '.join(SHAPES)}")
        if not self.length > 0:
            raise InputError(f"a schedule's length is {self.length}; it is a share of the run, above 0")

    def __call__(self, progress: float) -> float:
        return self.offset + self.scale * SHAPES[self.shape](min(progress / self.length, 1.0))


@dataclass
class PolynomialDecay:
    """The learning rate's factor, (1 - t/T)^power, after a linear warm-up of at most a tenth of the run."""

    steps: int
    warmup_steps: int = 0
    power: float = 0.9

    def __call__(self, step: int) -> float:
        warmup = max(1, min(self.warmup_steps, self.steps // 10))
        return min(1.0, (step + 1) / warmup) * max(0.0, 1 - step / self.steps) ** self.power
