"""One frame of a scan, reduced to the few numbers that a subject's measurements are made of."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TypedDict

import numpy as np

from ..core.anatomy import HEART, Anatomy
from ..core.flags import Flag, Kind
from ..inference.prediction import Ends
from .cardiac.shapes import OpenEnd, edge_flags, open_ends, ring_flags
from .cardiac.walls import Ring, Wall, measure_wall
from .pieces import piece_flags

DROPPED_SHARE = 0.1
UNSURE = 0.1  # a decision with this chance of being wrong belongs within a 90% interval


class UnsureEnd(TypedDict):
    structure: str
    slice: int  # from 1
    chance: float  # that it was decided wrongly
    voxels: int  # that the other decision would add, or if negative take away


@dataclass(frozen=True)
class Frame:
    voxels: dict[str, int]  # by structure
    unsure_voxels: dict[str, float] | None = None  # the sum of p (1 - p); None for a mask that a person made
    doubt: float | None = None  # from 0 to 1: about what the model expects to lose in Dice
    flags: tuple[Flag, ...] = ()
    slice_voxels: dict[str, list[int]] = field(default_factory=dict)
    open_ends: Sequence[OpenEnd] = ()
    unsure_ends: Sequence[UnsureEnd] = ()
    wall: Wall | None = None

    def counted_by_slice(self, structure: str) -> np.ndarray:
        return np.array(self.slice_voxels.get(structure, []), dtype=float)


def _unsure_ends(slice_voxels: dict[str, list[int]], anatomy: Anatomy, ends: Ends) -> Iterator[UnsureEnd]:
    for name in (name for name in slice_voxels if name in anatomy.single_part):
        column = anatomy.structures.value(name) - 1
        for index, drawn in enumerate(slice_voxels[name]):
            there, possible = (part[index, column].item() for part in ends)
            chance, voxels = (1 - there, -drawn) if drawn else (there, possible)
            if chance >= UNSURE and voxels:
                yield UnsureEnd(structure=name, slice=index + 1, chance=round(chance, 3), voxels=voxels)


def _extent_flags(slice_voxels: dict[str, list[int]], anatomy: Anatomy) -> list[Flag]:
    flags, gaps = [], defaultdict(list)
    for name, counts in slice_voxels.items():
        drawn = np.flatnonzero(counts) + 1
        if not drawn.size and name in anatomy.always_present:
            flags.append(Flag(Kind.MISSING, name))
        if drawn.size and name in anatomy.single_part:
            gaps[tuple(np.setdiff1d(range(drawn[0], drawn[-1]), drawn).tolist())].append(name)
    return flags + [Flag(Kind.GAP, " or ".join(names), skipped) for skipped, names in gaps.items() if skipped]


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
    rings: Mapping[int, Ring | None] | None = None,
) -> Frame:
    """`mask` is (slices, rows, columns); `probabilities` have the classes in front of that."""
    values = {name: anatomy.structures.value(name) for name in anatomy.learnt}
    slice_voxels = {name: np.count_nonzero(mask == value, axis=(1, 2)).tolist() for name, value in values.items()}
    voxels = {name: sum(counts) for name, counts in slice_voxels.items()}
    flags, lv_ends, wall = _extent_flags(slice_voxels, anatomy), [], None
    heart = anatomy.structures.values_in(HEART)[mask]
    flags += [*edge_flags(heart), *piece_flags(mask, spacing_mm, anatomy)]
    if "LV" in values:
        lv_ends = open_ends(heart, spacing_mm)
    if "LV" in values and "MYO" in values:
        flags += ring_flags(heart, spacing_mm)
        wall = measure_wall(heart, spacing_mm[1:], rings) if spacing_mm else None
    frame = Frame(voxels, flags=tuple(flags), slice_voxels=slice_voxels, open_ends=lv_ends, wall=wall)
    if probabilities is None:
        return frame
    own = {name: probabilities[value] for name, value in values.items()}
    unsure = {name: float((p * (1 - p)).sum()) for name, p in own.items()}
    doubt = fmean(_doubt(p, unsure[name], voxels[name], name in anatomy.always_present) for name, p in own.items())
    dropped = np.count_nonzero((probabilities[0] < 0.25) & (mask == 0))
    if dropped > DROPPED_SHARE * np.count_nonzero(mask):
        flags.append(Flag(Kind.PART_DROPPED))
    if ends:
        unsure_ends = list(_unsure_ends(slice_voxels, anatomy, ends))
        frame = replace(frame, unsure_ends=unsure_ends)
    return replace(frame, unsure_voxels=unsure, doubt=doubt, flags=tuple(flags))
