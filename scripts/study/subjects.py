"""The subjects that a folder's results and logs add up to."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar

from ..core.faults import Fault
from ..core.files import short_digest
from ..core.flags import Flag, priority
from ..measures.beat import Key
from ..measures.cardiac.regional import measure_regions
from ..measures.cardiac.segments import Segment
from ..measures.record import Record
from ..measures.reference import Range, outside, ranges_for, shipped_ranges
from ..measures.subjects import measure_subject, measure_view
from ..measures.view import View, find_view
from ..scans.formats.opened import IDENTIFIERS
from .log import MAIN, Log, Read
from .replay import Changes
from .result import Result

T = TypeVar("T")

OF_THE_PERSON = ("sex", "age_years", "height_cm", "weight_kg", "group")  # among the facts


@dataclass(frozen=True, eq=False)
class Subject:
    """In one read."""

    results: list[Result]
    records: list[Record]  # theirs, with the read's edits
    read: Read
    corrected_frames: set[Key]  # whose masks the read has changed
    begun: bool  # the read has a step, even if that was undone
    revision: str  # changes with every step of the read, whoever makes it, and with the source
    row: dict[str, Any]  # of `measurements.csv`
    view: View
    flags: list[Flag]
    segments: list[Segment]
    smooth_ml: dict[Key, float]  # the LV's smooth curve
    ranges: list[Range]  # the normal ranges that apply to its values
    changes: Sequence[Any] = ()  # the rows of `changes.csv` that compare it with its patient's first visit
    derived: dict[object, Any] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.row["subject"]

    @property
    def excluded(self) -> str | None:
        """Why it is left out of agreement, calibration and labels."""
        return self.row["excluded"]

    @property
    def accepted_frames(self) -> dict[str, list[int]]:
        """By scan, those that are labels."""
        keys = sorted(moment.key for moment in self.view.phases.values()) if self.row["accepted"] else []
        return {name: [place for scan, place in keys if scan == name] for name, _ in keys}

    def result_of(self, record: Record) -> Result:
        return next(result for result in self.results if result.name == record.name)


def once_a_subject(function: Callable[..., T]) -> Callable[..., T]:
    """Keeps the answer with the subject, which never changes: after an edit, the others' cost nothing."""

    @wraps(function)
    def answer(subject: Subject, *arguments: object) -> T:
        if (key := (function, *arguments)) not in subject.derived:
            subject.derived[key] = function(subject, *arguments)
        return subject.derived[key]

    return answer


def automatic_records(subject: Subject) -> list[Record] | None:
    """As uavit made them. None if a person made a mask, or corrected it before the automatic one was kept."""
    if all(result.made and not result.corrected_before for result in subject.results):
        return [result.record for result in subject.results]
    return None


@once_a_subject
def _starting_row(subject: Subject) -> dict[str, Any]:
    return measure_subject([result.record for result in subject.results]).row


def automatic_row(subject: Subject) -> dict[str, Any] | None:
    """Its measurements before any correction, at the ED and ES that uavit chose."""
    return {"subject": subject.name} | _starting_row(subject) if automatic_records(subject) else None


def is_corrected(subject: Subject, column: str) -> bool:
    """Whether an edit has changed this value."""
    if any(result.corrected_before for result in subject.results):
        return True
    return bool(subject.row["edited"]) and subject.row.get(column) != _starting_row(subject).get(column)


def _edits(result: Result, changes: Changes) -> Iterator[str]:
    record = result.record
    is_cine = len(record.frames) > 1
    words = [*(["corrected mask"] if result.corrected_before else []), *changes.words]
    words += [f"{x.structure} valve" + (f" of frame {x.place + 1}" if is_cine else "") for x in changes.valves]
    return (edit + (f" of frame {record.phase}" if record.phase and not is_cine else "") for edit in words)


def _moved_phases(view: View, automatic: View) -> Iterator[str]:
    for phase, now, was in (("ED", view.ed, automatic.ed), ("ES", view.es, automatic.es)):
        if now and (not was or now.key != was.key):
            yield f"{phase} set to frame {now.number}"


def _origin(results: Sequence[Result]) -> dict[str, object]:
    """`model` is the start of the SHA-256 of the weights' file."""
    made = [result.made for result in results if result.made]
    digests = dict.fromkeys(f"sha256:{run.weights.digest}" for run in made if run.weights)
    precisions = dict.fromkeys(run.precision for run in made if run.precision)
    weights = {"model": "; ".join(digests) or None, "precision": "; ".join(precisions) or None}
    return {key: results[0].record.facts.get(key) for key in (*IDENTIFIERS, *OF_THE_PERSON)} | weights


def revision_of(results: Sequence[Result], log: Log, read: str) -> str:
    sources = [(x.name, x.source.digest, x.made, x.fingerprint, x.record.voxel_ml, x.record.facts) for x in results]
    return short_digest(read, sources, [(step.kind, step.time, step.words) for step in log.of(read)])


def make_subject(
    results: list[Result],
    log: Log,
    changes: Mapping[str, Changes],
    read: str = MAIN,
    table: Sequence[Range] | None = None,
) -> Subject:
    """`changes` are the read's, by scan. A read that was not begun has none. `table` has a lab's normal ranges."""
    replayed, names = log.replay(read), [result.name for result in results]
    by_scan = [changes.get(name, Changes()) for name in names]
    records = [change.of(result.record) for result, change in zip(results, by_scan, strict=True)]
    view = find_view(records, replayed.decisions.phases_of(names))
    regional = measure_regions(view)
    row, _, flags = measure_view(records, view, regional)
    edited = [words for result, change in zip(results, by_scan, strict=True) for words in _edits(result, change)]
    if replayed.decisions.phases:
        edited += _moved_phases(view, find_view(records))
    acceptance = replayed.accepted(names)
    row = {"subject": log.subject} | row | _origin(results)
    row |= {"edited": edited, "accepted": acceptance and acceptance["date"]}
    row |= {"reader": "; ".join(replayed.readers) or None, "excluded": replayed.decisions.excluded}
    corrected = {(name, place) for name, change in zip(names, by_scan, strict=True) for place in change.corrected}
    revision = revision_of(results, log, read)
    may_be_a_child = results[0].anonymous and row["age_years"] is None  # its age was withheld
    ranges = [] if may_be_a_child else ranges_for(row, table or shipped_ranges())
    row["outside_reference"] = outside(row, ranges)
    measured = (row, view, flags, regional.segments, regional.smooth_ml, ranges)
    return Subject(results, records, replayed, corrected, read in log.reads, revision, *measured)


def _urgency(subject: Subject) -> tuple[float, float, str]:
    return min(map(priority, subject.flags), default=math.inf), -(subject.row["doubt"] or 0), subject.name


class Subjects:
    """A folder's, in one read: in the order of their most urgent flags, and then the most doubted first."""

    def __init__(self, subjects: Sequence[Subject], left_out: Sequence[Fault] = (), read: str = MAIN) -> None:
        order = sorted(subjects, key=_urgency)
        self.read = read
        self.left_out = list(left_out)  # why some have results and no numbers
        self.unmeasured: dict[str, dict[str, Any]] = {}  # what is known of those all the same, by column
        self.by_name = {subject.name: subject for subject in order}
        self.rows = [subject.row for subject in order]
        named = (name for subject in subjects for record in subject.records for name in record.anatomy.learnt)
        self.structures = list(dict.fromkeys(named))  # all that were measured in any of them
