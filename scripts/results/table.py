"""The tables: `measurements.csv`, `segments.csv` and `volumes.csv`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..anatomy import HEART
from ..faults import Fault
from ..files import csv_text, write_text
from ..measures.beat import frame_ms
from ..measures.cardiac.segments import Segment
from ..measures.table import from_contours, from_facts, from_masks, has_heart
from ..scans.formats.opened import IDENTIFIERS
from .subjects import Subject, Subjects, once_a_subject

TABLE_FORMAT = 4
TABLES = ("measurements.csv", "segments.csv", "volumes.csv")
SEGMENT_COLUMNS = ("subject", *Segment._fields)
VOLUME_COLUMNS = ("subject", "frame", "time_ms", "lv_ml", "rv_ml")


def columns(structures: Sequence[str]) -> list[str]:
    """New ones come last, for programs that go by their places."""
    measured = [measurement.column for measurement in from_masks(structures)]
    return [
        *("subject", *measured, "flags", "doubt"),
        *(("ed_frame", "es_frame") if has_heart(structures) else ()),
        *(measurement.column for measurement in from_facts(structures)),
        *(f"{column}_{end}" for column in measured for end in ("low", "high")),
        *("format_version", "notes", "edited", "accepted"),
        *(measurement.column for measurement in from_contours(structures)),
        *(*IDENTIFIERS, "model"),
    ]


_COARSE_COLUMNS = {*columns(HEART), *SEGMENT_COLUMNS, *VOLUME_COLUMNS}


def _rounded(column: str, value: Any) -> Any:
    """Another structure may be a thousandth of a ventricle's size."""
    if not isinstance(value, float):
        return value
    return round(value, 3 if column == "doubt" else 2 if column in _COARSE_COLUMNS else 4)


def _cells(row: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: _rounded(name, row.get(name)) for name in names}


def _table_row(row: Mapping[str, Any], causes: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    lists = {key: row.get(key, ()) for key in ("notes", "edited")}
    lists["flags"] = [*row.get("flags", ()), *(f"not read: {cause}" for cause in causes)]
    return _cells({**row, **{key: "; ".join(own) for key, own in lists.items()}, "format_version": TABLE_FORMAT}, names)


def _causes(subjects: Subjects, faults: Sequence[Fault]) -> dict[str, tuple[str, ...]]:
    """For every subject. One that could not be read has a row too."""
    causes: dict[str, tuple[str, ...]] = dict.fromkeys(subjects.by_name, ())
    for fault in faults:
        if fault.subject:
            causes[fault.subject] = (*causes.get(fault.subject, ()), str(fault))
    return causes


def table_rows(subjects: Subjects, faults: Sequence[Fault] = ()) -> list[dict[str, Any]]:
    """Every row has every column, with None for what is not known."""
    names, rows = columns(subjects.structures or HEART), {row["subject"]: row for row in subjects.rows}
    return [_table_row(rows.get(x, {"subject": x}), causes, names) for x, causes in _causes(subjects, faults).items()]


def _volume_rows(subject: Subject) -> Iterator[dict[str, Any]]:
    step_ms = frame_ms(subject.view.curve)
    for place, moment in enumerate(subject.view.timeline):
        row = {"frame": moment.number or place + 1, "time_ms": step_ms and place * step_ms}
        yield row | {f"{x.lower()}_ml": moment.volume(x) for x in ("LV", "RV") if moment.record.voxel_ml}


@once_a_subject
def _lines(subject: Subject, causes: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    """Its part of each of the three tables."""
    own = {"subject": subject.row["subject"]}
    return [
        csv_text([_table_row(subject.row, causes, names).values()]),
        csv_text(_cells(own | segment._asdict(), SEGMENT_COLUMNS).values() for segment in subject.segments),
        csv_text(
            _cells(own | row, VOLUME_COLUMNS).values() for row in _volume_rows(subject) if subject.view.has_ventricle
        ),
    ]


def write_tables(folder: Path, subjects: Subjects, faults: Sequence[Fault]) -> None:
    structures = subjects.structures or HEART
    names = tuple(columns(structures))
    parts = [[csv_text([header]) for header in (names, SEGMENT_COLUMNS, VOLUME_COLUMNS)]]
    for name, causes in _causes(subjects, faults).items():
        if name in subjects.by_name:
            parts.append(_lines(subjects.by_name[name], causes, names))
        else:
            parts.append([csv_text([_table_row({"subject": name}, causes, names).values()]), "", ""])
    for place, table in enumerate(TABLES if has_heart(structures) else TABLES[:1]):
        write_text(folder / table, "".join(lines[place] for lines in parts))
