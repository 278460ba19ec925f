"""The subjects that a folder's records add up to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from ..flags import Flag, priority
from ..measures.cardiac.regional import measure_regions
from ..measures.cardiac.segments import Segment
from ..measures.record import Record
from ..measures.subjects import measure_subject
from ..measures.view import View, find_view
from ..scans.formats.opened import IDENTIFIERS
from .review import Review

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
    last_edit: str | None
    derived: dict[object, Any] = field(default_factory=dict, repr=False)


def once_a_subject(function: Callable[..., T]) -> Callable[..., T]:
    """Keeps the answer with the subject, which never changes: after an edit, the others' cost nothing."""

    @wraps(function)
    def answer(subject: Subject, *arguments: object) -> T:
        if (key := (function, *arguments)) not in subject.derived:
            subject.derived[key] = function(subject, *arguments)
        return subject.derived[key]

    return answer


def _edits(records: Sequence[Record], view: View) -> list[str]:
    words = []
    for record in records:
        where = f" of frame {record.phase}" if record.phase and len(record.frames) == 1 else ""
        words += [edit + where for edit in record.edited]
    automatic = find_view(records)
    moved = (("ED", view.ed, automatic.ed), ("ES", view.es, automatic.es))
    return words + [
        f"{name} set to frame {now.number}" for name, now, was in moved if now and (not was or now.key != was.key)
    ]


def _origin(records: Sequence[Record]) -> dict[str, object]:
    """`model` is the start of the SHA-256 of the weights' file."""
    weights = (record.made.weights for record in records if record.made)
    digests = dict.fromkeys(f"sha256:{own.digest}" for own in weights if own)
    return {key: records[0].facts.get(key) for key in IDENTIFIERS} | {"model": "; ".join(digests) or None}


def make_subject(paths: list[Path], records: list[Record], review: Review) -> Subject:
    row, view, flags = measure_subject(records, review.phases)
    accepted = review.accepted(records) or {}
    row = {"subject": review.subject} | row | {"edited": _edits(records, view), "accepted": accepted.get("date")}
    last_edit = review.history[-1]["words"] if review.history else None
    segments, frames = measure_regions(view).segments, accepted.get("frames", {})
    row |= _origin(records)
    return Subject(paths, records, row, view, flags, segments, frames, review.revision(records), last_edit)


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
