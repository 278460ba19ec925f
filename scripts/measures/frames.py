"""One frame of a scan, reduced to the few numbers that a subject's measurements are made of."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from ..structures import class_of
from .quality import OpenEnd, mask_flags, open_ends

DROPPED_SHARE = 0.1
IN_DOUBT = 0.1  # a decision with this chance of being wrong belongs within a 90% interval


class Ends(NamedTuple):
    """What the network makes of each structure's ends. Each is (slices, structures), with any frames in front."""

    chance: np.ndarray  # that the slice holds the structure
    voxels: np.ndarray  # that it has there if so
    depth_cm: np.ndarray  # from the slice to the structure's nearer end, in the stack or beyond; NaN if unknown


class DoubtfulEnd(TypedDict):
    structure: str
    slice: int  # from 1
    chance: float  # that it was decided wrongly
    voxels: int  # that the other decision would add, or if negative take away


class Frame(TypedDict):
    voxels: dict[str, int]  # by structure
    unsure_voxels: dict[str, float] | None  # the sum of p (1 - p); None for a mask that a person made
    doubt: float | None  # from 0 to 1: about what the model expects to lose in Dice
    flags: list[str]
    slice_voxels: NotRequired[dict[str, list[int]]]  # records of format 1 lack this and the rest
    open_ends: NotRequired[list[OpenEnd]]
    doubtful_ends: NotRequired[list[DoubtfulEnd]]


def _doubtful_ends(slice_voxels: dict[str, list[int]], ends: Ends) -> list[DoubtfulEnd]:
    found = []
    for name, counts in slice_voxels.items():
        for index, count in enumerate(counts):
            there, possible = (part[index, class_of(name) - 1].item() for part in (ends.chance, ends.voxels))
            chance, voxels = (1 - there, -count) if count else (there, possible)
            if chance >= IN_DOUBT and voxels:
                found.append(DoubtfulEnd(structure=name, slice=index + 1, chance=round(chance, 3), voxels=voxels))
    return found


def measure_frame(
    mask: np.ndarray,
    spacing_mm: Sequence[float] | None,
    structures: Sequence[str],
    probabilities: np.ndarray | None = None,
    ends: Ends | None = None,
) -> Frame:
    """`mask` is (slices, rows, columns); `probabilities` have the classes in front of that."""
    slice_voxels = {name: np.count_nonzero(mask == class_of(name), axis=(1, 2)).tolist() for name in structures}
    voxels = {name: sum(counts) for name, counts in slice_voxels.items()}
    flags = mask_flags(mask, spacing_mm, structures)
    frame = Frame(voxels=voxels, unsure_voxels=None, doubt=None, flags=flags, slice_voxels=slice_voxels)
    frame["open_ends"] = open_ends(mask, spacing_mm, ends.depth_cm if ends else None) if "LV" in structures else []
    if probabilities is None:
        return frame
    own = {name: probabilities[class_of(name)] for name in structures}
    unsure = {name: float((p * (1 - p)).sum()) for name, p in own.items()}
    doubt = fmean(min(1.0, unsure[name] / voxels[name]) if voxels[name] else 1.0 for name in structures)
    dropped = np.count_nonzero((probabilities[0] < 0.25) & (mask == 0))
    if dropped > DROPPED_SHARE * np.count_nonzero(mask):
        flags.append("a large part of the prediction was dropped in clean-up")
    doubtful = _doubtful_ends(slice_voxels, ends) if ends else []
    return frame | {"unsure_voxels": unsure, "doubt": doubt, "doubtful_ends": doubtful}
