"""A scan's mask in a results folder, beside the automatic one that it may have been corrected from."""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..anatomy import Anatomy
from ..faults import InputError
from ..files import atomic_write
from ..measures.frames import Frame, carry_over, measure_frame
from ..measures.record import Record
from ..scans.grid import Grid
from ..scans.labels import read_label
from ..scans.reading import read_grid
from .records import mask_digest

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


def read_automatic(base: Path, shape: tuple[int, ...]) -> Automatic | None:
    """None for a result of an earlier release, and for a mask that no network made."""
    if not (path := Path(f"{base}{AUTOMATIC_ENDING}")).is_file():
        return None
    try:
        with np.load(path) as stored:
            if stored["format_version"] > AUTOMATIC_FORMAT:
                raise InputError(f"{path}: its format is from a newer uavit; upgrade to open it")
            if tuple(stored["shape"]) != shape:
                return None
            parts, corner = [stored["mask"], stored["guess"]], stored["corner"]
    except (OSError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: damaged; delete it to go on without the automatic mask") from error
    margins = [(start, side - start - size) for start, side, size in zip(corner, shape, parts[0].shape, strict=True)]
    return Automatic(*(np.pad(part, margins) for part in parts))


def spans(numbers: Iterable[int]) -> str:
    """Counted from 1, as in `2, 4-6`."""
    listed = np.array(sorted(numbers)) + 1
    runs = np.split(listed, np.flatnonzero(np.diff(listed) > 1) + 1)
    return ", ".join(f"{run[0]}" if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def _changes(mask: np.ndarray, automatic: np.ndarray, anatomy: Anatomy, grid: Grid) -> list[str]:
    old, new = grid.numbered(automatic), grid.numbered(mask)
    places = np.argwhere((old != new).any(axis=(2, 3)))
    touched = [np.union1d(old[f, s][(at := old[f, s] != new[f, s])], new[f, s][at]) for f, s in places]
    words = []
    for value, name in enumerate(anatomy.structures, 1):
        if len(own := places[[value in values for values in touched]]):
            frames = f" of frame {spans(set(own[:, 0]))}" if len(mask) > 1 else ""
            words.append(f"{name} in slice {spans(set(own[:, 1]))}{frames}")
    return words


def _measured(frame: np.ndarray, first: Frame, anatomy: Anatomy, grid: Grid) -> Frame:
    [box] = ndimage.find_objects(frame.any(axis=0).view(np.uint8)) or [(slice(0, 1),) * 2]
    rows, columns = (slice(max(side.start - MARGIN, 0), side.stop + MARGIN) for side in box)
    near = frame[:, rows, columns]  # only for speed; the mask reaches its edge where it reaches the image's
    return carry_over(first, measure_frame(grid.numbered(near), grid.spacing_mm, anatomy))


def remeasured(record: Record, mask: np.ndarray, grid: Grid, automatic: Automatic | None) -> Record:
    """The record of `mask`. A frame that is as the network drew it keeps its doubt and its intervals."""
    anatomy = record.anatomy
    if (digest := mask_digest(mask, anatomy.structures)) == record.mask_digest:
        return record
    first = record.unedited_frames
    if len(first) != len(mask):
        raise InputError(f"it has {len(mask)} frames, and the mask that it replaces had {len(first)}")
    frames = [
        first[n]
        if automatic and np.array_equal(frame, automatic.mask[n])
        else _measured(frame, first[n], anatomy, grid)
        for n, frame in enumerate(mask)
    ]
    edited = _changes(mask, automatic.mask, anatomy, grid) if automatic else ["corrected mask"]
    return replace(record, frames=frames, mask_digest=digest, edited=edited, automatic_frames=first if edited else [])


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
