"""The subjects that a folder's records add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..measures.beat import Beat, find_beat
from ..measures.subjects import measure_subject
from .review import Review


@dataclass(frozen=True)
class Subject:
    paths: list[Path]  # of its records
    records: list[dict[str, Any]]
    row: dict[str, Any]  # of `measurements.csv`
    beat: Beat
    accepted: dict[str, list[int]]  # the frames of each scan that are labels
    revision: str
    last_edit: str | None


def _edits(records: Sequence[dict[str, Any]], beat: Beat) -> list[str]:
    words = []
    for record in records:
        where = f" of frame {record['phase']}" if record["phase"] and len(record["frames"]) == 1 else ""
        words += [edit + where for edit in record.get("edited", ())]
    automatic = find_beat(records)
    moved = (("ED", beat.ed, automatic.ed), ("ES", beat.es, automatic.es))
    return words + [
        f"{name} set to frame {now.number}" for name, now, was in moved if now and (not was or now.key != was.key)
    ]


def make_subject(paths: list[Path], records: list[dict[str, Any]], review: Review) -> Subject:
    row, beat = measure_subject(records, review.phases)
    accepted = review.accepted(records) or {}
    row = {"subject": review.subject} | row | {"edited": _edits(records, beat), "accepted": accepted.get("date")}
    last_edit = review.history[-1]["words"] if review.history else None
    return Subject(paths, records, row, beat, accepted.get("frames", {}), review.revision(records), last_edit)


class Subjects:
    """The flagged come first, and then the most doubted."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        order = sorted(subjects, key=lambda x: (not x.row["warnings"], -(x.row["doubt"] or 0), x.row["subject"]))
        self.by_name = {subject.row["subject"]: subject for subject in order}
        self.rows = [subject.row for subject in order]
        named = (name for subject in subjects for record in subject.records for name in record["structures"])
        self.structures = list(dict.fromkeys(named))  # all that were measured in any of them
