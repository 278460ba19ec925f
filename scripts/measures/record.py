"""A scan's record: all that the table and the report need of it, so that neither has to keep the scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

from ..anatomy import Anatomy
from ..flags import Flag
from ..scans.formats.opened import Facts
from ..scans.grid import Signature
from ..weights import WeightsId
from .frames import Frame


class Calibration(TypedDict):
    """`calibration` in `model.json`, and in each record made with those weights."""

    coverage: float
    patients: int
    widths: dict[str, float]  # by column: the model's own part of half an interval, in spreads
    high_doubt: float  # at which Dice is expected to be poor


class Made(NamedTuple):
    date: str
    weights: WeightsId | None
    uavit: str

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
    automatic_frames: Sequence[Frame] = ()  # if it does
    pictures: Mapping[str, Any] | None = None  # of a result whose page had no other images

    @property
    def unedited_frames(self) -> Sequence[Frame]:
        return self.automatic_frames or self.frames
