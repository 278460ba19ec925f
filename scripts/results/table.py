"""`measurements.csv`."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..anatomy import HEART
from ..measures.table import from_facts, from_masks, has_heart
from .subjects import Subjects

TABLE_FORMAT = 3


def columns(structures: Sequence[str]) -> list[str]:
    measured = [measurement.column for measurement in from_masks(structures)]
    return [
        *("subject", *measured, "flags", "doubt"),
        *(("ed_frame", "es_frame") if has_heart(structures) else ()),
        *(measurement.column for measurement in from_facts(structures)),
        *(f"{column}_{end}" for column in measured for end in ("low", "high")),
        *("format_version", "notes", "edited", "accepted"),
    ]


_CARDIAC_COLUMNS = columns(HEART)


def _rounded(column: str, value: Any) -> Any:
    """Another structure may be a thousandth of a ventricle's size."""
    if not isinstance(value, float):
        return value
    return round(value, 3 if column == "doubt" else 2 if column in _CARDIAC_COLUMNS else 4)


def table_rows(subjects: Subjects, faults: Sequence[Mapping[str, Any]] = ()) -> list[dict[str, Any]]:
    """Every row has every column, with None for what is not known. A subject that could not be read has a row too."""
    rows = {row["subject"]: row | {"flags": list(row["flags"])} for row in subjects.rows}
    for fault in (fault for fault in faults if fault["subject"]):
        row = rows.setdefault(fault["subject"], {"subject": fault["subject"], "flags": []})
        row["flags"].append(f"not read: {fault['cause']}")
    for row in rows.values():
        row |= {key: "; ".join(row.get(key, ())) for key in ("flags", "notes", "edited")} | {
            "format_version": TABLE_FORMAT
        }
    names = columns(subjects.structures or HEART)
    return [{name: _rounded(name, row.get(name)) for name in names} for row in rows.values()]
