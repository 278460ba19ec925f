"""One frame of a scan, reduced to the few numbers that a subject's measurements are made of."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from ..anatomy import HEART, Anatomy
from .cardiac.shapes import OpenEnd, open_ends, ring_flags
from .cardiac.walls import Wall, measure_wall

DROPPED_SHARE = 0.1
UNSURE = 0.1  # a decision with this chance of being wrong belongs within a 90% interval


class Ends(NamedTuple):
    """What the network makes of each structure's ends. Each is (slices, structures), with any frames in front."""

    chance: np.ndarray  # that the slice holds the structure
    voxels: np.ndarray  # that it has there if so
    depth_cm: np.ndarray  # from the slice to the structure's nearer end, in the stack or beyond; NaN if unknown


class UnsureEnd(TypedDict):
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
    shares: NotRequired[dict[str, list[float]]]  # of each slice that counts, for a structure with any under 1
    open_ends: NotRequired[list[OpenEnd]]
    unsure_ends: NotRequired[list[UnsureEnd]]
    wall: NotRequired[Wall | None]


def _unsure_ends(slice_voxels: dict[str, list[int]], anatomy: Anatomy, ends: Ends) -> Iterator[UnsureEnd]:
    for name in (name for name in slice_voxels if name in anatomy.single_part):
        column = anatomy.structures.value(name) - 1
        for index, count in enumerate(slice_voxels[name]):
            there, possible = (part[index, column].item() for part in (ends.chance, ends.voxels))
            chance, voxels = (1 - there, -count) if count else (there, possible)
            if chance >= UNSURE and voxels:
                yield UnsureEnd(structure=name, slice=index + 1, chance=round(chance, 3), voxels=voxels)


def _extent_flags(slice_voxels: dict[str, list[int]], anatomy: Anatomy) -> list[str]:
    flags, gaps = [], defaultdict(list)
    for name, counts in slice_voxels.items():
        if not (slices := np.flatnonzero(counts)).size:
            flags += [f"missing structure: no {name} was found"] * (name in anatomy.always_present)
        elif name in anatomy.single_part and (skipped := np.setdiff1d(range(slices[0], slices[-1]), slices)).size:
            gaps[", ".join(str(index + 1) for index in skipped)].append(name)
    return flags + [f"gap in the stack: no {' or '.join(names)} in slice {numbers}" for numbers, names in gaps.items()]


def _doubt(p: np.ndarray, unsure: float, voxels: int, always_present: bool) -> float:
    """For a structure that was not found and may be absent, it is the chance of its likeliest voxel."""
    if voxels:
        return min(1.0, unsure / voxels)
    return 1.0 if always_present else float(p.max())


def measure_frame(
    mask: np.ndarray,
    spacing_mm: Sequence[float] | None,
    anatomy: Anatomy,
    probabilities: np.ndarray | None = None,
    ends: Ends | None = None,
) -> Frame:
    """`mask` is (slices, rows, columns); `probabilities` have the classes in front of that."""
    values = {name: anatomy.structures.value(name) for name in anatomy.learnt}
    slice_voxels = {name: np.count_nonzero(mask == value, axis=(1, 2)).tolist() for name, value in values.items()}
    voxels = {name: sum(counts) for name, counts in slice_voxels.items()}
    flags = _extent_flags(slice_voxels, anatomy)
    frame = Frame(voxels=voxels, unsure_voxels=None, doubt=None, flags=flags, slice_voxels=slice_voxels, open_ends=[])
    if "LV" in values:
        heart = anatomy.structures.values_in(HEART)[mask]
        frame["open_ends"] = open_ends(heart, spacing_mm, ends.depth_cm[:, values["LV"] - 1] if ends else None)
        if "MYO" in values:
            flags += ring_flags(heart, spacing_mm)
            frame["wall"] = measure_wall(heart, spacing_mm[1:]) if spacing_mm else None
    if probabilities is None:
        return frame
    own = {name: probabilities[value] for name, value in values.items()}
    unsure = {name: float((p * (1 - p)).sum()) for name, p in own.items()}
    doubt = fmean(_doubt(p, unsure[name], voxels[name], name in anatomy.always_present) for name, p in own.items())
    dropped = np.count_nonzero((probabilities[0] < 0.25) & (mask == 0))
    if dropped > DROPPED_SHARE * np.count_nonzero(mask):
        flags.append("a large part of the prediction was dropped in clean-up")
    unsure_ends = list(_unsure_ends(slice_voxels, anatomy, ends)) if ends else []
    return frame | {"unsure_voxels": unsure, "doubt": doubt, "unsure_ends": unsure_ends}


def carry_over(automatic: Frame, edited: Frame) -> Frame:
    """`edited`, in which a structure keeps its share and its doubt in the slices where its size is unchanged."""

    def unchanged(name: str, index: int) -> bool:
        return automatic["slice_voxels"][name][index] == edited["slice_voxels"][name][index]

    shares = {
        name: [share if unchanged(name, index) else 1.0 for index, share in enumerate(own)]
        for name, own in automatic.get("shares", {}).items()
    }
    ends = [end for end in automatic.get("unsure_ends", ()) if unchanged(end["structure"], end["slice"] - 1)]
    return edited | {"shares": shares, "unsure_ends": ends}


def counted_by_slice(frame: Frame, structure: str) -> np.ndarray:
    """A structure's voxels in each slice, times that slice's share. Empty for a record of format 1."""
    voxels = np.array(frame.get("slice_voxels", {}).get(structure, []), dtype=float)
    return voxels * frame.get("shares", {}).get(structure, 1.0)


def counted_voxels(frame: Frame, structure: str) -> float:
    if structure in frame.get("shares", {}):
        return float(counted_by_slice(frame, structure).sum())
    return frame["voxels"].get(structure, 0)
