"""A scan's record: all that the table and the report need of it, so that neither has to keep the scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NotRequired, TypedDict

from ..core.anatomy import Anatomy
from ..core.flags import Flag
from ..core.weights import WeightsId
from ..scans.formats.opened import Facts
from ..scans.grid import Signature
from .frames import Frame
from .site import Site

USUAL_ES = 0.36  # of the beat


class Calibration(TypedDict):
    """`calibration` in `model.json`, and in each record made with those weights."""

    coverage: float
    patients: int
    widths: dict[str, float]  # by column: the model's own part of half an interval, in spreads
    high_doubt: float  # at which Dice is expected to be poor
    inherited: NotRequired[bool]  # it is that of the weights that these were trained from
    site: NotRequired[Site]  # from `uavit calibrate`


class Made(NamedTuple):
    date: str
    weights: WeightsId | None
    uavit: str
    precision: str | None = None  # of the network's arithmetic; earlier releases did not say

    def stored(self) -> dict[str, str | None]:
        return self._asdict() | {"weights": self.weights and str(self.weights)}


@dataclass(frozen=True)
class SourceState:
    """What a result's source was like, besides its voxels."""

    geometry: Mapping[str, Any]
    facts: Facts
    path: str | None  # as it was given; None if the result is anonymous
    flags: tuple[Flag, ...] = ()  # of how it was found
    stamp: str | None = None  # of its files, which only spares reading them again


@dataclass(frozen=True)
class LongAxis:
    """A long-axis view. Its pixels lie in a file beside the record."""

    name: str  # 2ch, 3ch, 4ch or other
    shape: list[int]  # frames, rows, columns
    affine: list[list[float]]  # from (mm off its plane, row, column) to RAS mm
    digest: str  # of its pixels
    frame_ms: float | None = None
    beat_share: float | None = None  # as among the `Facts`
    phases: dict[str, int] = field(
        default_factory=dict
    )  # its frames, from 0, by the phases that files name: ED, ES, 12

    def frames_for(self, record: "Record") -> list[int]:
        """Its frame at the same moment of the beat as each of a stack's. The two may differ in rate and in frames."""
        count, own = len(record.frames), self.shape[0]
        if count > 1:
            share = record.facts.get("beat_share")
            pace = share / self.beat_share if share and self.beat_share else 1.0
            return [min(round(place * pace * own / count), own - 1) for place in range(count)]
        if str(record.phase) in self.phases:
            return [self.phases[str(record.phase)]]
        if isinstance(record.phase, int):
            return [min(max(record.phase - 1, 0), own - 1)]
        return [round(USUAL_ES * own) if record.phase == "ES" else 0]


@dataclass(frozen=True)
class Plane:
    """Where a valve cuts one frame. Slices count from 0 in the file's order, and their middles are whole numbers."""

    structure: str  # LV or RV
    place: int  # the frame
    height: list[float]  # a, b, c: the plane lies at slice a + b x row + c x column
    apex: int  # 1 if it lies towards the last slice, else -1
    weight: float = 1.0  # of the cut, against the automatic shares


@dataclass(frozen=True)
class Valve:
    """As a reader set it. It is kept in voxels, so that it stays on its mask if the scan's header is mended."""

    structure: str
    scan: str  # the name of its record; empty within that, which may be renamed
    place: int
    voxels: list[list[float]]  # its points as slice, row and column
    height: list[float]  # as a `Plane`'s
    apex: int
    # From the grid and the mask.
    points: list[list[float]] = field(default_factory=list)  # in the RAS of the mask's affine
    centre_mm: list[float] = field(default_factory=list)
    level_mm: float = 0.0  # of the hinge whose excursion is reported, along the long axis towards the apex
    tip_mm: list[float] | None = None  # the apex of the LV's epicardium

    @property
    def key(self) -> tuple[str, int]:
        return self.scan, self.place


@dataclass(frozen=True, kw_only=True)
class Record:
    # What was measured.
    anatomy: Anatomy
    frames: Sequence[Frame]
    slices: int
    voxel_ml: float | None
    phase: int | str | None = None  # what its name says
    facts: Facts = field(default_factory=Facts)
    flags: tuple[Flag, ...] = ()
    superior: float | None = None  # as `Grid.superior`
    grid: Signature | None = None
    thumbnail: Sequence[int] = ()  # a coarse picture, by which one person's scans are told from another's
    walls_pending: bool = False  # its walls are still to be measured from its mask
    calibration: Calibration | None = None
    one_centre: bool = False  # its intervals leave out the difference between centres

    # Whose it is.
    name: str = ""  # of its files in a results folder
    subject: str = ""
    scan: str = ""  # where its scan is
    without_scan: bool = False  # it is of a mask alone
    cine: str | None = None  # which of a DICOM folder's cines
    series: Sequence[int] = ()
    scan_digest: str | None = None
    source: SourceState | None = None
    outdated: str | None = None  # why its mask is no longer of its scan

    # Its mask.
    mask_digest: str = ""
    mask_file: str | None = None  # if that is not `NAME_seg.nii.gz` in the same folder
    predicted: bool = False  # by uavit
    fingerprint: str | None = None  # of the weights and settings that have seen this source
    made: Made | None = None
    edited: Sequence[str] = ()  # how it differs from the automatic one, in words
    automatic_frames: Sequence[Frame] = ()  # if it does, or if a valve cuts it
    whole: Sequence[Sequence[Any]] = ()  # frame, structure and slice, from 0, that a reader counts whole
    pictures: Mapping[str, Any] | None = None  # of a result whose page had no other images

    # The long axis.
    long_axes: tuple[LongAxis, ...] = ()  # one of a subject's records holds them all
    long_axes_stamp: str | None = None  # of the files that they were looked for in
    valves: tuple[Valve, ...] = ()
    planes: tuple[Plane, ...] = ()  # that follow from all of the subject's valves

    @property
    def unedited_frames(self) -> Sequence[Frame]:
        return self.automatic_frames or self.frames
