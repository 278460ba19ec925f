"""One frame of a scan, reduced to the few numbers that a subject's measurements are made of."""

from collections.abc import Sequence
from statistics import fmean
from typing import TypedDict

import numpy as np

from ..structures import class_of
from .quality import mask_flags

DROPPED_SHARE = 0.1


class Frame(TypedDict):
    voxels: dict[str, int]  # by structure
    unsure_voxels: dict[str, float] | None  # the sum of p (1 - p); None for a mask that a person made
    doubt: float | None  # from 0 to 1: about what the model expects to lose in Dice
    flags: list[str]


def measure_frame(
    mask: np.ndarray,
    spacing_mm: Sequence[float] | None,
    structures: Sequence[str],
    probabilities: np.ndarray | None = None,
) -> Frame:
    """`mask` is (slices, rows, columns); `probabilities` have the classes in front of that."""
    voxels = {name: int(np.count_nonzero(mask == class_of(name))) for name in structures}
    flags = mask_flags(mask, spacing_mm, structures)
    if probabilities is None:
        return Frame(voxels=voxels, unsure_voxels=None, doubt=None, flags=flags)
    own = {name: probabilities[class_of(name)] for name in structures}
    unsure = {name: float((p * (1 - p)).sum()) for name, p in own.items()}
    doubt = fmean(min(1.0, unsure[name] / voxels[name]) if voxels[name] else 1.0 for name in structures)
    dropped = np.count_nonzero((probabilities[0] < 0.25) & (mask == 0))
    if dropped > DROPPED_SHARE * np.count_nonzero(mask):
        flags.append("a large part of the prediction was dropped in clean-up")
    return Frame(voxels=voxels, unsure_voxels=unsure, doubt=doubt, flags=flags)
