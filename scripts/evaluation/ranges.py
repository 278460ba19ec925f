"""A lab's own table of normal ranges, as a spreadsheet saves it.

A row has a measurement, and either a sex and its limits, or the limits of both sexes under their own headings.
"""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..core.anatomy import HEART
from ..core.faults import InputError
from ..core.files import as_path
from ..measures.reference import Range
from ..measures.table import Measurement, every_measurement
from .readings.headings import Ambiguous, meaning, parse, words_of
from .readings.sheets import Row, Sheet, read_sheets
from .readings.tables import HEADER_WITHIN

_SEXES = {"M": r"m|m[ae]n|males?", "F": r"f|w|wom[ae]n|females?", "FM": r"both|all|any"}
_ENDS = {"low": r"low(er)?|min(imum)?|from|lln?", "high": r"high(er)?|upper|max(imum)?|to|uln?"}
_KINDS = {
    "name": r"measure(ment)?s?|parameter|variable|column|name",
    "sex": r"sex|gender",
    "unit": r"units?",
    "range": r"range",
}
_NUMBER = r"(-?\d+(?:[.,]\d+)?) ?%?"


class _Column(NamedTuple):
    kind: str | None  # a key of `_ENDS` or of `_KINDS`
    sex: str | None


def _key(words: dict[str, str], text: str) -> str | None:
    return next((key for key, pattern in words.items() if re.search(rf"\b({pattern})\b", words_of(text))), None)


def _columns(header: Row) -> list[_Column]:
    """A heading that is only a sex stands over whole ranges."""
    sexes = [_key(_SEXES, cell) for cell in header.cells]
    kinds = [_key(_ENDS | _KINDS, cell) for cell in header.cells]
    return [_Column(kind or (sex and "range"), sex) for kind, sex in zip(kinds, sexes, strict=True)]


def _is_header(row: Row) -> bool:
    kinds = {column.kind for column in _columns(row)}
    return sum(map(bool, row.cells)) > 1 and ("range" in kinds or {"low", "high"} <= kinds)


def _limits(row: Row, columns: list[_Column], sex: str) -> list[float]:
    limits = {}
    for place, (kind, own_sex) in enumerate(columns):
        if kind in ("low", "high", "range") and sex in (own_sex or sex) and (cell := row.at(place)):
            pattern = rf"{_NUMBER} ?(?:to|[-\u2013\u2014]) ?{_NUMBER}" if kind == "range" else _NUMBER
            if not (match := re.fullmatch(pattern, cell.lower().lstrip("'").replace("\u2212", "-"))):
                raise InputError(f"{cell!r} is no {'range, as 51 to 77 is' if kind == 'range' else 'number'}")
            for end, number in zip(_ENDS if kind == "range" else [kind], match.groups(), strict=True):
                if end in limits:
                    raise InputError(f"it has two {end} limits for one sex; name the sexes in their headings")
                limits[end] = float(number.replace(",", "."))
    if limits and not limits.get("low", float("inf")) < limits.get("high", -float("inf")):
        raise InputError("a range takes a low limit, and a high one above that")
    return [limits[end] for end in _ENDS if limits]


def _measurement(name: str, section: str) -> Measurement:
    try:
        found = meaning(name, [], [section], every_measurement(HEART))
    except Ambiguous as doubt:
        raise InputError(f"{name!r} {doubt}") from doubt
    if not found:
        raise InputError(f"{name!r} is no measurement of uavit's; name it by its column, such as lv_ef_percent")
    return found


def _ranges(row: Row, columns: list[_Column], section: str) -> Iterator[Range]:
    cells = {column.kind: row.at(place) for place, column in enumerate(columns)}
    if any(row.cells[len(columns) :]):
        raise InputError("it has more cells than the header; put decimal commas in quotes")
    if not (sexes := _key(_SEXES, cells.get("sex") or "both")):
        raise InputError(f"the sex {cells['sex']!r} is neither M nor F")
    name = f"{cells.get('name') or next(filter(None, row.cells))} {cells.get('unit', '')}".strip()
    measurement, unit = _measurement(name, section), parse(name).unit
    for sex in sexes:
        if limits := [limit * (unit.factor if unit else 1) for limit in _limits(row, columns, sex)]:
            if measurement.unit == "%" and max(map(abs, limits)) <= 1:
                raise InputError(f"{measurement.label} is in percent: write 51, and not 0.51")
            yield Range(measurement.column, sex, *limits)


def _table(sheet: Sheet, header: Row) -> list[Range]:
    found: dict[tuple[str, str], Range] = {}
    columns, section = _columns(header), ""
    for row in (row for row in sheet.rows if row.cells != header.cells):
        if sum(map(bool, row.cells)) == 1:  # a section's title, or a footnote
            section = "".join(row.cells)
            continue
        try:
            for normal in _ranges(row, columns, section):
                if found.setdefault((normal.measurement, normal.sex), normal) != normal:
                    raise InputError(
                        f"{normal.measurement} has a second range for {normal.sex}; keep one for all adults"
                    )
        except InputError as error:
            raise InputError(f"line {row.line}: {error}") from error
    return list(found.values())


def read_ranges(path: str | Path | None) -> list[Range] | None:
    if path is None:
        return None
    try:
        for sheet in read_sheets(as_path(path)):
            header = next(filter(_is_header, islice(sheet.rows, HEADER_WITHIN)), None)
            if header and (ranges := _table(sheet, header)):
                return ranges
        raise InputError("it has no ranges under a header such as measurement,sex,low,high")
    except InputError as error:
        raise InputError(str(error), path) from error
