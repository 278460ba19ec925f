"""A `Beat`: frames that are shown to be one heartbeat. Function is measured on nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.anatomy import CINE_FRAMES
from ..core.flags import Flag, Kind, When
from ..scans.grid import grid_difference
from .frames import Frame
from .record import Record, Valve

LEAST_SHARE = 0.75  # of a beat. A prospectively gated cine has about 0.9
SHORTEST_BEAT_MS = 330  # of a ventricle that is no rodent's
RODENT_ML = 5
# A curve does not close if it ends this far from its start, in shares of its range and of its largest volume.
OPEN_RANGE, OPEN_VOLUME = 0.6, 0.04
PLAIN_STROKE = 0.25  # of the largest volume: a curve that falls so far and comes back is a beat
STRAY_STEP = 1.5
STRAY_SHARE = 0.03  # of the largest volume

Key = tuple[str, int]  # a scan's name, and a frame's place there


class Moment(NamedTuple):
    """One frame of one of a subject's scans."""

    record: Record
    place: int

    @property
    def frame(self) -> Frame:
        return self.record.frames[self.place]

    @property
    def key(self) -> Key:
        return self.record.name, self.place

    @property
    def number(self) -> int | str | None:
        """Its number in the cine, from 1, or `ED` or `ES`."""
        return self.place + 1 if len(self.record.frames) > 1 else self.record.phase

    @property
    def unit(self) -> float:
        """A voxel in ml, or with no voxel size 1."""
        return self.record.voxel_ml or 1.0

    @property
    def size(self) -> float:
        """What is largest at end-diastole: the LV, or failing that the RV. No correction changes it."""
        frame = self.record.unedited_frames[self.place]
        return frame.counted("LV" if "LV" in frame.voxels else "RV") * self.unit

    def valve(self, structure: str) -> Valve | None:
        """The one that a reader has set in this frame."""
        return next((x for x in self.record.valves if (x.structure, x.place) == (structure, self.place)), None)

    def volume(self, structure: str) -> float | None:
        """None for a structure that was not found, and for a single slice."""
        voxels = self.frame.counted(structure)
        return voxels * self.unit if voxels and self.record.slices > 1 else None


def strays(volumes: Sequence[float]) -> np.ndarray:
    """Which frames of a beat are spikes: further from both neighbours than those are from the frames beyond them.

    A heart slows down before it turns, so a true peak or trough is never one.
    """
    if len(volumes) < CINE_FRAMES:
        return np.zeros(len(volumes), dtype=bool)
    into = np.subtract(volumes, np.roll(volumes, 1))
    out = np.roll(into, -1)
    beyond = np.maximum(np.abs(np.roll(into, 1)), np.abs(np.roll(out, -1)))
    return (into * out < 0) & (np.minimum(abs(into), abs(out)) > STRAY_STEP * beyond + STRAY_SHARE * max(volumes))


def frame_ms(curve: Sequence[Moment]) -> float | None:
    """From one frame of a cine to the next: as its file has it, or else a beat in equal parts."""
    record = curve[0].record
    if len(record.frames) == 1:
        return None
    rate = record.facts.get("heart_rate_bpm")
    return record.facts.get("frame_ms") or (rate and 60_000 / rate / len(record.frames))


def _other_grid(moments: Sequence[Moment]) -> Flag | None:
    grids = [moment.record.grid for moment in moments if moment.record.grid]
    differences = (grid_difference(grids[0], grid) for grid in grids if grid != grids[0])
    difference = next(filter(None, differences), None)
    return Flag(Kind.TWO_GRIDS, values={"difference": difference}) if difference else None


def _sizes_in_time(curve: Sequence[Moment]) -> np.ndarray | None:
    """Without the spikes. None unless the frames are consecutive, and each has a ventricle."""
    numbers = [moment.number for moment in curve if isinstance(moment.number, int) and moment.size]
    if len(numbers) < len(curve) or (np.diff(numbers) != 1).any():
        return None
    sizes = [moment.size for moment in curve]
    return np.array(sizes)[~strays(sizes)]


def short_by_its_times(curve: Sequence[Moment]) -> Flag | None:
    """Two frames are taken for ED and ES, whatever their times."""
    record = curve[0].record
    if len(record.frames) < 3:
        return None
    share, span_ms = record.facts.get("beat_share"), len(curve) * record.facts.get("frame_ms", np.inf)
    if share is not None:
        return Flag(Kind.SHORT_OF_A_BEAT, values={"percent": 100 * share}) if share < LEAST_SHARE else None
    too_brief = span_ms < SHORTEST_BEAT_MS and curve[0].size > RODENT_ML
    return Flag(Kind.TOO_BRIEF, values={"ms": span_ms}) if too_brief else None


def _part_of_a_beat(curve: Sequence[Moment]) -> Flag | None:
    """By the header's times where it has them, unless the curve plainly shows a beat. Else by the curve."""
    by_times, sizes = short_by_its_times(curve), _sizes_in_time(curve)
    if sizes is None or len(sizes) < 3:
        return by_times
    gap, stroke = abs(sizes[-1] - sizes[0]), np.ptp(sizes)
    if by_times:
        plainly_a_beat = gap < OPEN_RANGE * stroke and stroke > PLAIN_STROKE * sizes.max()
        return None if plainly_a_beat else by_times
    stays_open = gap > max(OPEN_RANGE * stroke, OPEN_VOLUME * sizes.max(), np.abs(np.diff(sizes)).max())
    if stays_open and "beat_share" not in curve[0].record.facts:
        return Flag(Kind.OPEN_CURVE, values={"count": len(curve)})
    return None


class NotOneBeat(ValueError):
    def __init__(self, flag: Flag) -> None:
        super().__init__(str(flag))
        self.flag = flag


@dataclass(frozen=True)
class Beat:
    """Making one raises `NotOneBeat` unless its frames lie on one grid, and are known to reach ED and ES.

    Args:
        named: the scans' names or `Info.cfg` say which frames are ED and ES.
    """

    curve: Sequence[Moment]
    ed: Moment
    es: Moment
    named: bool = False

    def __post_init__(self) -> None:
        flag = _other_grid([self.ed, self.es, *self.curve])
        if not flag and not self.named:
            flag = _part_of_a_beat(self.curve)
        if flag:
            raise NotOneBeat(flag)

    @property
    def phases(self) -> dict[When, Moment]:
        return {When("ED", self.ed.number): self.ed, When("ES", self.es.number): self.es}
