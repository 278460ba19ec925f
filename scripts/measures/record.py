"""A scan's record: all that the table and the report need of it, so that neither has to keep the scan."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from ..core.anatomy import Anatomy
from ..core.flags import Flag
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
        count, view_frames = len(record.frames), self.shape[0]
        if count > 1:
            share = record.facts.get("beat_share")
            pace = share / self.beat_share if share and self.beat_share else 1.0
            return [min(round(place * pace * view_frames / count), view_frames - 1) for place in range(count)]
        if str(record.phase) in self.phases:
            return [self.phases[str(record.phase)]]
        if isinstance(record.phase, int):
            return [min(max(record.phase - 1, 0), view_frames - 1)]
        return [round(USUAL_ES * view_frames) if record.phase == "ES" else 0]


@dataclass(frozen=True)
class Valve:
    """As a reader set it. It is kept in voxels, so that it stays on its mask if the scan's header is mended."""

    structure: str
    scan: str  # the name of its record
    place: int
    voxels: list[list[float]]  # its points as slice, row and column
    height: list[float]  # a, b, c: its plane lies at slice a + b x row + c x column
    apex: int  # 1 if it lies towards the last slice, else -1
    # From the grid and the mask.
    points: list[list[float]] = field(default_factory=list)  # in the RAS of the mask's affine
    hinges_mm: dict[str, list[float]] = field(default_factory=dict)  # by view, the point whose excursion is reported
    to_apex: list[float] = field(default_factory=list)  # a unit vector
    tip_mm: list[float] | None = None  # the apex of the LV's epicardium
    cut_share: float = 0.0  # of the ventricle as it was drawn
    short_mm: float = 0.0  # from the ventricle's last slice on to the valve
    beyond_voxels: float = 0.0  # that edits have added beyond the plane since it cut

    @property
    def key(self) -> tuple[str, int]:
        return self.scan, self.place


@dataclass(frozen=True, kw_only=True)
class Record:
    name: str = ""  # of its files in a results folder
    subject: str = ""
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
    long_axes: tuple[LongAxis, ...] = ()  # one of a subject's records holds them all
    calibration: Calibration | None = None
    one_centre: bool = False  # its intervals leave out the difference between centres
    extremes: Sequence[int] = ()  # of a cine: the frames of ED and ES, if they are not to be found by volume again

    # What a reader has done.
    automatic_frames: Sequence[Frame] = ()  # if `frames` are no longer those
    valves: tuple[Valve, ...] = ()

    @property
    def unedited_frames(self) -> Sequence[Frame]:
        return self.automatic_frames or self.frames
