"""What a report says in words."""

from collections.abc import Iterator
from typing import Any

from ...measures.intervals import calibration_in_words
from ...measures.site import COVERAGE
from ...study.subjects import Subject
from ..anonymous import anonymous_record

NOTICE = "For research only; not a medical device. Strain is from contours, not from feature tracking."


def _partial_slices(subject: Subject) -> Iterator[str]:
    """A Segmentation has whole voxels, so the report says why a volume is not quite the segment's."""
    for when, moment in subject.view.phases.items():
        for name, shares in moment.frame.shares.items():
            parts = [f"{share:.0%} of slice {number}" for number, share in enumerate(shares, 1) if round(share, 2) < 1]
            if parts:
                yield f"{name} at {when}, {' and '.join(parts)}"


def _without_identifiers(subject: Subject) -> dict[str, Any]:
    """The cells of the row that may hold a name, a date or a series' description."""
    record = subject.records[0]
    bare = anonymous_record(record, "", "")
    words = dict(zip(map(str, record.flags), map(str, bare.flags), strict=True))
    return {
        "flags": [words.get(text, text) for text in subject.row["flags"]],
        "calibration": calibration_in_words(bare.calibration),
        "accepted": subject.row["accepted"] and "yes",
        "reader": None,
    }


def comments(subject: Subject, anonymous: bool) -> list[str]:
    row = subject.row | (_without_identifiers(subject) if anonymous else {})
    has_intervals = any(column.endswith("_low") for column in row)
    lists: dict[str, Any] = {
        "To check": row["flags"],
        "Note": row["notes"],
        "Edited": row["edited"],
        "Counted in part": _partial_slices(subject),
        "Intervals": [f"meant to hold {COVERAGE:.0%}"] if has_intervals else [],
    }
    cells = {"Calibration": "calibration", "Reader": "reader", "Accepted": "accepted", "Weights": "model"}
    lists |= {kind: [row.get(column)] for kind, column in (cells | {"Precision": "precision"}).items()}
    return [NOTICE, *(f"{kind}: {text}" for kind, texts in lists.items() for text in texts if text)]
