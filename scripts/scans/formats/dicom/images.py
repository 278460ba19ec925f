"""What sorting needs to know of each 2D image in a DICOM file. No patient's name is read."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.multival import MultiValue

from ....core.faults import InputError
from ...archives import open_binary
from ...info import plausible, sex_of, years_of
from ..opened import Facts

MAX_PLAIN_FRAMES = 2**16  # in a file with no functional groups, whose header alone says how many it has
PLACEHOLDER_YEAR = "1901"  # anonymisers write such a date of birth, or an earlier one
_KINDS = {
    "phase": {"P", "PHASE", "PHASE MAP", "VELOCITY", "VELOCITY MAP"},
    "real": {"R", "REAL"},
    "imaginary": {"I", "IMAGINARY"},
}
# Where a Legacy Converted Enhanced file keeps the classic attributes that have no macro.
_CONVERTED = ("UnassignedPerFrameConvertedAttributesSequence", "UnassignedSharedConvertedAttributesSequence")
_GE_KIND = 0x0043102F  # 0 for magnitude, and then as above
_FLOW = re.compile(r"\b(M_)?PCA?\b|FLOW|VENC|(?<![A-Z])PC(?![A-Z])|FL\dD\d_\w*V\d+")
_STRESS = re.compile(r"stress|dobu|adeno|regad|exercise", re.IGNORECASE)

Key = tuple[str, int]  # an image's file, and its frame there


@dataclass(frozen=True, slots=True)
class Plane:
    """Where an image's pixels lie, in LPS mm."""

    origin: tuple[float, ...]
    orientation: tuple[float, ...]  # along a row, then down a column
    spacing_mm: tuple[float, ...]  # between rows, then columns
    shape: tuple[int, int]

    @property
    def normal(self) -> np.ndarray:
        a, b, c, x, y, z = self.orientation
        return np.array([b * z - c * y, c * x - a * z, a * y - b * x])  # numpy's cross takes thirty times as long

    @property
    def steps(self) -> np.ndarray:
        """(3, 2): the step in mm from one column to the next, and from one row to the next."""
        return np.reshape(self.orientation, (2, 3)).T * self.spacing_mm[::-1]

    @property
    def centre(self) -> np.ndarray:
        return self.origin + self.steps @ (np.array(self.shape[::-1]) - 1) / 2


class Times(NamedTuple):
    """Ways of telling an image's place in the heartbeat, best first."""

    trigger_ms: float | None
    position: float | None
    acquired_s: float | None
    content_s: float | None


@dataclass(frozen=True, slots=True)
class Image:
    path: Path
    frame: int  # within a multi-frame file
    uid: str
    study: tuple[str, str]  # the patient's id and the study's
    series: str
    number: int  # of the series
    title: str  # that and its description
    modality: str
    sequence: tuple[Any, ...]  # what all slices of one cine have in common
    flip_degrees: float | None
    repetition_ms: float | None
    inversion_ms: float | None
    inverted: bool  # the sequence is one of inversion recovery
    echo: tuple[float, ...]  # sorts earlier echoes first
    kind: str  # magnitude, phase, real or imaginary
    flow: bool
    derived: bool
    stated_phases: int | None
    interval_ms: float | None  # from one R wave to the next
    plane: Plane
    thickness_mm: float | None
    spacing_mm: float | None  # between slices
    times: Times
    acquired: tuple[Any, ...]  # sorts earlier acquisitions first
    rescale: tuple[float, float]
    facts: Facts

    @property
    def key(self) -> Key:
        return str(self.path), self.frame


@dataclass(frozen=True, slots=True)
class Other:
    """What a study holds besides placed, grey images: a report, a screenshot, a Segmentation."""

    path: Path
    study: tuple[str, str]
    title: str
    segments: frozenset[str]  # for a Segmentation, the UIDs of the images that it is drawn on
    made: str
    is_mr_image: bool  # it would be an `Image`, if it said where it lies
    is_segmentation: bool = False
    is_structure_set: bool = False

    @property
    def reason(self) -> str:
        """Why it is left out, unless it is a cine's label."""
        if self.is_mr_image:
            return "no position, orientation or pixel size"
        if self.is_segmentation:
            return "a Segmentation that names none of the cine's images"
        if self.is_structure_set:
            return "contours in an RT Structure Set, which is not read"
        return "not a grey image of a slice"


class Attributes(NamedTuple):
    """A frame's. An enhanced file keeps one in a macro of the frame's or the shared group, a classic one on top."""

    dataset: Dataset
    groups: list[Dataset]

    def get(self, macro: str, *keywords: str) -> Any:
        items = [group[name][0] for name in (macro, *_CONVERTED) for group in self.groups if name and group.get(name)]
        values = (item.get(keyword) for item in (*items, self.dataset) for keyword in keywords)
        return next((value for value in values if value not in (None, "")), None)

    def number(self, macro: str, *keywords: str) -> float | None:
        return _number(self.get(macro, *keywords))

    def plain(self, *keywords: str) -> Any:
        """An attribute that has no macro."""
        return self.get("", *keywords)

    def plane(self) -> Plane | None:
        where = (
            self.get("PlanePositionSequence", "ImagePositionPatient"),
            self.get("PlaneOrientationSequence", "ImageOrientationPatient"),
            self.get("PixelMeasuresSequence", "PixelSpacing"),
        )
        if not all(where):
            return None
        origin, orientation, spacing = (tuple(map(float, values)) for values in where)
        plane = Plane(origin, orientation, spacing, (int(self.dataset.Rows), int(self.dataset.Columns)))
        if min(spacing) <= 0 or abs(np.linalg.norm(plane.normal) - 1) > 0.01:
            raise InputError("its header gives a voxel size of zero, or no valid orientation")
        return plane


def frames_of(dataset: Dataset) -> list[Attributes]:
    shared = list(dataset.get("SharedFunctionalGroupsSequence") or [])
    if per_frame := dataset.get("PerFrameFunctionalGroupsSequence"):
        return [Attributes(dataset, [group, *shared]) for group in per_frame]
    return [Attributes(dataset, shared)] * min(int(dataset.get("NumberOfFrames") or 1), MAX_PLAIN_FRAMES)


@contextmanager
def lenient() -> Iterator[None]:
    """Scanners and anonymisers break the standard in ways that do not matter here, and pydicom warns of each."""
    with warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
        yield


def read_file(path: Path, pixels: bool) -> Dataset:
    with open_binary(path) as file:
        dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:  # older archives store a bare data set
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    return dataset


def is_dicom(path: Path) -> bool:
    """By content, as DICOM files go by any name: the marker, or a bare data set that starts in group 0008."""
    with open_binary(path) as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (start[:2] == b"\x08\x00" and start[3:4] == b"\x00")


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def _seconds(time: Any, with_date: bool = False) -> float | None:
    """Since midnight."""
    match = re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d*)?)?", str(time or "")[8 * with_date :])
    return match and 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3] or 0)


def _words(value: Any) -> set[str]:
    return {str(word).upper() for word in (value if isinstance(value, MultiValue | list) else [value]) if word}


def _heart_rates(attributes: Attributes) -> Facts:
    """The scanner measures the R-R interval. `HeartRate` may be only what the operator typed."""
    keywords = ("RRIntervalTimeNominal", "NominalInterval", "CardiacRRIntervalSpecified")
    interval_ms = attributes.number("CardiacSynchronizationSequence", *keywords)
    typed = _number(attributes.plain("HeartRate"))
    facts = plausible({"heart_rate_bpm": typed, "typed_heart_rate_bpm": typed})
    if interval_ms and (measured := plausible({"heart_rate_bpm": 60_000 / interval_ms})):
        return facts | measured | {"rr_interval_ms": interval_ms}
    return facts


def _date(value: Any) -> str:
    """YYYY-MM-DD, as far as it is given: an anonymiser may leave the year alone."""
    parts = re.match(r"([12]\d{3})\D?(\d\d)\D?(\d\d)", str(value or ""))
    return "-".join(parts.groups()).replace("-00", "") if parts else ""


def _age_years(dataset: Dataset) -> float | None:
    """As it is stated, or else the birthdays up to the study, and for an infant the days."""
    if stated := years_of(str(dataset.get("PatientAge") or "")):
        return stated
    born, scanned = _date(dataset.get("PatientBirthDate")), _date(dataset.get("StudyDate"))
    if born[:4] <= PLACEHOLDER_YEAR or not scanned:
        return None
    years = int(scanned[:4]) - int(born[:4]) - (len(scanned) > 4 and scanned[4:] < born[4:])
    with suppress(ValueError):
        return years or years_of(f"{(date.fromisoformat(scanned) - date.fromisoformat(born)).days} days")
    return None


def _patient_facts(dataset: Dataset) -> Facts:
    size = _number(dataset.get("PatientSize"))
    facts = plausible(
        {
            "height_cm": size * 100 if size and size < 3 else size,
            "weight_kg": _number(dataset.get("PatientWeight")),
            "age_years": _age_years(dataset),
        }
    )
    if sex := sex_of(str(dataset.get("PatientSex") or "")):
        facts["sex"] = sex
    if patient := str(dataset.get("PatientID") or "").strip():
        facts["patient_id"] = patient
    if scanned := _date(dataset.get("StudyDate")):
        facts["study_date"] = scanned
    return facts


def _kind(words: set[str], dataset: Dataset) -> str:
    if _GE_KIND in dataset and str(dataset.get("Manufacturer")).startswith("GE"):
        value = dataset[_GE_KIND].value
        number = int.from_bytes(value[:2], "little") if isinstance(value, bytes) else value
        return dict(enumerate(_KINDS, 1)).get(number if isinstance(number, int) else 0, "magnitude")
    return next((kind for kind, names in _KINDS.items() if names & words), "magnitude")


def _study(dataset: Dataset) -> tuple[str, str]:
    return str(dataset.get("PatientID") or ""), str(dataset.get("StudyInstanceUID") or "")


def _series(dataset: Dataset) -> tuple[int, str]:
    number = int(_number(dataset.get("SeriesNumber")) or 0)
    return number, f"{number} {dataset.get('SeriesDescription') or ''}".strip()


def _trigger_ms(attributes: Attributes, frame: int) -> float | None:
    trigger_ms = attributes.number("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime", "TriggerTime")
    step_ms = _number(attributes.plain("FrameTime"))
    if step_ms and not attributes.groups and "NumberOfFrames" in attributes.dataset:  # one slice's frames in one file
        return (trigger_ms or 0) + frame * step_ms
    return trigger_ms


def _describe(path: Path, frame: int, attributes: Attributes) -> Image | None:
    dataset, get, number, plain = attributes.dataset, attributes.get, attributes.number, attributes.plain
    if (plane := attributes.plane()) is None:
        return None
    series_number, title = _series(dataset)
    words = _words(get("MRImageFrameTypeSequence", "FrameType", "ImageType"))
    words |= _words(get("MRImageFrameTypeSequence", "ComplexImageComponent"))
    scanning, name = _words(plain("ScanningSequence")), plain("SequenceName", "PulseSequenceName")
    inverted = "IR" in scanning or get("MRModifierSequence", "InversionRecovery") == "YES"
    inversion = get("MRModifierSequence", "InversionTime", "InversionTimes")
    flow = dataset.get("PhaseContrast") == "YES" or bool(_FLOW.search(" ".join([*words, str(name), title]).upper()))
    derived = "DERIVED" in words or "Secondary Capture" in getattr(dataset.get("SOPClassUID"), "name", "")
    clock = _seconds(get("FrameContentSequence", "FrameAcquisitionDateTime"), with_date=True)
    clock = _seconds(plain("AcquisitionTime")) if clock is None else clock
    thickness = number("PixelMeasuresSequence", "SliceThickness")
    phases = int(_number(plain("CardiacNumberOfImages")) or 0) or None
    rates = _heart_rates(attributes)
    kinds = (inverted, flow, derived, phases == 1, bool(_STRESS.search(title)))
    return Image(
        path=path,
        frame=frame,
        uid=str(dataset.get("SOPInstanceUID")),
        study=_study(dataset),
        series=f"{dataset.get('SeriesInstanceUID')}/{series_number}",
        number=series_number,
        title=title,
        modality=str(dataset.get("Modality") or "").upper(),
        sequence=(*sorted(scanning), re.sub(r"\d", "", str(name)), thickness and round(thickness, 1), *kinds),
        flip_degrees=number("MRTimingAndRelatedParametersSequence", "FlipAngle"),
        repetition_ms=number("MRTimingAndRelatedParametersSequence", "RepetitionTime"),
        inversion_ms=_number(inversion[0] if isinstance(inversion, MultiValue | list) else inversion),
        inverted=inverted,
        echo=(_number(plain("EchoNumbers")) or 0, round(number("MREchoSequence", "EffectiveEchoTime") or 0, 1)),
        kind=_kind(words, dataset),
        flow=flow,
        derived=derived,
        stated_phases=phases,
        interval_ms=60_000 / rates["heart_rate_bpm"] if rates else None,
        plane=plane,
        thickness_mm=thickness,
        spacing_mm=number("PixelMeasuresSequence", "SpacingBetweenSlices") or thickness,
        times=Times(
            _trigger_ms(attributes, frame),
            number("FrameContentSequence", "TemporalPositionIndex", "TemporalPositionIdentifier"),
            clock,
            _seconds(plain("ContentTime")),
        ),
        acquired=(
            str(dataset.get("AcquisitionDate") or dataset.get("SeriesDate") or ""),
            clock or _seconds(dataset.get("SeriesTime")) or 0,
            series_number,
            _number(plain("AcquisitionNumber")) or 0,
        ),
        rescale=(
            number("PixelValueTransformationSequence", "RescaleSlope") or 1.0,
            number("PixelValueTransformationSequence", "RescaleIntercept") or 0.0,
        ),
        facts=_patient_facts(dataset) | rates,
    )


def referenced_uids(dataset: Dataset) -> set[str]:
    return {str(element.value) for element in dataset.iterall() if element.keyword == "ReferencedSOPInstanceUID"}


def read_images(path: Path) -> Sequence[Image | Other]:
    """One item for each image of a DICOM file, or one for what else it is."""
    try:
        with lenient():
            dataset = read_file(path, pixels=False)
            kind = getattr(dataset.file_meta.get("MediaStorageSOPClassUID"), "name", "")
            if "Rows" not in dataset and "MR Image" in kind:
                raise InputError("cut short: an MR image with no pixels")
            drawn = dataset.get("Modality") == "SEG" or "SegmentationType" in dataset
            grey = "Rows" in dataset and dataset.get("SamplesPerPixel", 1) == 1 and not drawn
            uids = frozenset(referenced_uids(dataset) if drawn else ())
            made = f"{dataset.get('ContentDate')} {dataset.get('ContentTime')}"
            kinds = grey and "MR Image" in kind, drawn, "ROIContourSequence" in dataset
            other = Other(path, _study(dataset), _series(dataset)[1], uids, made, *kinds)
            if not grey:
                return [other]
            return [_describe(path, frame, attributes) or other for frame, attributes in enumerate(frames_of(dataset))]
    except InputError as error:
        raise InputError(error.cause, path) from error
    except Exception as error:  # a damaged file can make pydicom raise nearly anything
        raise InputError(f"a damaged DICOM file, or cut short ({type(error).__name__})", path) from error
