"""A results folder's tables, with their data dictionary and their methods."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..core.anatomy import HEART
from ..core.faults import Fault
from ..core.files import csv_text
from ..measures.beat import frame_ms
from ..study.log import MAIN
from ..study.subjects import Subject, Subjects, once_a_subject
from .columns import Column, table_columns
from .methods import methods_text

TABLE_FORMAT = 5
_COARSE_COLUMNS = {x.name for table, columns in table_columns(HEART).items() if table != "changes.csv" for x in columns}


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


def _row(subjects: Subjects, name: str) -> Mapping[str, Any]:
    subject = subjects.by_name.get(name)
    return subject.row if subject else {"subject": name} | subjects.unmeasured.get(name, {})


def table_rows(subjects: Subjects, faults: Sequence[Fault] = ()) -> list[dict[str, Any]]:
    """Every row has every column, with None for what is not known."""
    columns = table_columns(subjects.structures or HEART)["measurements.csv"]
    return [_table_row(_row(subjects, name), causes, columns) for name, causes in _causes(subjects, faults).items()]


def volume_rows(subject: Subject) -> Iterator[dict[str, Any]]:
    view = subject.view
    step_ms, phases = frame_ms(view.curve), {moment.key: when.phase for when, moment in view.phases.items()}
    for place, moment in enumerate(view.timeline if view.has_ventricle else ()):
        row = {"frame": moment.number or place + 1, "time_ms": step_ms and place * step_ms}
        volumes = {f"{x.lower()}_ml": moment.volume(x) for x in ("LV", "RV") if moment.record.voxel_ml}
        yield row | volumes | {"phase": phases.get(moment.key), "lv_smooth_ml": subject.smooth_ml.get(moment.key)}


def _rows(subject: Subject, table: str) -> Iterable[Mapping[str, Any]]:
    if table == "volumes.csv":
        return volume_rows(subject)
    return (row._asdict() for row in (subject.segments if table == "segments.csv" else subject.changes))


@once_a_subject
def _lines(subject: Subject, table: str, columns: tuple[Column, ...]) -> str:
    """Its part of a table that has several rows for a subject."""
    return csv_text(_cells({"subject": subject.name, **row}, columns).values() for row in _rows(subject, table))


@once_a_subject
def _line(subject: Subject, read: str, columns: tuple[Column, ...], causes: tuple[str, ...] = ()) -> str:
    return csv_text([_table_row(subject.row | {"read": read}, causes, columns).values()])


def _measurement_lines(subjects: Subjects, faults: Sequence[Fault], columns: tuple[Column, ...]) -> Iterator[str]:
    for name, causes in _causes(subjects, faults).items():
        if name in subjects.by_name:
            yield _line(subjects.by_name[name], subjects.read, columns, causes)
        else:
            yield csv_text([_table_row(_row(subjects, name), causes, columns).values()])


def _read_lines(reads: Mapping[str, Subjects], columns: tuple[Column, ...]) -> Iterator[str]:
    begun = {(x.name, read): x for read, subjects in reads.items() for x in subjects.by_name.values() if x.begun}
    return (_line(subject, read, columns) for (_, read), subject in sorted(begun.items()))


def table_texts(subjects: Subjects, reads: Mapping[str, Subjects], faults: Sequence[Fault]) -> dict[str, str]:
    """By the files' names. `subjects` are those of the main read."""
    texts, described = {}, []
    for table, columns in table_columns(subjects.structures or HEART).items():
        if table == "measurements.csv":
            lines = "".join(_measurement_lines(subjects, faults, columns))
        elif table == "reads.csv":
            lines = "".join(_read_lines(reads, columns))
        else:
            lines = "".join(_lines(subject, table, columns) for subject in subjects.by_name.values())
        texts[table] = csv_text([[column.name for column in columns]]) + lines
        is_used = {"reads.csv": bool(reads.keys() - {MAIN}), "changes.csv": bool(lines)}.get(table, True)
        described += [(table, x.name, x.type, x.unit, x.meaning, x.method) for x in columns if is_used]
    texts["data_dictionary.csv"] = csv_text([("table", "column", "type", "unit", "meaning", "method"), *described])
    unread = len(_causes(subjects, faults)) - len(subjects.by_name)
    return texts | {"methods.md": methods_text(subjects, unread, reads)}
