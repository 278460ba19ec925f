"""A sorted cine, and reading its pixels."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from ....faults import InputError
from ..opened import LPS_TO_RAS, Facts, Opened, make_header
from .images import Plane, lenient, read_file


def _pixels(path: Path) -> np.ndarray:
    """(frames, rows, columns), with bright meaning high."""
    try:
        with lenient():
            dataset = read_file(path, pixels=True)
            pixels = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
    except Exception as error:  # each decoder has errors of its own
        cause = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise InputError(f"the pixels of {path} are cut short or cannot be decoded ({cause})") from error
    return -pixels.astype(np.float32) if dataset.get("PhotometricInterpretation") == "MONOCHROME1" else pixels


def _onto(pixels: np.ndarray, own: Plane, common: Plane) -> np.ndarray:
    """(columns, rows) in the stack's own pixels: a rescanned slice may have another field of view."""
    to_own = np.linalg.pinv(own.steps)
    matrix, offset = to_own @ common.steps, to_own @ np.subtract(common.origin, own.origin)
    if own.shape == common.shape and np.allclose(matrix, np.eye(2), atol=1e-3) and np.abs(offset).max() < 0.5:
        return pixels.T
    return ndimage.affine_transform(pixels.T, matrix, offset, common.shape[::-1], order=1, cval=pixels.min())


@dataclass(frozen=True)
class Slice:
    plane: Plane
    frames: tuple[tuple[str, int, float, float], ...]  # in time: file, frame within it, rescale slope and intercept


@dataclass(frozen=True)
class Cine:
    """Evenly spaced slices with the same number of frames, laid on the pixels of `plane` from its origin on."""

    slices: tuple[Slice, ...]
    plane: Plane
    spacing_mm: float
    facts: Facts
    flags: tuple[str, ...]
    used: tuple[str, ...]  # titles of series
    left_out: tuple[str, ...]

    @property
    def files(self) -> list[Path]:
        return sorted({Path(frame[0]) for piece in self.slices for frame in piece.frames})

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.plane.shape[::-1], len(self.slices), len(self.slices[0].frames))

    def _read(self) -> np.ndarray:
        places = defaultdict(list)
        for z, piece in enumerate(self.slices):
            for t, (path, frame, slope, intercept) in enumerate(piece.frames):
                places[path].append((z, t, frame, slope, intercept))
        voxels = np.empty(self.shape, dtype=np.float32, order="F")
        for path, wanted in places.items():
            pixels = _pixels(Path(path))
            for z, t, frame, slope, intercept in wanted:
                scaled = pixels[frame].astype(np.float32) * slope + intercept
                voxels[:, :, z, t] = _onto(scaled, self.slices[z].plane, self.plane)
        return voxels

    def open(self) -> Opened:
        axes = np.column_stack([self.plane.steps, self.plane.normal * self.spacing_mm])
        affine = LPS_TO_RAS @ nib.affines.from_matvec(axes, self.plane.origin)
        return Opened(make_header(self.shape, np.float32, affine), self._read, self.facts, self.flags)
