"""Reasons to check a subject: every kind, their order of priority, and their words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple


class Kind(Enum):
    """From the most urgent to the least. Each value is the flag's words, with a place for each of its fields."""

    # The scan cannot give the numbers.
    NOT_SHORT_AXIS = "it does not look like a short-axis heart"
    TWO_GRIDS = "not one heartbeat: its frames' grids differ in {difference}"
    SHORT_OF_A_BEAT = "only part of a heartbeat: by their times, its frames span {percent:.0f}% of the beat"
    TOO_BRIEF = "only part of a heartbeat: by their times, its frames span {ms:.0f} ms"
    OPEN_CURVE = "only part of a heartbeat: its {count} frames do not end where they began"
    NO_WHOLE_BEAT = "parts of two heartbeats, and no whole one: give its ED and ES in Info.cfg"
    CUT_CURVE = "it may be only part of a heartbeat: the LV is changing at its fastest in the first and the last frame"
    SEVERAL_BEATS = "more than one heartbeat: only one is measured,{at}"
    RATE_OR_PART = (
        "heart rates disagree: {typed:.0f} was typed, and the scan's times give {measured:.0f}, which is used; "
        "at {typed:.0f}, its frames would span {percent:.0f}% of a heartbeat"
    )
    TWO_RATES = "heart rates disagree: {typed:.0f} was typed, and the scan's times give {measured:.0f}, which is used"
    TWO_PEOPLE = "ED and ES may not be of one patient: their images are unlike each other"
    NO_CINE = "it may be no cine: series {series} {cause}"
    FRAME_NOT_HERE = "Info.cfg gives {phase} as frame {number}, which is not here"
    SAME_FRAME_TWICE = "several of its scans show the same frame, and only the first is measured"
    MAYBE_FRAMES = "its slices hardly differ; if they are frames of one slice, save time as the fourth axis"
    SEVERAL_STACKS = "its file seems to hold more than one stack: {cause}"
    SPLIT_FILES = "it is one of {count} files that seem to be {cause}"
    # The scan is incomplete.
    LABEL_IN_DOUBT = "its label is in doubt: {cause}"
    IMAGES_LEFT_OUT = "images are left out, so the measurements may be wrong: {images} of series {series} ({cause})"
    CUT_BY_EDGE = "the image's edge cuts through the {structure} in slice {slices}{at}"
    END_MISSED = "the stack misses the {end}: the LV goes on past slice {slices}{at}"
    REPEATED_SLICE = "repeated slice: slices {first_slice} and {copy} are the same image{within}, so it counts twice"
    SLICE_MISSING = "gap in the stack: slice {slices} of {count} is missing, and its neighbour stands in for it"
    BLANK_SLICE = "{where}: slice {slices} is blank{within}"
    FRAMES_MISSING = "frames are missing: it has {count} of its {stated} phases"
    UNEVEN_FRAMES = "not every slice has the usual {count} frames: {which}; its nearest frames are used"
    UNEVEN_SLICES = "the slices are unevenly spaced, {least_mm:.1f} to {most_mm:.1f} mm apart"
    FAR_APART = "slices far apart: {mm:.3g} mm between each of slices 1 to {count}"
    IN_WORDS = "{words}"  # as an earlier release stored it
    # The mask is wrong.
    MISSING = "missing structure: no {structure} was found{at}"
    LOST = "missing structure: no {structure} was found{within}"
    GAP = "gap in the stack: no {structure} in slice {slices}{at}"
    ISLAND = "stray piece: {structure} far from the rest of it, in slice {slices}{at}"
    HOLLOW = "hollow cavity: the {structure} has a hole in slice {slices}{at}"
    IMPLAUSIBLE = "implausible value: {label} {value:.0f} {unit}{look}"
    MASS_CHANGES = "implausible value: the myocardium's volume differs widely between ED and ES{look}"
    # The mask may be wrong.
    VALVE_STAYS = "the {structure}'s valve does not descend from ED to ES: {label} is {mm:.1f} mm, so check its points"
    VALVE_CUTS_DEEP = "the {structure}'s valve{at} cuts off {percent:.0f}% of it, so check its points"
    SHORT_OF_VALVE = "the {structure} ends {mm:.0f} mm short of its valve{at}, so its volume is too small{draw}"
    BEYOND_VALVE = "{ml:.0f} ml of the {structure} were drawn beyond its valve{at}; to cut them, set the valve again"
    VALVE_VIEWS_DIFFER = "no {label}: the {structure}'s valve is set in other views at ES than at ED"
    ONE_VALVE = "the {structure}'s valve is not set{at}, so ED and ES are not cut alike"
    HIGH_DOUBT = "high uncertainty{look}"
    STROKE_VOLUMES = "stroke volumes far apart: LV {lv:.0f} {unit}, and RV {rv:.0f} {unit}{look}"
    BROKEN_RING = "broken myocardial ring in slice {slices}{at}"
    DOUBTFUL_END = "doubtful end slice: {structure} in slice {slices}{at}, {volume:.0f} {unit} {done}"
    JUMP = "jump in the volume curve: {structure} by {volume:.0f} {unit} from frame {before} to {after}{look}"
    # uavit had to choose.
    CLOSE_CHOICE = "a close choice: this is series {series}, and {others}; --series decides"
    RESCANNED = "slice {slices} was scanned {count} times, in series {series}; take {take} is used"
    SERIES_UNUSED = "series {series} of --series does not fit the others, and is left out"
    STUDIES_JOINED = "its files have {count} study UIDs, and were joined by their folder and planes"
    SHARED_INFO = "its Info.cfg lies beside other subjects' scans too, and may not be its own"
    # The result is unlike the others in its folder.
    UNVERIFIED = "its scan's file is newer than this result, which is too old to say whether the voxels are the same"
    RENAMED = "its scan is now {name}, which has a result too"
    OTHER_WEIGHTS = "made with other weights, or by an earlier uavit, than the latest results here"
    # The change since a patient's first visit may not be the heart's.
    CHANGE_AT_DOUBTFUL_END = (
        "the {structure}'s change since visit {baseline} rests on a doubtful end slice in visit {visit}"
    )
    CHANGE_OF_WEIGHTS = "the change since visit {baseline} is between masks that were not made with the same weights"
    CHANGE_CORRECTED_ONCE = "the change since visit {baseline} rests on visit {visit} alone being corrected"
    CHANGE_WITHOUT_FIRST = "the change is since visit {baseline}, as the first is excluded or has no numbers"
    # Notes: these need no action.
    PART_DROPPED = "a large part of the prediction was dropped in clean-up{at}"
    EXCURSIONS = "{label} is the mean of {listed}"
    OWN_EXTREME = "the RV is {extreme} in {last}: {volume:.0f} {unit} against {reported:.0f} {unit} at {first}{mostly}"


NOTES = {Kind.PART_DROPPED, Kind.EXCURSIONS, Kind.OWN_EXTREME}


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
    frames: tuple[When, ...] = ()  # the page leads to the first
    values: Mapping[str, Any] = field(default_factory=dict)  # the other fields of its words

    def __str__(self) -> str:
        frames = [str(frame) for frame in self.frames if str(frame)] or [""]
        slices = ", ".join(map(str, self.slices))
        numbers = ", ".join(str(frame.number) for frame in self.frames)
        in_slice = f" in slice {slices}" if slices else ""
        at = f" at {' and '.join(frames)}" if frames[0] else ""
        return self.kind.value.format(
            structure=self.structure,
            slices=slices,
            mostly=f", most in slice {slices}" if slices else "",
            draw=f": draw it in slice {slices}" if slices else "",
            at=at,
            look=f", look at {self.structure}{in_slice}{at}" if self.structure and (slices or at) else "",
            within=f" in frame {numbers}" if numbers else "",
            first=frames[0],
            last=frames[-1],
            **self.values,
        )


def priority(flag: Flag) -> int:
    """0 is the most urgent."""
    return list(Kind).index(flag.kind)


def in_frames(indices: Iterable[int]) -> tuple[When, ...]:
    """The frames of a cine, by their indices from 0."""
    return tuple(When(None, int(index) + 1) for index in indices)


def by_priority(flags: Iterable[Flag]) -> list[Flag]:
    """Each once."""
    distinct = {str(flag): flag for flag in flags}
    return sorted(distinct.values(), key=priority)
