"""A subject's frames in the order of the beat, and which of them are end-diastole (ED) and end-systole (ES)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..anatomy import VENTRICLES
from ..flags import Flag, Kind, When
from .frames import Frame, counted_voxels

# A scan's record: `frames`, `voxel_ml`, `slices`, `phase` (what its name says), `facts`, `flags` and `calibration`.
Record = Mapping[str, Any]

WHOLE_BEAT = 10  # from so many frames on, each should look much like the two next to it
STRAY_STEP = 1.5
STRAY_SHARE = 0.03  # of the largest volume


class Moment(NamedTuple):
    """One frame of one of a subject's scans."""

    record: Record
    place: int

    @property
    def frame(self) -> Frame:
        return self.record["frames"][self.place]

    @property
    def key(self) -> tuple[str, int]:
        """Its scan's name, and its place there."""
        return self.record.get("name", ""), self.place

    @property
    def number(self) -> int | str | None:
        """Its number in the cine, from 1, or `ED` or `ES`."""
        return self.place + 1 if len(self.record["frames"]) > 1 else self.record["phase"]

    @property
    def unit(self) -> float:
        """A voxel in ml, or with no voxel size 1."""
        return self.record["voxel_ml"] or 1.0

    @property
    def size(self) -> float:
        """What is largest at end-diastole: the LV, or failing that the RV. No correction changes it."""
        frame = self.record.get("automatic_frames", self.record["frames"])[self.place]
        return counted_voxels(frame, "LV" if "LV" in frame["voxels"] else "RV") * self.unit

    def volume(self, structure: str) -> float | None:
        """None for a structure that was not found, and for a single slice."""
        voxels = counted_voxels(self.frame, structure)
        return voxels * self.unit if voxels and self.record["slices"] > 1 else None


def _has_ventricle(moment: Moment) -> bool:
    return any(name in moment.frame["voxels"] for name in VENTRICLES)


@dataclass(frozen=True)
class Beat:
    curve: list[Moment]
    ed: Moment | None
    es: Moment | None
    flags: list[Flag]
    notes: Sequence[str] = ()

    @property
    def timeline(self) -> list[Moment]:
        """The curve, in which a frame that is measured from a file of its own stands for the cine's."""
        keys = [moment.key for moment in self.curve]
        apart = {moment.number: moment for moment in (self.ed, self.es) if moment and moment.key not in keys}
        return [*(apart.pop(moment.number, moment) for moment in self.curve), *apart.values()]

    @property
    def frame_ms(self) -> float | None:
        """From one frame of a cine to the next: as its file has it, or else a beat in equal parts."""
        record = self.curve[0].record
        if len(record["frames"]) == 1:
            return None
        rate = record["facts"].get("heart_rate_bpm")
        return record["facts"].get("frame_ms") or (rate and 60_000 / rate / len(record["frames"]))

    @property
    def structures(self) -> list[str]:
        return list(self.curve[0].frame["voxels"])

    @property
    def beats(self) -> bool:
        """Whether there is a ventricle to tell the phases by. If not, `ed` is just the frame that is measured."""
        return _has_ventricle(self.curve[0])

    @property
    def phases(self) -> dict[When, Moment]:
        """ED and ES, as far as they are there."""
        if self.ed and not self.beats:
            return {When(None, None): self.ed}
        return {When(name, moment.number): moment for name, moment in (("ED", self.ed), ("ES", self.es)) if moment}


def strays(volumes: Sequence[float]) -> np.ndarray:
    """Which frames of a beat are spikes: further from both neighbours than those are from the frames beyond them.

    A heart slows down before it turns, so a true peak or trough is never one.
    """
    if len(volumes) < WHOLE_BEAT:
        return np.zeros(len(volumes), dtype=bool)
    into = np.subtract(volumes, np.roll(volumes, 1))
    out = np.roll(into, -1)
    beyond = np.maximum(np.abs(np.roll(into, 1)), np.abs(np.roll(out, -1)))
    return (into * out < 0) & (np.minimum(abs(into), abs(out)) > STRAY_STEP * beyond + STRAY_SHARE * max(volumes))


def find_beat(records: Sequence[Record], chosen: Mapping[str, Sequence[Any]] | None = None) -> Beat:
    """ED and ES as a person has `chosen` them, by their keys. Else as `Info.cfg` or the files' names give them, or at
    the largest and the smallest LV.
    """
    facts = records[0]["facts"]
    singles = [Moment(record, 0) for record in records if len(record["frames"]) == 1]
    cine = next((record for record in records if len(record["frames"]) > 1), None)
    curve = [Moment(cine, n) for n in range(len(cine["frames"]))] if cine else singles
    if not cine:
        curve.sort(key=lambda moment: str(moment.number).zfill(4))
    stated = [facts.get("ed_frame"), facts.get("es_frame")]
    ed, es = (
        next((moment for moment in (*singles, *curve) if moment.number in {number, name} - {None}), None)
        for name, number in zip(("ED", "ES"), stated, strict=True)
    )
    by_key = {moment.key: moment for moment in (*singles, *curve)} if chosen else {}
    if picked := {phase: by_key[key] for phase, place in (chosen or {}).items() if (key := tuple(place)) in by_key}:
        ed, es, stated = picked.get("ED"), picked.get("ES"), [None, None]
    if not _has_ventricle(curve[0]):
        which = f"frame {ed.number}" if ed else "the first"
        return Beat(
            curve, ed or curve[0], None, [], [f"of {len(curve)} frames, {which} is measured"] * (len(curve) > 1)
        )
    if len(curve) == 1:
        taken = "" if ed or es else ", taken as end-diastole"
        return Beat(curve, None if es else curve[0], es, [], [f"one frame only{taken}: no ejection fraction"])
    found = (("ED", stated[0], ed), ("ES", stated[1], es))
    absent = [{"phase": name, "number": number} for name, number, moment in found if number and not moment]
    flags = [Flag(Kind.FRAME_NOT_HERE, values=values) for values in absent]
    numbers = [moment.number for moment in singles if moment.number]
    if len(records) - len(singles) > 1 or len(set(numbers)) < len(numbers):
        flags.append(Flag(Kind.SAME_FRAME_TWICE))
    seen = [moment for moment in curve if moment.size] or curve  # a mask of a cine may have most frames empty
    seen = [moment for moment, stray in zip(seen, strays([moment.size for moment in seen]), strict=True) if not stray]
    ed = ed or max([moment for moment in seen if moment is not es] or curve, key=lambda moment: moment.size)
    es = es or min([moment for moment in seen if moment is not ed] or curve, key=lambda moment: moment.size)
    return Beat(curve, ed, es, flags)
