"""What every reader returns, whatever the format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypedDict

import nibabel as nib
import numpy as np

from ...core.faults import InputError
from ...core.flags import Flag

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
IDENTIFIERS = ("patient_id", "study_date", "series")  # among the `Facts`


class Facts(TypedDict, total=False):
    """What is known of a subject besides voxels. Frames count from 1."""

    ed_frame: int
    es_frame: int
    heart_rate_bpm: float  # by `rr_interval_ms`, or else as typed; `measures` holds it against the frames' times
    typed_heart_rate_bpm: float  # `HeartRate` of Info.cfg, or else of DICOM
    rr_interval_ms: float  # as the scanner measured it
    height_cm: float
    weight_kg: float
    frame_ms: float  # from one frame to the next
    beat_share: float  # frames x `frame_ms` over the R-R interval: about 1 for a whole cine, 0.9 if gated prospectively
    sex: str  # F, M or O, as in DICOM
    age_years: float
    group: str
    patient_id: str
    study_date: str  # YYYY-MM-DD; an anonymiser may leave only YYYY or YYYY-MM
    series: str  # the numbers and descriptions of the DICOM series
    labelled_slices: list[int]  # from 1, in the file's order
    unlabelled: list[str]  # structures that the labels leave out


@dataclass(frozen=True)
class Opened:
    """A scan whose header is read, and whose voxels are not yet. Results are NIfTI, so the header is too."""

    header: nib.Nifti1Header
    read: Callable[[], np.ndarray]
    facts: Facts = field(default_factory=Facts)
    flags: tuple[Flag, ...] = ()  # what is amiss with the acquisition
    sized: bool = False  # the voxel size is true even if it is 1 mm
    stand_ins: tuple[int, ...] = ()  # the slices, from 0, that are missing and repeat a neighbour


class Source(Protocol):
    """A scan that is not one file of its own."""

    @property
    def files(self) -> Sequence[Path]: ...

    def open(self) -> Opened: ...


def make_header(shape: tuple[int, ...], dtype: Any, affine: np.ndarray | None = None) -> nib.Nifti1Header:
    """A header for a scan from another format. `affine` is to RAS in mm, or None if the file has no geometry."""
    header = nib.Nifti2Header() if max(shape) >= 2**15 else nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(np.float32 if np.dtype(dtype) in (np.float16, np.bool_) else dtype)
    if affine is not None:
        header.set_qform(affine, code="scanner")
        header.set_sform(affine, code="scanner")
        header.set_xyzt_units("mm")
    return header


@dataclass(frozen=True)
class ArraySource:
    """A scan that is already in memory."""

    voxels: np.ndarray
    voxel_size_mm: Sequence[float] | None
    files: Sequence[Path] = ()

    def open(self) -> Opened:
        if not 2 <= self.voxels.ndim <= 4 or self.voxels.dtype.kind not in "iuf":
            raise InputError("a scan is an array of numbers with two or three spatial axes, and then perhaps time")
        affine = None
        if self.voxel_size_mm is not None:
            sizes = np.ravel(self.voxel_size_mm)
            if sizes.dtype.kind not in "iuf" or len(sizes) != min(self.voxels.ndim, 3) or not (sizes > 0).all():
                raise InputError(f"voxel_size_mm is {self.voxel_size_mm}; give a size above 0 for each spatial axis")
            affine = np.diag([*sizes, 1, 1][:4])
        return Opened(make_header(self.voxels.shape, np.float32, affine), lambda: self.voxels, sized=affine is not None)
