"""What a report says in words."""

from typing import Any

from ...measures.intervals import calibration_in_words
from ...measures.site import COVERAGE
from ...study.subjects import Subject
from ..anonymous import anonymous_record

NOTICE = "For research only; not a medical device. Strain is from contours, not from feature tracking."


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
        "Intervals": [f"meant to hold {COVERAGE:.0%}"] if has_intervals else [],
    }
    cells = {"Calibration": "calibration", "Reader": "reader", "Accepted": "accepted", "Weights": "model"}
    lists |= {kind: [row.get(column)] for kind, column in (cells | {"Precision": "precision"}).items()}
    return [NOTICE, *(f"{kind}: {text}" for kind, texts in lists.items() for text in texts if text)]
