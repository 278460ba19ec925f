"""A subject's flags, from its files, its frames and its measurements."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..flags import Flag, Kind, by_priority
from .beat import Beat, Record
from .cardiac.flags import beat_flags, missed_ends
from .intervals import HIGH_DOUBT, Fit
from .table import from_masks


def _of_frames(beat: Beat) -> list[Flag]:
    """What is so at both ED and ES is one flag."""
    found: dict[str, Flag] = {}
    for when, moment in beat.phases.items():
        for flag in (*map(Flag.from_stored, moment.frame["flags"]), *missed_ends(moment)):
            earlier = found.get(str(flag), flag)
            found[str(flag)] = replace(flag, frames=(*earlier.frames, when))
    return list(found.values())


def _implausible(row: Mapping[str, Any], beat: Beat) -> Iterator[Flag]:
    for measurement in from_masks(beat.structures):
        value, limits = row.get(measurement.column), measurement.plausible
        if value is not None and limits and not limits[0] <= value <= limits[1]:
            yield Flag(Kind.IMPLAUSIBLE, values={"label": measurement.label, "value": value, "unit": measurement.unit})


def subject_flags(row: Mapping[str, Any], beat: Beat, records: Sequence[Record], fit: Fit | None) -> list[Flag]:
    """The most urgent first, and the notes last."""
    flags = [Flag.from_stored(flag) for record in records for flag in record["flags"]]
    if (row["doubt"] or 0) > (fit["high_doubt"] if fit else HIGH_DOUBT):
        flags.append(Flag(Kind.HIGH_DOUBT))
    return by_priority([*flags, *beat.flags, *_of_frames(beat), *_implausible(row, beat), *beat_flags(beat)])
