"""The subjects that a folder's records add up to."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from ..core.flags import Flag, priority
from ..measures.cardiac.regional import measure_regions
from ..measures.cardiac.segments import Segment
from ..measures.record import Record
from ..measures.subjects import measure_subject, measure_view
from ..measures.view import View, find_view
from ..scans.formats.opened import IDENTIFIERS
from .masks import in_words, is_cut
from .review import Review, Step

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Subject:
    paths: list[Path]  # of its records
    records: list[Record]
    row: dict[str, Any]  # of `measurements.csv`
    view: View
    flags: list[Flag]
    segments: list[Segment]
    accepted: dict[str, list[int]]  # the frames of each scan that are labels
    revision: str
    undo: Step | None  # the next of each
    redo: Step | None
    derived: dict[object, Any] = field(default_factory=dict, repr=False)

    @property
    def excluded(self) -> str | None:
        """Why it is left out of agreement, calibration and labels."""
        return self.row["excluded"]


def once_a_subject(function: Callable[..., T]) -> Callable[..., T]:
    """Keeps the answer with the subject, which never changes: after an edit, the others' cost nothing."""

    @wraps(function)
    def answer(subject: Subject, *arguments: object) -> T:
        if (key := (function, *arguments)) not in subject.derived:
            subject.derived[key] = function(subject, *arguments)
        return subject.derived[key]

    return answer


def automatic_records(records: Sequence[Record]) -> list[Record] | None:
    """As uavit made them. None if a person made a mask, or corrected it before the automatic values were kept."""
    if not all(record.predicted and (record.automatic_frames or not record.edited) for record in records):
        return None
    plain: dict[str, Any] = dict.fromkeys(("edited", "automatic_frames", "whole", "valves", "planes"), ())
    return [replace(record, frames=record.unedited_frames, **plain) for record in records]


@once_a_subject
def automatic_row(subject: Subject) -> dict[str, Any] | None:
    """Its measurements before any correction, at the ED and ES that uavit chose."""
    records = automatic_records(subject.records)
    return {"subject": subject.row["subject"]} | measure_subject(records).row if records else None


def _counted_whole(record: Record) -> list[str]:
    """A slice that was redrawn counts whole anyway, and is named among the changes to the mask."""
    places = defaultdict(list)
    for place, name, index in record.whole:
        now, first = (frames[place].slice_voxels[name][index] for frames in (record.frames, record.unedited_frames))
        if now == first and not is_cut(record, place, name):
            places[name].append((place, index))
    return [words for name in places for words in in_words(f"{name} counted whole", places[name], len(record.frames))]


def _edits(records: Sequence[Record], view: View, automatic: View) -> list[str]:
    words = []
    for record in records:
        where = f" of frame {record.phase}" if record.phase and len(record.frames) == 1 else ""
        cine = len(record.frames) > 1
        valves = [f"{x.structure} valve" + (f" of frame {x.place + 1}" if cine else "") for x in record.valves]
        words += [edit + where for edit in (*record.edited, *_counted_whole(record), *valves)]
    moved = (("ED", view.ed, automatic.ed), ("ES", view.es, automatic.es))
    return words + [
        f"{name} set to frame {now.number}" for name, now, was in moved if now and (not was or now.key != was.key)
    ]


def _origin(records: Sequence[Record]) -> dict[str, object]:
    """`model` is the start of the SHA-256 of the weights' file."""
    weights = (record.made.weights for record in records if record.made)
    digests = dict.fromkeys(f"sha256:{own.digest}" for own in weights if own)
    precisions = dict.fromkeys(record.made.precision for record in records if record.made and record.made.precision)
    made = {"model": "; ".join(digests) or None, "precision": "; ".join(precisions) or None}
    return {key: records[0].facts.get(key) for key in IDENTIFIERS} | made


def make_subject(paths: list[Path], records: list[Record], review: Review) -> Subject:
    decisions, accepted = review.decisions, review.accepted(records)
    view = find_view(records, decisions.phases)
    regional = measure_regions(view)
    row, _, flags = measure_view(records, view, regional)
    automatic = find_view(records) if decisions.phases else view
    row = {"subject": review.subject} | row | _origin(records)
    row |= {"edited": _edits(records, view, automatic), "accepted": accepted and accepted["date"]}
    row |= {"reader": "; ".join(decisions.readers) or None, "excluded": decisions.excluded}
    frames = accepted["frames"] if accepted else {}
    undo, redo = (steps[-1] if steps else None for steps in (review.history, review.redoable(records)))
    return Subject(paths, records, row, view, flags, regional.segments, frames, review.revision(records), undo, redo)


def _urgency(subject: Subject) -> tuple[float, float, str]:
    return min(map(priority, subject.flags), default=math.inf), -(subject.row["doubt"] or 0), subject.row["subject"]


class Subjects:
    """In the order of their most urgent flags, and then the most doubted first."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        order = sorted(subjects, key=_urgency)
        self.by_name = {subject.row["subject"]: subject for subject in order}
        self.rows = [subject.row for subject in order]
        named = (name for subject in subjects for record in subject.records for name in record.anatomy.learnt)
        self.structures = list(dict.fromkeys(named))  # all that were measured in any of them
