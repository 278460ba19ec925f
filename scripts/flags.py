"""Reasons to check a subject: every kind, their order of priority, and their words."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple


class Kind(Enum):
    """From the most urgent to the least. Each value is the flag's words, with a place for each of its fields."""

    # The scan cannot give the numbers.
    NOT_SHORT_AXIS = "it does not look like a short-axis heart"
    OF_THE_FILES = "{words}"
    FRAME_NOT_HERE = "Info.cfg gives {phase} as frame {number}, which is not here"
    SAME_FRAME_TWICE = "several of its scans show the same frame, and only the first is measured"
    END_MISSED = "the stack misses the {end}: the LV goes on past slice {slices}{at}"
    # The mask is wrong.
    MISSING = "missing structure: no {structure} was found{at}"
    GAP = "gap in the stack: no {structure} in slice {slices}{at}"
    IMPLAUSIBLE = "implausible value: {label} {value:.0f} {unit}"
    MASS_CHANGES = "implausible value: the myocardium's volume differs widely between ED and ES"
    # The mask may be wrong.
    HIGH_DOUBT = "high uncertainty"
    STROKE_VOLUMES = "stroke volumes far apart from {first} to {last}: LV {lv:.0f} {unit}, and RV {rv:.0f} {unit}"
    BROKEN_RING = "broken myocardial ring in slice {slices}{at}"
    DOUBTFUL_END = "doubtful end slice: {structure} in slice {slices}{at}, {volume:.0f} {unit} {done}"
    JUMP = "jump in the volume curve: {structure} by {volume:.0f} {unit} from {first} to {last}{mostly}"
    # Notes: these need no action.
    PART_DROPPED = "a large part of the prediction was dropped in clean-up{at}"
    OWN_EXTREME = "the RV is {extreme} in {last}: {volume:.0f} {unit} against {reported:.0f} {unit} at {first}{mostly}"


NOTES = {Kind.PART_DROPPED, Kind.OWN_EXTREME}


class When(NamedTuple):
    """One of a subject's frames, as a flag names it."""

    phase: str | None  # ED or ES
    number: int | str | None  # from 1

    def __str__(self) -> str:
        frame = f"frame {self.number}" if isinstance(self.number, int) else ""
        return f"{self.phase} ({frame})" if self.phase and frame else self.phase or frame


@dataclass(frozen=True)
class Flag:
    kind: Kind
    structure: str = ""
    slices: tuple[int, ...] = ()  # from 1, in the file's order
    frames: tuple[When, ...] = ()
    values: Mapping[str, Any] = field(default_factory=dict)  # the other fields of its words

    def __str__(self) -> str:
        frames = [str(frame) for frame in self.frames if str(frame)] or [""]
        slices = ", ".join(map(str, self.slices))
        return self.kind.value.format(
            structure=self.structure,
            slices=slices,
            mostly=f", most in slice {slices}" if slices else "",
            at=f" at {' and '.join(frames)}" if frames[0] else "",
            first=frames[0],
            last=frames[-1],
            **self.values,
        )

    def stored(self) -> dict[str, Any]:
        """As a record holds it. Its frame is the one that it is stored with."""
        return {"kind": self.kind.name, "structure": self.structure, "slices": list(self.slices), **self.values}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any] | str) -> "Flag":
        if isinstance(stored, str):
            return _from_sentence(stored)
        values = dict(stored)
        return cls(Kind[values.pop("kind")], values.pop("structure"), tuple(values.pop("slices")), values=values)


def _from_sentence(words: str) -> Flag:
    """Records before format 4 hold the words of their flags."""
    slices = re.search(r"\bslice (\d+(?:, \d+)*)", words)
    numbers = tuple(map(int, slices[1].split(", "))) if slices else ()
    structure = re.search(r": no (.+) (?:was found|in slice)", words)
    for kind in (Kind.NOT_SHORT_AXIS, Kind.MISSING, Kind.GAP, Kind.BROKEN_RING, Kind.PART_DROPPED):
        flag = Flag(kind, structure[1] if structure else "", numbers)
        if str(flag) == words:
            return flag
    frame = re.search(r"\bframe (\d+)", words)
    return Flag(Kind.OF_THE_FILES, "", numbers, (When(None, int(frame[1])),) if frame else (), {"words": words})


def priority(flag: Flag) -> int:
    """0 is the most urgent."""
    return list(Kind).index(flag.kind)


def by_priority(flags: Iterable[Flag]) -> list[Flag]:
    """Each once."""
    distinct = {str(flag): flag for flag in flags}
    return sorted(distinct.values(), key=priority)
