"""The tables, `measurements.csv`, `segments.csv` and `volumes.csv`, with their data dictionary and their methods."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.anatomy import HEART
from ..core.faults import Fault
from ..core.files import csv_text, write_csv, write_text
from ..measures.beat import frame_ms
from ..study.subjects import Subject, Subjects, once_a_subject
from .columns import Column, table_columns
from .methods import methods_text

TABLE_FORMAT = 4
DICTIONARY, METHODS = "data_dictionary.csv", "methods.md"
TABLES = (*table_columns(HEART), DICTIONARY, METHODS)
_COARSE_COLUMNS = {column.name for columns in table_columns(HEART).values() for column in columns}


def _cell(column: Column, value: Any) -> Any:
    if column.type == "integer":
        return None if isinstance(value, str) else value  # a frame that is named ED or ES has no number
    if isinstance(value, list | tuple):
        return "; ".join(value)
    if not isinstance(value, float):
        return value
    # Another structure may be a thousandth of a ventricle's size.
    return round(value, 3 if column.name == "doubt" else 2 if column.name in _COARSE_COLUMNS else 4)


def _cells(row: Mapping[str, Any], columns: Sequence[Column]) -> dict[str, Any]:
    return {column.name: _cell(column, row.get(column.name)) for column in columns}


def _table_row(row: Mapping[str, Any], causes: Sequence[str], columns: Sequence[Column]) -> dict[str, Any]:
    flags = [*row.get("flags", ()), *(f"not read: {cause}" for cause in causes)]
    return _cells({"notes": "", "edited": "", **row, "flags": flags, "format_version": TABLE_FORMAT}, columns)


def _causes(subjects: Subjects, faults: Sequence[Fault]) -> dict[str, tuple[str, ...]]:
    """For every subject. One that could not be read has a row too."""
    causes: dict[str, tuple[str, ...]] = dict.fromkeys(subjects.by_name, ())
    for fault in faults:
        if fault.subject:
            causes[fault.subject] = (*causes.get(fault.subject, ()), str(fault))
    return causes


def table_rows(subjects: Subjects, faults: Sequence[Fault] = ()) -> list[dict[str, Any]]:
    """Every row has every column, with None for what is not known."""
    columns = table_columns(subjects.structures or HEART)["measurements.csv"]
    rows = {row["subject"]: row for row in subjects.rows}
    return [_table_row(rows.get(x, {"subject": x}), causes, columns) for x, causes in _causes(subjects, faults).items()]


def _volume_rows(subject: Subject) -> Iterator[dict[str, Any]]:
    view = subject.view
    step_ms, phases = frame_ms(view.curve), {moment.key: when.phase for when, moment in view.phases.items()}
    for place, moment in enumerate(view.timeline if view.has_ventricle else ()):
        row = {"frame": moment.number or place + 1, "time_ms": step_ms and place * step_ms}
        volumes = {f"{x.lower()}_ml": moment.volume(x) for x in ("LV", "RV") if moment.record.voxel_ml}
        yield row | volumes | {"phase": phases.get(moment.key)}


@once_a_subject
def _lines(subject: Subject, table: str, columns: tuple[Column, ...], causes: tuple[str, ...]) -> str:
    """Its part of one table."""
    if table == "measurements.csv":
        return csv_text([_table_row(subject.row, causes, columns).values()])
    rows = _volume_rows(subject) if table == "volumes.csv" else (segment._asdict() for segment in subject.segments)
    return csv_text(_cells({"subject": subject.row["subject"], **row}, columns).values() for row in rows)


def write_tables(folder: Path, subjects: Subjects, faults: Sequence[Fault]) -> None:
    tables, by_subject = table_columns(subjects.structures or HEART), _causes(subjects, faults)
    for table, columns in tables.items():
        lines = [csv_text([[column.name for column in columns]])]
        for name, causes in by_subject.items():
            if name in subjects.by_name:
                lines.append(_lines(subjects.by_name[name], table, columns, causes))
            elif table == "measurements.csv":
                lines.append(csv_text([_table_row({"subject": name}, causes, columns).values()]))
        write_text(folder / table, "".join(lines))
    entries = [{"table": table, "column": x.name} | x._asdict() for table, columns in tables.items() for x in columns]
    write_csv(folder / DICTIONARY, ("table", "column", "type", "unit", "meaning", "method"), entries)
    write_text(folder / METHODS, methods_text(subjects, unread=len(by_subject) - len(subjects.by_name)))
