"""A scan's mask in a results folder, beside the automatic one that it may have been corrected from."""

import logging
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..core.anatomy import Anatomy
from ..core.faults import InputError, NewerFormat
from ..core.files import atomic_write
from ..measures.frames import Frame, carry_over, measure_frame
from ..measures.record import Record
from ..scans.grid import Grid
from ..scans.labels import read_label
from ..scans.reading import read_grid
from .records import mask_digest
from .run_lengths import Patch, patches_to
from .valves import BOUNDED, cut

log = logging.getLogger("uavit")

AUTOMATIC_ENDING = "_automatic.npz"
AUTOMATIC_FORMAT = 1
MARGIN = 4  # pixels


class Automatic(NamedTuple):
    """Both are (frames, slices, rows, columns), with the values of the saved mask."""

    mask: np.ndarray
    guess: np.ndarray  # where that is empty, what the network would have drawn but for its doubt or the clean-up


def write_automatic(base: Path, automatic: Automatic) -> None:
    """Of the box that holds anything, which is much quicker to write and to read."""
    [box] = ndimage.find_objects((automatic.mask | automatic.guess).astype(bool).view(np.uint8)) or [(slice(0, 0),) * 4]
    place = {"shape": automatic.mask.shape, "corner": [side.start for side in box]}
    arrays: dict[str, Any] = place | {"mask": automatic.mask[box], "guess": automatic.guess[box]}
    with atomic_write(Path(f"{base}{AUTOMATIC_ENDING}")) as draft:
        np.savez_compressed(draft, format_version=AUTOMATIC_FORMAT, **arrays)


def _unpacked(path: Path, shape: tuple[int, ...]) -> Automatic | None:
    with np.load(path) as stored:
        if stored["format_version"] > AUTOMATIC_FORMAT:
            raise NewerFormat(f"{path}: its format is from a newer uavit; upgrade to open it")
        if tuple(stored["shape"]) != shape:
            return None
        parts, corner = [stored["mask"], stored["guess"]], stored["corner"]
    automatic = Automatic(*np.zeros((2, *shape), dtype=np.uint8))
    box = tuple(slice(start, start + size) for start, size in zip(corner, parts[0].shape, strict=True))
    automatic.mask[box], automatic.guess[box] = parts
    return automatic


def read_automatic(base: Path, shape: tuple[int, ...]) -> Automatic | None:
    """None for a result of an earlier release, for a mask that no network made, and if the file is damaged."""
    if not (path := Path(f"{base}{AUTOMATIC_ENDING}")).is_file():
        return None
    try:
        return _unpacked(path, shape)
    except NewerFormat:
        raise
    except PermissionError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except (OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        log.warning("Warning: %s is damaged, so what the network left out of that scan cannot be restored.", path)
        return None


def spans(numbers: Iterable[int]) -> str:
    """Counted from 1, as in `2, 4-6`."""
    listed = np.array(sorted(numbers)) + 1
    runs = np.split(listed, np.flatnonzero(np.diff(listed) > 1) + 1)
    return ", ".join(f"{run[0]}" if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def in_words(what: str, places: Iterable[Sequence[int]], frames: int) -> list[str]:
    """Of (frame, slice) in a scan of so many `frames`. Slices are named together only if their frames are the same."""
    by_slice, by_frames = defaultdict(set), defaultdict(list)
    for frame, index in places:
        by_slice[index].add(frame)
    for index, own in sorted(by_slice.items()):
        by_frames[f" of frame {spans(own)}" if frames > 1 else ""].append(index)
    return [f"{what} in slice {spans(slices)}{where}" for where, slices in by_frames.items()]


def _changes(mask: np.ndarray, automatic: np.ndarray, anatomy: Anatomy, grid: Grid) -> list[str]:
    old, new = grid.numbered(automatic), grid.numbered(mask)
    places = defaultdict(list)
    for frame, index in np.argwhere((old != new).any(axis=(2, 3))).tolist():
        differs = old[frame, index] != new[frame, index]
        for value in np.union1d(old[frame, index][differs], new[frame, index][differs]).tolist():
            places[value].append((frame, index))
    named = enumerate(anatomy.structures, 1)
    return [words for value, name in named for words in in_words(name, places[value], len(mask))]


def _measured(frame: np.ndarray, first: Frame, same: Iterable[int], anatomy: Anatomy, grid: Grid) -> Frame:
    """`same` are the slices, in the file's order, that are as they were in `first`."""
    wall = first.wall  # one with no pixel size is only an estimate, from an earlier format
    rings = {index: wall["rings"][index] for index in same} if wall and wall["pixel_mm"] else None
    [box] = ndimage.find_objects(frame.any(axis=0).view(np.uint8)) or [(slice(0, 1),) * 2]
    rows, columns = (slice(max(side.start - MARGIN, 0), side.stop + MARGIN) for side in box)
    near = frame[:, rows, columns]  # only for speed; the mask reaches its edge where it reaches the image's
    return carry_over(first, measure_frame(grid.numbered(near), grid.spacing_mm, anatomy, rings=rings))


def is_cut(record: Record, place: int, structure: str) -> bool:
    """Whether a valve alone decides how much of a structure counts in that frame."""
    return any(x.place == place and x.weight == 1 and structure in BOUNDED[x.structure] for x in record.planes)


def counted(record: Record, mask: np.ndarray, grid: Grid) -> Record:
    """With the shares that its reader decided on: slices count whole, and valves cut them."""
    if not record.whole:
        return cut(record, mask, grid)
    first, frames = record.unedited_frames, list(record.unedited_frames)
    for place, name, index in record.whole:
        frame = frames[place]
        shares = [1.0 if n == index else share for n, share in enumerate(frame.shares[name])]
        ends = [end for end in frame.unsure_ends if (end["structure"], end["slice"]) != (name, index + 1)]
        frames[place] = replace(frame, shares=frame.shares | {name: shares}, unsure_ends=ends)
    return replace(cut(replace(record, automatic_frames=frames), mask, grid), automatic_frames=first)


def remeasured(
    record: Record, mask: np.ndarray, grid: Grid, automatic: Automatic | None, changed: Collection[int] | None = None
) -> Record:
    """The record of `mask`. A frame that is as the network drew it keeps its doubt and its intervals.

    `changed` are the only frames that differ from the record's, if that is known.
    """
    anatomy = record.anatomy
    if (digest := mask_digest(mask, anatomy.structures)) == record.mask_digest:
        return counted(record, mask, grid)
    first, frames = record.unedited_frames, list(record.frames)
    if len(first) != len(mask):
        raise InputError(f"it has {len(mask)} frames, and the mask that it replaces had {len(first)}")
    for n in range(len(mask)) if changed is None else changed:
        same: list[int] = []
        if automatic:
            same = np.flatnonzero(grid.numbered(mask[n] == automatic.mask[n]).all(axis=(1, 2))).tolist()
        frames[n] = first[n] if len(same) == mask.shape[1] else _measured(mask[n], first[n], same, anatomy, grid)
    edited = _changes(mask, automatic.mask, anatomy, grid) if automatic else ["corrected mask"]
    return counted(
        replace(record, frames=frames, mask_digest=digest, edited=edited, automatic_frames=first), mask, grid
    )


def with_walls(record: Record, mask: np.ndarray, grid: Grid) -> Record:
    if not record.walls_pending or len(record.frames) != len(mask):
        return record
    walls = (measure_frame(grid.numbered(frame), grid.spacing_mm, record.anatomy).wall for frame in mask)
    frames = [replace(frame, wall=wall) for frame, wall in zip(record.frames, walls, strict=True)]
    return replace(record, frames=frames, superior=grid.superior, walls_pending=False)


def mask_path(folder: Path, record: Record) -> Path:
    return folder / (record.mask_file or f"{record.name}_seg.nii.gz")


def grid_of_result(base: Path, record: Record, mask: Path) -> Grid:
    """Another viewer may have saved the mask its own way, but not the other files on its grid."""
    places = (Path(f"{base}_uncertainty.nii.gz"), Path(record.scan))
    grid = read_grid(next(filter(Path.is_file, places), mask))
    return grid.as_frames() if grid.shape[0] < len(record.frames) == grid.shape[1] else grid


@dataclass
class StoredMask:
    grid: Grid
    mask: np.ndarray
    automatic: Automatic | None

    @classmethod
    def read(cls, folder: Path, record: Record) -> "StoredMask":
        base, path = folder / record.name, mask_path(folder, record)
        grid = grid_of_result(base, record, path)
        mask = read_label(path, grid, record.anatomy.structures).values
        return cls(grid, mask, read_automatic(base, mask.shape))

    def reindexed(self, index: int) -> int:
        """A slice's place in the stack from that in the file's order, or the other way round."""
        return int(self.grid.numbered(np.arange(self.mask.shape[1]), axis=0)[index])

    def slice(self, frame: int, index: int) -> np.ndarray:
        """A view of one, by the file's order."""
        return self.mask[frame, self.reindexed(index)]

    def drawn(self) -> list[Patch]:
        """What turns the automatic mask, or an empty one if there is none, into this."""
        return patches_to(self.mask, self.automatic.mask if self.automatic else np.zeros_like(self.mask))


def restorable(stored: StoredMask) -> np.ndarray:
    """The network's mask or guess of each structure, in the slices that now have none of it."""
    offered = np.zeros_like(stored.mask)
    if stored.automatic:
        drawn, guess = stored.automatic
        for place in map(tuple, np.argwhere(((drawn != stored.mask) | (guess > 0)).any(axis=(2, 3)))):
            pixels, automatic = stored.mask[place], drawn[place]
            offered[place] = automatic + guess[place] * ~np.isin(guess[place], automatic)
            offered[place][(pixels > 0) | np.isin(offered[place], pixels)] = 0
    return offered
