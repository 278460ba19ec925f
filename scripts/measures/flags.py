"""Reasons to check a subject, in words that say where to look."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .beat import Beat, Record
from .cardiac.flags import beat_flags, missed_ends
from .cardiac.shapes import NOT_A_HEART
from .intervals import HIGH_DOUBT, Fit
from .table import from_masks


def _of_frames(beat: Beat, fit: Fit | None) -> list[str]:
    by_flag = defaultdict(list)
    for phase, moment in beat.phases.items():
        for flag in (*moment.frame["flags"], *missed_ends(moment, fit)):
            by_flag[flag].append(phase)
    first = [NOT_A_HEART] if by_flag.pop(NOT_A_HEART, None) else []
    return first + [f"{flag} at {' and '.join(phases)}".removesuffix(" at ") for flag, phases in by_flag.items()]


def _implausible(row: Mapping[str, Any], beat: Beat) -> Iterator[str]:
    for measurement in from_masks(beat.structures):
        value = row.get(measurement.column)
        if value is not None and (limits := measurement.plausible) and not limits[0] <= value <= limits[1]:
            yield f"implausible value: {measurement.label} {value:.0f} {measurement.unit}"


def subject_flags(row: Mapping[str, Any], beat: Beat, records: Sequence[Record], fit: Fit | None) -> list[str]:
    flags = [
        *_of_frames(beat, fit),
        *["high uncertainty"] * ((row["doubt"] or 0) > (fit["high_doubt"] if fit else HIGH_DOUBT)),
        *_implausible(row, beat),
        *beat_flags(beat),
        *beat.flags,
        *(flag for record in records for flag in record["flags"]),
    ]
    return list(dict.fromkeys(flags))
