"""A subject's short-axis view: its frames in order, and which are end-diastole (ED) and end-systole (ES)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.anatomy import HEART, PART_OF, VENTRICLES
from ..core.flags import Flag, Kind, When
from .beat import Beat, Key, Moment, NotOneBeat, one_beat
from .cardiac.chambers import tapers_towards
from .cycles import strays
from .record import Record


def _has_ventricle(moment: Moment) -> bool:
    return any(name in moment.frame.voxels for name in VENTRICLES)


@dataclass(frozen=True)
class View:
    curve: list[Moment]
    ed: Moment | None
    es: Moment | None
    beat: Beat | None = None  # if the frames are one heartbeat
    flags: Sequence[Flag] = ()
    notes: Sequence[str] = ()

    def at(self, phase: str) -> Moment | None:
        """The frame of `ED`, of `ES`, or for `any` the first of those that there is."""
        return {"ED": self.ed, "ES": self.es, "any": self.ed or self.es}[phase]

    def place_of(self, key: Key) -> int | None:
        """The curve's frame that shows the same moment. ED and ES may be files of their own, beside a cine."""
        keys, numbers = [moment.key for moment in self.curve], [moment.number for moment in self.curve]
        if key in keys:
            return keys.index(key)
        ed, es = (moment if moment and moment.key in keys else None for moment in (self.ed, self.es))
        for moment, extreme in zip((self.ed, self.es), _extremes(self.curve, ed, es), strict=True):
            if moment and moment.key == key:
                if moment.number in numbers:
                    return numbers.index(moment.number)
                return keys.index(extreme.key) if self.beat and isinstance(moment.number, str) else None
        return None

    @cached_property
    def timeline(self) -> list[Moment]:
        """The curve, in which a frame that is measured from a file of its own stands for the cine's."""
        timeline = list(self.curve)
        for moment in filter(None, (self.ed, self.es)):
            place = self.place_of(moment.key)
            taken = place is not None and moment is self.es and timeline[place] is self.ed
            if place is None or taken:
                timeline.append(moment)
            else:
                timeline[place] = moment
        return timeline

    @property
    def structures(self) -> list[str]:
        return list(self.curve[0].frame.voxels)

    @property
    def has_ventricle(self) -> bool:
        """With none to tell the phases by, `ed` is just the frame that is measured."""
        return _has_ventricle(self.curve[0])

    @cached_property
    def apex_side(self) -> int:
        """1 if the apex lies towards the last slice, -1 if towards the first, and 0 if the mask does not show it."""
        voxels = (self.ed or self.es or self.curve[0]).frame.slice_voxels
        areas = [by_slice for name, by_slice in voxels.items() if name in HEART or name in PART_OF]
        return tapers_towards(np.sum(areas, axis=0), least_taper=0) if areas else 0

    @cached_property
    def phases(self) -> dict[When, Moment]:
        """ED and ES, as far as they are there."""
        if self.ed and not self.has_ventricle:
            return {When(None, None): self.ed}
        return {When(name, moment.number): moment for name, moment in (("ED", self.ed), ("ES", self.es)) if moment}


def _extremes(curve: Sequence[Moment], ed: Moment | None, es: Moment | None) -> tuple[Moment, Moment]:
    """ED and ES, where they are not known, at the largest and the smallest ventricle."""
    seen = [moment for moment in curve if moment.size] or curve  # a mask of a cine may have most frames empty
    seen = [moment for moment, stray in zip(seen, strays([moment.size for moment in seen]), strict=True) if not stray]
    ed = ed or max([moment for moment in seen if moment is not es] or curve, key=lambda moment: moment.size)
    return ed, es or min([moment for moment in seen if moment is not ed] or curve, key=lambda moment: moment.size)


def find_view(records: Sequence[Record], chosen: Mapping[str, Sequence[Any]] | None = None) -> View:
    """ED and ES as a person has `chosen` them, by their keys. Else as `Info.cfg` or the files' names give them, or at
    the largest and the smallest LV.
    """
    singles = [Moment(record, 0) for record in records if len(record.frames) == 1]
    cines = [record for record in records if len(record.frames) > 1]
    if cines:
        curve = [Moment(cines[0], place) for place in range(len(cines[0].frames))]
    else:
        curve = sorted(singles, key=lambda moment: str(moment.number).zfill(4))
    stated = {"ED": records[0].facts.get("ed_frame"), "ES": records[0].facts.get("es_frame")}
    named = {
        phase: next((moment for moment in (*singles, *curve) if moment.number in {number, phase} - {None}), None)
        for phase, number in stated.items()
    }
    by_key = {moment.key: moment for moment in (*singles, *curve)}
    picked = {phase: by_key[tuple(key)] for phase, key in (chosen or {}).items() if tuple(key) in by_key}
    ed, es = (picked or named).get("ED"), (picked or named).get("ES")
    if not _has_ventricle(curve[0]):
        which = f"frame {ed.number}" if ed else "the first"
        notes = [f"of {len(curve)} frames, {which} is measured"] if len(curve) > 1 else []
        return View(curve, ed or curve[0], None, notes=notes)
    if len(curve) == 1:
        taken = "" if ed or es else ", taken as end-diastole"
        return View(curve, None if es else curve[0], es, notes=[f"one frame only{taken}: no ejection fraction"])
    flags = [
        Flag(Kind.FRAME_NOT_HERE, values={"phase": phase, "number": number})
        for phase, number in stated.items()
        if number and not named[phase] and not picked
    ]
    numbers = [moment.number for moment in singles if moment.number]
    if len(cines) > 1 or len(set(numbers)) < len(numbers):
        flags.append(Flag(Kind.SAME_FRAME_TWICE))
    beat, stored = one_beat(curve) or curve, [curve[place] for place in curve[0].record.extremes]
    if stored and all(moment.key in [x.key for x in beat] for moment in stored):
        ed, es = ed or (None if stored[0] is es else stored[0]), es or (None if stored[1] is ed else stored[1])
    ed, es = _extremes(beat, ed, es)
    try:
        return View(curve, ed, es, Beat(curve, ed, es, named=all(named.values())), flags)
    except NotOneBeat as refusal:
        return View(curve, ed, es, None, [*flags, refusal.flag], ["not one whole heartbeat: no ejection fraction"])
