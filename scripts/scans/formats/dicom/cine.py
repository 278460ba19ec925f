"""A sorted cine, and reading its pixels."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
from pydicom import Dataset
from scipy import ndimage

from ....core.faults import InputError
from ....core.flags import Flag
from ..opened import LPS_TO_RAS, Facts, Opened, make_header
from .images import Key, Plane, lenient, read_file


def decoded(dataset: Dataset, path: Path) -> np.ndarray:
    """(frames, rows, columns), with bright meaning high."""
    try:
        pixels = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
    except Exception as error:  # each decoder has errors of its own
        syntax, cause = dataset.file_meta.TransferSyntaxUID, (str(error) or type(error).__name__).splitlines()[0]
        if "PixelData" in dataset and syntax.is_transfer_syntax and syntax.is_compressed:
            cause = f"{syntax.name}: pip install python-gdcm, or for 12-bit JPEG and HTJ2K, 'pylibjpeg[all]'"
        raise InputError(f"the pixels of {path} are cut short or cannot be decoded ({cause})") from error
    return -pixels.astype(np.float32) if dataset.get("PhotometricInterpretation") == "MONOCHROME1" else pixels


def _pixels(path: Path) -> np.ndarray:
    with lenient():
        try:
            dataset = read_file(path, pixels=True)
        except Exception as error:  # a damaged file can make pydicom raise nearly anything
            raise InputError(f"the pixels of {path} are cut short or cannot be read") from error
        return decoded(dataset, path)


def onto(pixels: np.ndarray, plane: Plane, other: Plane, order: int = 1) -> np.ndarray:
    """(rows, columns) of one plane as (columns, rows) of another: a rescanned slice may have its own field of view."""
    to_plane = np.linalg.pinv(plane.steps)
    matrix, offset = to_plane @ other.steps, to_plane @ np.subtract(other.origin, plane.origin)
    if plane.shape == other.shape and np.abs(matrix - np.eye(2)).max() < 1e-3 and np.abs(offset).max() < 0.5:
        return pixels.T
    outside = {"cval": pixels.min()} if order else {"mode": "grid-constant"}
    return ndimage.affine_transform(pixels.T, matrix, offset, other.shape[::-1], order=order, **outside)


class Frame(NamedTuple):
    path: str
    place: int  # within its file
    slope: float
    intercept: float
    uid: str


@dataclass(frozen=True)
class Slice:
    plane: Plane
    frames: tuple[Frame, ...]  # in time


@dataclass(frozen=True)
class Cine:
    """Evenly spaced slices with the same number of frames, laid on the pixels of `plane` from its origin on."""

    slices: tuple[Slice, ...]
    plane: Plane
    spacing_mm: float
    facts: Facts
    flags: tuple[Flag, ...]
    used: tuple[str, ...]  # titles of series
    stand_ins: tuple[int, ...] = ()  # the slices that are missing, and repeat a neighbour
    left_out: tuple[str, ...] = ()  # the rest of its study: series, counts and reasons
    unused: Mapping[str, str] = field(default_factory=dict)  # the UIDs of those images, with their series' titles
    study_images: int = 0  # used or not
    numbers: tuple[int, ...] = ()  # of the series used
    study: str = ""  # a digest of the patient's and the study's ids
    segmentations: tuple[Path, ...] = ()  # that are drawn on its images, the oldest first
    views: tuple["Cine", ...] = ()  # along the long axis, each of one slice

    @property
    def files(self) -> list[Path]:
        return sorted({Path(frame.path) for piece in self.slices for frame in piece.frames})

    @property
    def keys(self) -> set[Key]:
        """Of the images that it uses."""
        return {(frame.path, frame.place) for piece in self.slices for frame in piece.frames}

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.plane.shape[::-1], len(self.slices), len(self.slices[0].frames))

    def plane_of(self, index: int) -> Plane:
        return replace(self.plane, origin=tuple(self.plane.origin + self.plane.normal * self.spacing_mm * index))

    def _read(self) -> np.ndarray:
        places = defaultdict(list)
        for z, piece in enumerate(self.slices):
            for t, frame in enumerate(piece.frames):
                places[frame.path].append((z, t, frame))
        voxels = np.empty(self.shape, dtype=np.float32, order="F")
        for path, wanted in places.items():
            pixels = _pixels(Path(path))
            for z, t, frame in wanted:
                scaled = pixels[frame.place].astype(np.float32) * frame.slope + frame.intercept
                voxels[:, :, z, t] = onto(scaled, self.slices[z].plane, self.plane)
        return voxels

    def open(self) -> Opened:
        axes = np.column_stack([self.plane.steps, self.plane.normal * self.spacing_mm])
        affine = LPS_TO_RAS @ nib.affines.from_matvec(axes, self.plane.origin)
        header = make_header(self.shape, np.float32, affine)
        return Opened(header, self._read, self.facts, self.flags, sized=True, stand_ins=self.stand_ins)
