"""An automatic result's `NAME_record.json`: its measured frames, its source and its weights. No edit changes it."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..core.anatomy import Anatomy
from ..core.faults import InputError
from ..core.flags import Flag, Kind, When
from ..core.weights import WeightsId
from ..measures.frames import Frame
from ..measures.record import LongAxis, Record

RECORD_FORMAT = 5

# A result's files, after its name.
RECORD, AUTOMATIC, UNCERTAINTY = "_record.json", "_automatic.npz", "_uncertainty.nii.gz"
IMAGE, LONG_AXES = "_image.nii.gz", "_long_axes.npz"
MASK = "_seg.nii.gz"  # derived: the automatic mask with the edits of the main read
ENDINGS = (RECORD, AUTOMATIC, UNCERTAINTY, IMAGE, LONG_AXES, MASK)

_NUMERIC_FACTS = ("heart_rate_bpm", "height_cm", "weight_kg", "frame_ms", "beat_share")


class Made(NamedTuple):
    """By uavit. What was not recorded is None."""

    date: str | None
    weights: WeightsId | None
    uavit: str | None
    precision: str | None = None  # of the network's arithmetic


class Visit(NamedTuple):
    patient: str
    number: int | None  # from 1; None if nothing orders the patient's visits
    days: int | None  # from the first
    parted: bool = False  # it shares an id or a folder with another patient

    @property
    def cells(self) -> dict[str, Any]:
        return {"patient": self.patient, "visit": self.number, "days_from_first": self.days}


@dataclass(frozen=True)
class Source:
    """Where a result's scan is, and what it was like."""

    place: str | None = None  # with links resolved; None for a mask with no scan, and in a shared copy
    given: str | None = None  # as it was named, since its `Info.cfg` lies beside a link
    cine: str | None = None  # which of a DICOM folder's cines
    series: Sequence[int] = ()
    patient: str | None = None  # the same for one person's visits
    digest: str | None = None  # of its voxels
    geometry: Mapping[str, Any] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()  # of how it was found
    stamp: str | None = None  # of its files, which only spares reading them again
    long_axes_stamp: str | None = None


@dataclass(frozen=True)
class Imported:
    """Where `uavit measure` found a mask."""

    files: Sequence[str]
    folder: str  # that it was asked to measure
    digest: str | None  # of the files' bytes; None if the file is the result's own `NAME_seg.nii.gz`
    stands_in: bool  # for that until an edit, as it lies beside it: its scan must not get a second label


@dataclass(frozen=True)
class Result:
    record: Record
    source: Source
    made: Made | None = None  # None for a mask from elsewhere
    imported: Imported | None = None
    fingerprint: str | None = None  # of the weights and settings that have seen this source
    anonymous: bool = False
    visit: Visit | None = None  # in a shared copy
    corrected_before: bool = False  # its mask is not the network's, which was not kept
    pictures: Mapping[str, Any] | None = None  # for the page, if it has no other images

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def subject(self) -> str:
        return self.record.subject

    def with_record(self, **changes: Any) -> "Result":
        return replace(self, record=replace(self.record, **changes))

    def with_source(self, **changes: Any) -> "Result":
        return replace(self, source=replace(self.source, **changes))


def plain(value: Any) -> Any:
    """For `json.dumps`, of the dataclasses and flags in a result."""
    return value.name if isinstance(value, Kind) else vars(value)


def read_flag(stored: Mapping[str, Any]) -> Flag:
    frames = tuple(When(*frame) for frame in stored["frames"])
    return Flag(Kind[stored["kind"]], stored["structure"], tuple(stored["slices"]), frames, stored["values"])


def _with_flags(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {**stored, "flags": tuple(map(read_flag, stored["flags"]))}


def read_frame(stored: Mapping[str, Any]) -> Frame:
    return Frame(**_with_flags(stored))


def _is_whole(record: Record) -> bool:
    """Whether what the tables are made of has the types that they need."""
    by_slice = [counts for frame in record.frames for counts in frame.slice_voxels.values()]
    numbers: list[Any] = [record.voxel_ml or 0, *(record.facts.get(key) or 0 for key in _NUMERIC_FACTS)]
    numbers += [count for counts in by_slice for count in counts]
    for frame in record.frames:
        numbers += [frame.doubt or 0, *frame.voxels.values(), *(frame.unsure_voxels or {}).values()]
    return (
        isinstance(record.subject, str)
        and {tuple(frame.voxels) for frame in record.frames} == {tuple(record.frames[0].slice_voxels)}
        and {len(counts) for counts in by_slice} == {record.slices}
        and math.isfinite(math.fsum(numbers))
    )


def read_result(stored: Mapping[str, Any], name: str, path: Path) -> Result:
    """Its name is its file's, so that a result may be renamed with its masks."""
    try:
        measured: dict[str, Any] = _with_flags(stored["record"]) | {
            "name": name,
            "anatomy": Anatomy.from_stored(stored["record"]["anatomy"]),
            "frames": list(map(read_frame, stored["record"]["frames"])),
            "long_axes": tuple(LongAxis(**view) for view in stored["record"]["long_axes"]),
        }
        made, imported = stored["made"], stored["imported"]
        parts: dict[str, Any] = {
            "record": Record(**measured),
            "source": Source(**_with_flags(stored["source"])),
            "made": made and Made(**made | {"weights": made["weights"] and WeightsId(*made["weights"])}),
            "imported": imported and Imported(**imported),
            "visit": stored["visit"] and Visit(*stored["visit"]),
        }
        result = Result(**{key: value for key, value in stored.items() if key != "format_version"} | parts)
        if _is_whole(result.record):
            return result
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        pass
    raise InputError(f"{path}: not a whole record")


def result_bytes(result: Result) -> bytes:
    record = vars(result.record) | {"anatomy": result.record.anatomy.stored()}
    del record["name"], record["automatic_frames"], record["valves"]
    parts = {"record": record, "made": result.made and result.made._asdict()}
    return json.dumps({"format_version": RECORD_FORMAT} | vars(result) | parts, default=plain).encode()
