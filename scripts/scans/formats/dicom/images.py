"""What sorting needs to know of each 2D image in a DICOM file. No patient's name is read."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset

from ....faults import InputError
from ...info import plausible
from ..opened import Facts

_NOT_MAGNITUDE = {"P", "PHASE", "PHASE MAP", "VELOCITY", "VELOCITY MAP", "REAL", "IMAGINARY"}


@dataclass(frozen=True, slots=True)
class Plane:
    """Where an image's pixels lie, in LPS mm."""

    origin: tuple[float, ...]
    orientation: tuple[float, ...]  # along a row, then down a column
    spacing_mm: tuple[float, ...]  # between rows, then columns
    shape: tuple[int, int]

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.orientation[:3], self.orientation[3:])

    @property
    def steps(self) -> np.ndarray:
        """(3, 2): the step in mm from one column to the next, and from one row to the next."""
        return np.reshape(self.orientation, (2, 3)).T * self.spacing_mm[::-1]


@dataclass(frozen=True, slots=True)
class Image:
    path: Path
    frame: int  # within a multi-frame file
    uid: str
    study: tuple[str, str]
    series: str
    title: str  # the series' number and description, for the log
    sequence: tuple[Any, ...]  # tells a cine from other sequences in the same planes
    magnitude: bool
    plane: Plane
    thickness_mm: float | None
    times: tuple[float | None, ...]  # ways of telling its place in the heartbeat, best first
    acquired: tuple[Any, ...]  # sorts earlier acquisitions first
    rescale: tuple[float, float]
    facts: Facts


@contextmanager
def lenient() -> Iterator[None]:
    """Scanners and anonymisers break the standard in ways that do not matter here, and pydicom warns of each."""
    with warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
        yield


def read_file(path: Path, pixels: bool) -> Dataset:
    dataset = pydicom.dcmread(path, stop_before_pixels=not pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:  # older archives store a bare data set
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    return dataset


def is_dicom(path: Path) -> bool:
    """By content, as DICOM files go by any name: the marker, or a bare data set that starts in group 0008."""
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (start[:2] == b"\x08\x00" and start[3:4] == b"\x00")


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def _clock(value: Any) -> float | None:
    return _number(str(value or "").replace(":", "")[:21].split("+")[0].split("-")[0])


def _facts(dataset: Dataset) -> Facts:
    interval = _number(dataset.get("NominalInterval") or dataset.get("CardiacRRIntervalSpecified"))
    size = _number(dataset.get("PatientSize")) or 0
    return plausible(
        {
            "heart_rate_bpm": _number(dataset.get("HeartRate")) or (interval and 60_000 / interval),
            "height_cm": size * 100 if size < 3 else size,
            "weight_kg": _number(dataset.get("PatientWeight")),
        }
    )


def _describe(path: Path, dataset: Dataset, frame: int, groups: list[Dataset]) -> Image | None:
    def get(macro: str, keyword: str) -> Any:
        """An enhanced file keeps an attribute in a macro of the frame's or the shared group, a classic one on top."""
        items = [group[macro][0] for group in groups if group.get(macro)]
        return next((item.get(keyword) for item in (*items, dataset) if item.get(keyword) not in (None, "")), None)

    where = (
        get("PlanePositionSequence", "ImagePositionPatient"),
        get("PlaneOrientationSequence", "ImageOrientationPatient"),
        get("PixelMeasuresSequence", "PixelSpacing"),
    )
    if not all(where):
        return None
    origin, orientation, spacing = (tuple(map(float, values)) for values in where)
    plane = Plane(origin, orientation, spacing, (int(dataset.Rows), int(dataset.Columns)))
    if min(spacing) <= 0 or not np.isclose(np.linalg.norm(plane.normal), 1, atol=0.01):
        raise InputError("its header gives a voxel size of zero, or no valid orientation")
    kind = {
        str(word).upper()
        for word in np.ravel(get("MRImageFrameTypeSequence", "FrameType") or dataset.get("ImageType", []))
    }
    kind.add(str(get("MRImageFrameTypeSequence", "ComplexImageComponent")).upper())
    trigger = get("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime")
    clock = _clock(get("FrameContentSequence", "FrameAcquisitionDateTime") or dataset.get("AcquisitionTime"))
    series_number = int(_number(dataset.get("SeriesNumber")) or 0)
    thickness = _number(get("PixelMeasuresSequence", "SliceThickness"))
    return Image(
        path=path,
        frame=frame,
        uid=f"{dataset.get('SOPInstanceUID')}/{frame}",
        study=(str(dataset.get("PatientID", "")), str(dataset.get("StudyInstanceUID", ""))),
        series=f"{dataset.get('SeriesInstanceUID')}/{series_number}",
        title=f"{series_number} {dataset.get('SeriesDescription', '')}".strip(),
        sequence=(str(dataset.get("ScanningSequence")), re.sub(r"\d", "", str(dataset.get("SequenceName"))), thickness),
        magnitude=not kind & _NOT_MAGNITUDE,
        plane=plane,
        thickness_mm=_number(get("PixelMeasuresSequence", "SpacingBetweenSlices")) or thickness,
        times=(
            _number(dataset.get("TriggerTime") if trigger is None else trigger),
            _number(get("FrameContentSequence", "TemporalPositionIndex") or dataset.get("TemporalPositionIdentifier")),
            clock,
            _clock(dataset.get("ContentTime")),
        ),
        acquired=(
            str(dataset.get("AcquisitionDate") or dataset.get("SeriesDate") or ""),
            clock or _clock(dataset.get("SeriesTime")) or 0,
            series_number,
            _number(dataset.get("AcquisitionNumber")) or 0,
        ),
        rescale=(
            _number(get("PixelValueTransformationSequence", "RescaleSlope")) or 1.0,
            _number(get("PixelValueTransformationSequence", "RescaleIntercept")) or 0.0,
        ),
        facts=_facts(dataset),
    )


def read_images(path: Path) -> list[Image]:
    """The placed, grey images of a DICOM file: none for a report, a screenshot or a DICOMDIR."""
    try:
        with lenient():
            dataset = read_file(path, pixels=False)
            if "Rows" not in dataset and "MR Image" in getattr(
                dataset.file_meta.get("MediaStorageSOPClassUID"), "name", ""
            ):
                raise InputError("cut short: an MR image with no pixels")
            if "Rows" not in dataset or dataset.get("SamplesPerPixel", 1) != 1:
                return []
            shared = list(dataset.get("SharedFunctionalGroupsSequence") or [])
            frames = [[own, *shared] for own in dataset.get("PerFrameFunctionalGroupsSequence") or []] or [shared]
            return [image for n, groups in enumerate(frames) if (image := _describe(path, dataset, n, groups))]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # a damaged file can make pydicom raise nearly anything
        raise InputError(f"{path}: a damaged DICOM file, or cut short ({type(error).__name__})") from error
