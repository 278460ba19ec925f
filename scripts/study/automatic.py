"""An automatic result's `NAME_automatic.npz`: its mask, what the network left out of that, and their grid."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from scipy import ndimage

from ..core.anatomy import Structures
from ..core.faults import InputError, NewerFormat
from ..scans.formats.nifti import nifti_bytes
from ..scans.grid import Grid

AUTOMATIC_FORMAT = 2
NPZ_ERRORS = (OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


class Automatic(NamedTuple):
    """Arrays are (frames, slices, rows, columns), with the slices in the file's order."""

    grid: Grid
    mask: np.ndarray
    guess: np.ndarray  # where that is empty, what the network would have drawn but for its doubt or the clean-up


def mask_bytes(mask: np.ndarray, grid: Grid, structures: Structures) -> bytes:
    """The content of a `NAME_seg.nii.gz`."""
    return nifti_bytes(grid.to_file(grid.numbered(structures.to_file(mask))), grid)


def automatic_bytes(automatic: Automatic) -> bytes:
    """Of the box that holds anything, which is much quicker to write and to read."""
    grid, mask, guess = automatic
    [box] = ndimage.find_objects((mask | guess).astype(bool).view(np.uint8)) or [(slice(0, 0),) * 4]
    arrays: dict[str, Any] = {
        "format_version": AUTOMATIC_FORMAT,
        "header": np.frombuffer(grid.header.binaryblock, np.uint8),
        "layout": json.dumps([grid.axes, grid.flipped, grid.spacing_mm, grid.over_time]),
        "corner": [side.start for side in box],
    }
    np.savez_compressed(buffer := io.BytesIO(), mask=mask[box], guess=guess[box], **arrays)
    return buffer.getvalue()


def unpacked(stored: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The mask and the guess of an opened file."""
    parts, whole = [stored["mask"], stored["guess"]], np.zeros((2, *shape), dtype=np.uint8)
    whole[:, *(slice(start, start + size) for start, size in zip(stored["corner"], parts[0].shape, strict=True))] = (
        parts
    )
    return whole


def read_automatic(path: Path) -> Automatic:
    try:
        with np.load(path) as stored:
            if stored["format_version"] > AUTOMATIC_FORMAT:
                raise NewerFormat(f"{path}: its format is from a newer uavit; upgrade to open it")
            block = stored["header"].tobytes()
            kind = nib.Nifti2Header if len(block) == nib.Nifti2Header.sizeof_hdr else nib.Nifti1Header
            axes, flipped, spacing_mm, over_time = json.loads(stored["layout"].item())
            grid = Grid(
                kind(block, check=False), tuple(axes), tuple(flipped), spacing_mm and tuple(spacing_mm), over_time
            )
            return Automatic(grid, *unpacked(stored, grid.shape))
    except NewerFormat:
        raise
    except PermissionError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except NPZ_ERRORS as error:
        advice = "put back a copy, or run uavit segment or measure again, which keeps your edits"
        raise InputError(f"{path}: lost or damaged; {advice}") from error
