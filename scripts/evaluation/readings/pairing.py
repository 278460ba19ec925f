"""From a file to readings, each of one subject and one measurement."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from ...core.faults import InputError, raise_faults
from ...measures.table import Measurement
from .columns import Columns
from .headings import named, split_unit
from .identity import ROLES, Identities, Unpaired
from .numbers import Conventions, MissingCode, decimal_marks, is_empty, reading
from .sheets import Row, read_sheets, tidy
from .tables import Table, find_table, refuse_shifted_rows

MOST_FAULTS = 10
# Readings that are so many times uavit's values are in another unit: cm for mm, or mm³ for ml.
SMALLEST_RATIO, LARGEST_RATIO = 1 / 8, 100


class Options(NamedTuple):
    """What settles a table that is ambiguous, as it is typed on the command line."""

    columns: str | None = None
    where: str | None = None
    decimal: str | None = None
    missing: str | None = None
    sheet: str | None = None


class Reading(NamedTuple):
    value: float
    line: int
    place: int
    heading: str


@dataclass
class Readings:
    columns: list[tuple[str, str]]  # each heading, with what it was taken as
    values: dict[tuple[str, Measurement], Reading] = field(default_factory=dict)
    typed: dict[str, str] = field(default_factory=dict)  # for each subject, what its rows say of whose they are
    left_out: list[str] = field(default_factory=list)  # rows and cells, each with its cause


def _assignments(option: str, text: str | None) -> dict[str, str]:
    parts = [part.rpartition("=") for part in (text or "").split(";") if part.strip()]
    if not all(heading.strip() for heading, _, _ in parts):
        raise InputError(f'--{option} is {text!r}; write it as "HEADING=VALUE;HEADING=VALUE"')
    return {tidy(heading).lower(): tidy(value).lower() for heading, _, value in parts}


def _conventions(table: Table, places: Sequence[int], options: Options) -> dict[int, Conventions]:
    """A column's decimal mark is the one that its own cells show, or else the table's."""
    if options.decimal not in (marks := {None: None, "comma": ",", "point": ".", ",": ",", ".": "."}):
        raise InputError(f"--decimal is {options.decimal!r}; use comma or point")
    missing = {tidy(code).lower() for code in (options.missing or "").split(",")}
    shown = {place: decimal_marks(table.column(place)) for place in places}
    anywhere = set[str]().union(*shown.values())
    # In a workbook or between commas, a point is not the mark of thousands.
    has_commas = any("," in cell for place in places for cell in table.column(place))
    usual = "." if table.sheet.separator in ("", ",") and not has_commas else ""
    return {n: Conventions(marks[options.decimal] or shown[n] or anywhere or usual, missing) for n in places}


def _as_percentages(readings: Readings) -> None:
    """No heart ejects 1%: a column of such values holds fractions."""
    measured = defaultdict(list)
    for key, own in readings.values.items():
        if key[1].column.endswith("_ef_percent"):
            measured[own.place].append((key, own))
    for cells in measured.values():
        fractions = [own for _, own in cells if own.value < 1]
        if 0 < len(fractions) < len(cells):
            first = fractions[0]
            raise InputError(f"line {first.line}: {first.heading} is a fraction there, and a percentage elsewhere")
        if fractions:
            readings.values |= {key: own._replace(value=100 * own.value) for key, own in cells}


def _refuse_other_units(readings: Readings, columns: Columns, subjects: Sequence[Mapping[str, Any]]) -> None:
    """uavit may fail on a subject, but that explains neither a whole column nor an implausible reading."""
    rows, ratios = {row["subject"]: row for row in subjects}, defaultdict(list)
    for (subject, measurement), own in readings.values.items():
        ours = rows[subject].get(measurement.column)
        if ours and own.value and own.place not in columns.given:
            ratios[own.place, measurement].append((abs(own.value / ours), own, ours))
    for (place, measurement), found in ratios.items():
        whole_column = not SMALLEST_RATIO < median(ratio for ratio, _, _ in found) < LARGEST_RATIO
        for ratio, own, ours in found:
            too_small = measurement.plausible and own.value < measurement.plausible[0]
            if not SMALLEST_RATIO < ratio < LARGEST_RATIO and (whole_column or too_small):
                raise InputError(
                    f"line {own.line}: {own.heading} comes to {own.value:g} {measurement.unit}, and uavit has "
                    f"{ours:.4g}; check its unit and its decimal commas, or if it is right add "
                    f'--columns "{columns.table.name(place)}={measurement.column}"'
                )


def _add_row(
    readings: Readings, row: Row, subject: str, typed: str, columns: Columns, conventions: Mapping[int, Conventions]
) -> None:
    for place, measurement in columns.of_row(row).items():
        cell, heading = row.at(place), columns.table.header.at(place)
        if is_empty(cell):
            continue
        unit = split_unit(heading)[1]
        factor = unit.factor if unit and unit.name == measurement.unit else 1.0
        try:
            value = reading(cell, measurement, factor, conventions[place])
        except MissingCode:
            readings.left_out.append(f"line {row.line}: {heading} is {cell}, a code for a missing value")
            continue
        except ValueError as error:
            raise InputError(f"line {row.line}: {heading} is {cell!r}, which {error}") from None
        first = readings.values.setdefault((subject, measurement), Reading(value, row.line, place, heading))
        if first.value != value or readings.typed.setdefault(subject, typed) != typed:
            raise InputError(
                f"line {row.line}: {subject} has two rows, which differ; "
                'keep one, or choose rows with --where "HEADING=VALUE"'
            )


def _read(
    path: Path, measurements: Sequence[Measurement], subjects: Sequence[Mapping[str, Any]], options: Options
) -> Readings:
    given, measured = _assignments("columns", options.columns), [m.column.lower() for m in measurements]
    known = (*ROLES, "chamber", "ignore", *measured)
    if unknown := [role for role in given.values() if role not in known]:
        raise InputError(f"--columns names {unknown[0]!r}; use {', '.join(known)}")

    def is_measurement(heading: str) -> bool:
        is_given = given.get(heading.lower()) in measured and not re.fullmatch(r"\d+", heading)
        return is_given or bool(named(heading, measurements))

    table = find_table(read_sheets(path), options.sheet, is_measurement)
    refuse_shifted_rows(table, is_measurement)
    roles = {table.place(name): role for name, role in given.items()}
    columns = Columns(table, measurements, roles)
    identities = Identities(table, subjects, roles, columns.free)
    taken, conventions = columns.roles() | identities.roles(), _conventions(table, columns.measured, options)
    wanted = {table.place(name): value for name, value in _assignments("where", options.where).items()}
    chosen = [x for x in table.rows if all(x.at(n).lower() == own for n, own in wanted.items())]
    shown = (place for place in table.places if table.header.at(place) or place in taken)
    readings = Readings([(table.header.at(n) or f"column {n + 1}", taken.get(n, "not used")) for n in shown])
    faults = []
    for row in (row for row in chosen if not all(is_empty(row.at(place)) for place in columns.measured)):
        try:
            _add_row(readings, row, identities.subject(row), identities.typed(row), columns, conventions)
        except Unpaired as cause:
            readings.left_out.append(f"line {row.line}, {identities.typed(row)!r}: {cause}")
        except InputError as error:
            faults.append(str(error))
    raise_faults(list(dict.fromkeys(faults))[:MOST_FAULTS])
    _as_percentages(readings)
    _refuse_other_units(readings, columns, subjects)
    return readings


def read_readings(
    path: Path, measurements: Sequence[Measurement], subjects: Sequence[Mapping[str, Any]], options: Options
) -> Readings:
    """`subjects` are rows of `measurements.csv`."""
    try:
        return _read(path, measurements, subjects, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
