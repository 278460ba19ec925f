"""A `Beat`: frames that are shown to be one heartbeat. Function is measured on nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.flags import Flag, Kind, When
from ..scans.formats.opened import Facts
from ..scans.grid import grid_difference
from .cycles import closes, cut_at_both_ends, ejections, plainly_whole, stays_open, whole_beat, without_strays
from .frames import Frame
from .record import Record, Valve

LEAST_SHARE = 0.75  # of a beat. A prospectively gated cine has about 0.9
SHORTEST_BEAT_MS = 330  # of a ventricle that is no rodent's
RODENT_ML = 5
ONE_BEAT = (0.82, 1.15)  # the shares of a beat that bear out a typed heart rate
ROUNDING = 0.002  # of such a share
RATE_GAP = 0.12  # of the measured rate
TIMED_FRAMES = 6  # fewer are chosen phases, which say nothing of the time between them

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
        return frame.voxels.get("LV" if "LV" in frame.voxels else "RV", 0) * self.unit

    def valve(self, structure: str) -> Valve | None:
        """The one that a reader has set in this frame."""
        return next((x for x in self.record.valves if (x.structure, x.place) == (structure, self.place)), None)

    def volume(self, structure: str) -> float | None:
        """None for a structure that was not found, and for a single slice."""
        voxels = self.frame.voxels.get(structure)
        return voxels * self.unit if voxels and self.record.slices > 1 else None


def _sizes_in_time(curve: Sequence[Moment]) -> np.ndarray | None:
    """Without the spikes. None unless three or more frames are consecutive, and each has a ventricle."""
    numbers = [moment.number for moment in curve if isinstance(moment.number, int) and moment.size]
    if len(numbers) < max(3, len(curve)) or (np.diff(numbers) != 1).any():
        return None
    return without_strays(np.array([moment.size for moment in curve]))


def _steady_sizes(curve: Sequence[Moment]) -> np.ndarray | None:
    """As `_sizes_in_time`, of the slices that always hold the LV, so that one that comes and goes is not a beat."""
    if (sizes := _sizes_in_time(curve)) is None or _other_grid(curve):
        return None
    voxels = np.array([moment.frame.slice_voxels.get("LV", []) for moment in curve], dtype=float)
    steady = voxels[:, voxels.all(axis=0)]
    return without_strays(steady.sum(axis=1)) if steady.size else sizes


def holds_several_beats(curve: Sequence[Moment]) -> bool:
    sizes = _steady_sizes(curve)
    return sizes is not None and ejections(sizes) > 1


def one_beat(curve: Sequence[Moment]) -> Sequence[Moment]:
    """All of `curve`, or if it holds several beats, one whole beat. Empty if none of those is whole."""
    sizes = _steady_sizes(curve)
    if sizes is None or ejections(sizes) < 2:
        return curve
    return [curve[place] for place in whole_beat(sizes) or ()]


def _stated_rate(facts: Facts) -> float | None:
    """By the scanner's R-R interval, or else as typed."""
    rate = facts.get("heart_rate_bpm")
    return rate if "rr_interval_ms" in facts else facts.get("typed_heart_rate_bpm", rate)


def _beat_share(record: Record) -> float | None:
    """How many beats a cine's frames span, by their time step and the stated heart rate."""
    rate, step_ms = _stated_rate(record.facts), record.facts.get("frame_ms")
    return len(record.frames) * step_ms * rate / 60_000 if rate and step_ms else record.facts.get("beat_share")


def _is_timed(record: Record) -> bool:
    """Frames that fill a typed rate's beat exactly show nothing: their time step may be made from that rate."""
    share = _beat_share(record)
    return share is not None and ("rr_interval_ms" in record.facts or abs(share - 1) > ROUNDING)


def frame_ms(curve: Sequence[Moment]) -> float | None:
    """From one frame of a cine to the next: as its file has it, or else a beat in equal parts."""
    record = curve[0].record
    if len(record.frames) == 1:
        return None
    rate, share = _stated_rate(record.facts), _beat_share(record)
    timed_as_one_beat = rate and (share is None or share < ONE_BEAT[1])
    if timed_as_one_beat and holds_several_beats(curve):
        return None
    return record.facts.get("frame_ms") or (rate and 60_000 / rate / len(record.frames))


def _rate_by_span(curve: Sequence[Moment]) -> float | None:
    """Of a cine whose curve shows one whole beat, while its times and its typed heart rate do not."""
    record = curve[0].record
    sizes, share, step_ms = _sizes_in_time(curve), _beat_share(record), record.facts.get("frame_ms")
    if "rr_interval_ms" in record.facts or not share or not step_ms or ONE_BEAT[0] <= share <= ONE_BEAT[1]:
        return None
    if sizes is None or len(record.frames) < TIMED_FRAMES or holds_several_beats(curve):
        return None
    is_whole = plainly_whole(sizes) if share < LEAST_SHARE else closes(sizes)
    return 60_000 / (len(curve) * step_ms) if is_whole else None


def heart_rate(curve: Sequence[Moment]) -> tuple[float | None, Flag | None]:
    """What the scanner measured goes before what somebody typed. The flag says that the two disagree."""
    facts = curve[0].record.facts
    stated = _stated_rate(facts)
    if not stated:
        return None, None
    typed = facts.get("typed_heart_rate_bpm", stated)
    if rate := _rate_by_span(curve):
        return rate, Flag(Kind.RATE_OR_PART, values={"typed": typed, "measured": rate, "percent": 100 * typed / rate})
    disagree = abs(typed - stated) > RATE_GAP * stated
    return stated, Flag(Kind.TWO_RATES, values={"typed": typed, "measured": stated}) if disagree else None


def _other_grid(moments: Sequence[Moment]) -> Flag | None:
    grids = [moment.record.grid for moment in moments if moment.record.grid]
    differences = (grid_difference(grids[0], grid) for grid in grids if grid != grids[0])
    difference = next(filter(None, differences), None)
    return Flag(Kind.TWO_GRIDS, values={"difference": difference}) if difference else None


def _short_by_its_times(curve: Sequence[Moment]) -> Flag | None:
    """Two frames are taken for ED and ES, whatever their times."""
    record = curve[0].record
    if len(record.frames) < 3:
        return None
    share, span_ms = _beat_share(record), len(curve) * record.facts.get("frame_ms", np.inf)
    if share is not None:
        return Flag(Kind.SHORT_OF_A_BEAT, values={"percent": 100 * share}) if share < LEAST_SHARE else None
    too_brief = span_ms < SHORTEST_BEAT_MS and curve[0].size > RODENT_ML
    return Flag(Kind.TOO_BRIEF, values={"ms": span_ms}) if too_brief else None


def _no_whole_beat(curve: Sequence[Moment]) -> Flag | None:
    """By the times where they are known, unless the curve plainly shows a beat. Else by the curve."""
    by_times, sizes = _short_by_its_times(curve), _sizes_in_time(curve)
    if sizes is None:
        return by_times
    if holds_several_beats(curve):
        return None if one_beat(curve) else Flag(Kind.NO_WHOLE_BEAT)
    if by_times:
        return None if plainly_whole(sizes) else by_times
    if stays_open(sizes) and not _is_timed(curve[0].record):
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
            flag = _no_whole_beat(self.curve)
        if flag:
            raise NotOneBeat(flag)

    @property
    def measured(self) -> Sequence[Moment]:
        """The frames of `curve`, or of one of its beats."""
        return one_beat(self.curve) or self.curve

    @property
    def phases(self) -> dict[When, Moment]:
        return {When("ED", self.ed.number): self.ed, When("ES", self.es.number): self.es}

    @property
    def doubts(self) -> Iterator[Flag]:
        """Why the frames may not be just one heartbeat, though they are measured."""
        if holds_several_beats(self.curve):
            yield Flag(Kind.SEVERAL_BEATS, frames=tuple(self.phases))
        elif self.named or _rate_by_span(self.curve):  # which has a flag of its own
            return
        elif by_times := _short_by_its_times(self.curve):
            yield by_times
        elif not _is_timed(self.curve[0].record) and len(self.curve) >= TIMED_FRAMES:
            sizes = _steady_sizes(self.curve)
            if sizes is not None and cut_at_both_ends(sizes):
                yield Flag(Kind.CUT_CURVE)
