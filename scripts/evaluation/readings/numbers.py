"""A cell as a reading: its decimal mark, its unit, and whether it can be one at all."""

import math
import re
import shlex
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ...measures.table import HEART_RATE, Measurement
from .headings import Unit, split_unit

_EMPTY = re.compile(
    r"[-\u2013\u2014?.]*|n[./]?[ad]\.?|nan|none|null|missing|unknown|not \w+|#(n/a|div/0!|value!|ref!|num!|name\?)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"([+-]?)(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?\s*(.*)")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_WRITTEN_WITH = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d*)?") for mark, other in (".,", ",.")
}
# What no heart exceeds, by unit. These are far wider than the ranges beyond which a result is flagged.
_HIGHEST = {"ml": 2000, "g": 1000, "mm": 60, "ml/s": 5000, "l/min": 40, "ml/m²": 1000, "g/m²": 500, "l/min/m²": 20}
_RANGES = {
    **dict.fromkeys(("lv_ef_percent", "rv_ef_percent"), (0.0, 98.0)),
    **dict.fromkeys(("lv_gcs_percent", "lv_las_percent"), (-60.0, 8.0)),
    **dict.fromkeys(("mapse_mm", "tapse_mm"), (0.0, 60.0)),
    **{"lv_grs_percent": (-50.0, 400.0), HEART_RATE.column: (0.0, 800.0), "bsa_m2": (0.0, 4.0)},
}


class MissingCode(Exception):
    """A number that stands for no reading."""


class Conventions(NamedTuple):
    marks: Collection[str]  # the decimal marks in use; a cell that could have either needs just one
    missing: Collection[str]  # the user's own codes, in small letters


def is_empty(cell: str) -> bool:
    return bool(_EMPTY.fullmatch(cell))


def _split(cell: str) -> tuple[dict[str, float], str]:
    """The number by each decimal mark that it can be written with, and what follows it."""
    text = _SPACED_THOUSANDS.sub("", cell).lower().lstrip("'").replace("\u2212", "-")
    if not (match := _NUMBER.fullmatch(text)):
        return {}, text
    sign, digits, exponent, rest = match.groups("")
    return {
        mark: float(sign + re.sub(rf"[^\d{mark}]", "", digits).replace(mark, ".") + exponent)
        for mark, pattern in _WRITTEN_WITH.items()
        if pattern.fullmatch(digits)
    }, rest


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Those that some cell can only be read with."""
    return {mark for numbers, _ in map(_split, cells) if len(numbers) == 1 for mark in numbers}


def _is_possible(value: float, measurement: Measurement) -> bool:
    if measurement.column in _RANGES:
        lowest, highest = _RANGES[measurement.column]
        return lowest < value <= highest
    if measurement.column.startswith(("lv_", "rv_")):
        return 0 < value <= _HIGHEST.get(measurement.unit, math.inf)
    return 0 <= value < math.inf and (measurement.unit != "%" or value <= 100)


def reading(cell: str, measurement: Measurement, factor: float, conventions: Conventions) -> float:
    """In the measurement's unit, by `factor` unless the cell has its own. A `ValueError` says why it is none."""
    numbers, rest = _split(cell)
    words, own_unit = split_unit(rest)
    codes = {number for code in conventions.missing for number in _split(code)[0].values()}
    if cell.lower() in conventions.missing or codes & set(numbers.values()):
        raise MissingCode
    if_none = f"if it means none, add --missing {shlex.quote(cell)}"
    if not numbers or words:
        raise ValueError(f"is no number; {if_none}")
    unit = own_unit or Unit(measurement.unit, factor)
    if unit.name != measurement.unit:
        raise ValueError(f"is not in {measurement.unit}")
    values = {mark: number * unit.factor for mark, number in numbers.items()}
    possible = {mark: value for mark, value in values.items() if _is_possible(value, measurement)}
    for number in numbers.values():
        is_usual_code = re.fullmatch(r"-?([789])\1\1+(\.9+)?" if possible else r"-?[789.]+|-1|0", f"{number:.12g}")
        if is_usual_code and len(set(numbers.values())) == 1:
            raise MissingCode
    if not possible:
        raise ValueError(f"cannot be {measurement.label} in {measurement.unit}; {if_none}")
    if len(set(possible.values())) > 1:
        possible = {mark: value for mark, value in possible.items() if mark in conventions.marks}
        if len(possible) != 1:
            raise ValueError("may have a decimal mark or thousands; add --decimal comma or --decimal point")
    return possible.popitem()[1]
