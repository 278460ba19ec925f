"""A read's masks and their measurements, from the automatic results and the log."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..core.anatomy import Anatomy
from ..measures.cardiac.hinges import placed
from ..measures.cardiac.valves import settled_by
from ..measures.frames import Frame, measure_frame
from ..measures.record import LongAxis, Record, Valve
from .automatic import Automatic
from .log import Read
from .run_lengths import differing, patched

MARGIN = 4  # pixels


@dataclass
class Masks:
    """One scan's, in one read. Arrays are (frames, slices, rows, columns), with the slices in the file's order."""

    automatic: Automatic
    mask: np.ndarray  # what is saved and counted
    uncut: np.ndarray  # the same with no valve's cut. Shapes and the wall are measured on it

    @classmethod
    def replayed(cls, automatic: Automatic, read: Read, scan: str) -> "Masks":
        return cls(automatic, *(patched(automatic.mask, read.patches(scan, uncut)) for uncut in (False, True)))

    def restorable(self) -> np.ndarray:
        """The network's mask or guess of each structure, in the slices that now have none of it."""
        _, drawn, guess = self.automatic
        offered = np.zeros_like(self.mask)
        for place in map(tuple, np.argwhere(((drawn != self.mask) | (guess > 0)).any(axis=(2, 3)))):
            pixels = self.mask[place]
            offered[place] = drawn[place] + guess[place] * ~np.isin(guess[place], drawn[place])
            offered[place][(pixels > 0) | np.isin(offered[place], pixels)] = 0
        return offered


class Changes(NamedTuple):
    """How a read's record of a scan differs from the automatic one."""

    frames: Mapping[int, Frame] = {}
    valves: Sequence[Valve] = ()
    words: Sequence[str] = ()
    corrected: Sequence[int] = ()  # the frames whose masks differ

    def of(self, record: Record) -> Record:
        if not self.frames and not self.valves:
            return record
        frames = [self.frames.get(n, frame) for n, frame in enumerate(record.frames)]
        return replace(record, frames=frames, automatic_frames=record.frames, valves=tuple(self.valves))


def spans(numbers: Iterable[int]) -> str:
    """Counted from 1, as in `2, 4-6`."""
    listed = np.array(sorted(numbers)) + 1
    runs = np.split(listed, np.flatnonzero(np.diff(listed) > 1) + 1)
    return ", ".join(f"{run[0]}" if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def _in_words(mask: np.ndarray, automatic: np.ndarray, anatomy: Anatomy) -> list[str]:
    """Slices are named together only if the same frames of them have changed."""
    frames = defaultdict(list)  # by value and slice
    for frame, index in differing(mask, automatic):
        old, new = automatic[frame, index], mask[frame, index]
        for value in np.union1d(old[old != new], new[old != new]).tolist():
            frames[value, index].append(frame)
    slices = defaultdict(list)  # by structure and the words for its frames
    for (value, index), numbers in sorted(frames.items()):
        if value:
            slices[anatomy.structures[value - 1], f" of frame {spans(numbers)}" if len(mask) > 1 else ""].append(index)
    return [f"{name} in slice {spans(indices)}{where}" for (name, where), indices in slices.items()]


def _redrawn(masks: Masks, place: int, automatic: Frame, anatomy: Anatomy) -> Frame:
    uncut, wall = masks.uncut[place], automatic.wall
    same = np.flatnonzero((uncut == masks.automatic.mask[place]).all(axis=(1, 2))).tolist()
    if len(same) == len(uncut):
        return automatic  # a valve alone has changed it, so the network's doubt of its outlines still holds
    rings = {index: wall["rings"][index] for index in same} if wall and wall["pixel_mm"] else None
    [box] = ndimage.find_objects(uncut.any(axis=0).view(np.uint8)) or [(slice(0, 1),) * 2]
    rows, columns = (slice(max(side.start - MARGIN, 0), side.stop + MARGIN) for side in box)
    near = uncut[:, rows, columns]  # only for speed; the mask reaches its edge where it reaches the image's
    return measure_frame(near, masks.automatic.grid.spacing_mm, anatomy, rings=rings)


def _measured(masks: Masks, place: int, automatic: Frame, anatomy: Anatomy) -> Frame:
    """A structure keeps the network's doubt of the slices where its size is unchanged."""
    counts = count_by_slice(masks.mask[place], anatomy)
    ends = [
        end
        for end in automatic.unsure_ends
        if counts[end["structure"]][end["slice"] - 1] == automatic.slice_voxels[end["structure"]][end["slice"] - 1]
    ]
    return replace(with_counts(_redrawn(masks, place, automatic, anatomy), counts), unsure_ends=ends)


def count_by_slice(mask: np.ndarray, anatomy: Anatomy) -> dict[str, list[int]]:
    """Of one frame."""
    values = {name: anatomy.structures.value(name) for name in anatomy.learnt}
    return {name: np.count_nonzero(mask == value, axis=(1, 2)).tolist() for name, value in values.items()}


def with_counts(frame: Frame, by_slice: Mapping[str, list[int]]) -> Frame:
    return replace(frame, slice_voxels=dict(by_slice), voxels={name: sum(counts) for name, counts in by_slice.items()})


def changes_of(record: Record, masks: Masks, read: Read, views: Sequence[LongAxis]) -> Changes:
    """A frame that is as the network drew it keeps its doubt and its intervals. `views` are all of the subject's."""
    anatomy, automatic = record.anatomy, masks.automatic
    places = {place for mask in (masks.mask, masks.uncut) for place, _ in differing(mask, automatic.mask)}
    frames = {place: _measured(masks, place, record.frames[place], anatomy) for place in places}
    for scan, place, structure, index in read.decisions.settled:
        if scan == record.name:
            frame = frames.get(place, record.frames[place])
            ends = [end for end in frame.unsure_ends if (end["structure"], end["slice"]) != (structure, index + 1)]
            frames[place] = replace(frame, unsure_ends=ends)
    logged = (Valve(**valve) for valve in read.decisions.valves if valve["scan"] == record.name)
    valves = [placed(x, record, masks.mask[x.place], masks.uncut[x.place], automatic.grid, views) for x in logged]
    for valve in valves:
        frames[valve.place] = settled_by(valve, frames.get(valve.place, record.frames[valve.place]))
    return Changes(frames, valves, _in_words(masks.uncut, automatic.mask, anatomy), sorted(places))
