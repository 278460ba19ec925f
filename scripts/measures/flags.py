"""A subject's flags, from its files, its frames and its measurements."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..flags import Flag, Kind, by_priority
from .cardiac.flags import beat_flags, missed_ends, unsure_ends
from .intervals import HIGH_DOUBT
from .record import Calibration, Record
from .table import from_masks
from .view import View


def _of_frames(view: View) -> list[Flag]:
    """What is so at both ED and ES is one flag."""
    found: dict[str, Flag] = {}
    for when, moment in view.phases.items():
        for flag in (*moment.frame.flags, *missed_ends(view, moment)):
            earlier = found.get(str(flag), flag)
            found[str(flag)] = replace(flag, frames=(*earlier.frames, when))
    return list(found.values())


def _implausible(row: Mapping[str, Any], view: View) -> Iterator[Flag]:
    for measurement in from_masks(view.structures):
        value, limits = row.get(measurement.column), measurement.plausible
        if value is not None and limits and not limits[0] <= value <= limits[1]:
            yield Flag(Kind.IMPLAUSIBLE, values={"label": measurement.label, "value": value, "unit": measurement.unit})


def subject_flags(
    row: Mapping[str, Any], view: View, records: Sequence[Record], calibration: Calibration | None
) -> list[Flag]:
    """The most urgent first, and the notes last."""
    flags = [flag for record in records for flag in record.flags]
    if (row["doubt"] or 0) > (calibration["high_doubt"] if calibration else HIGH_DOUBT):
        flags.append(Flag(Kind.HIGH_DOUBT))
    if view.beat:
        flags += beat_flags(view.beat)
    return by_priority([*flags, *view.flags, *_of_frames(view), *_implausible(row, view), *unsure_ends(view)])
