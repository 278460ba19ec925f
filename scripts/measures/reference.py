"""Normal ranges for adults, by sex. A value outside its range is marked, and never flagged: it may well be true."""

import csv
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..core.files import bundle_root

ADULT_YEARS = 18


class Range(NamedTuple):
    """A row of `reference.csv`."""

    measurement: str  # a column of `measurements.csv`
    sex: str  # F or M
    low: float
    high: float


@cache
def shipped_ranges() -> tuple[Range, ...]:
    with Path(bundle_root(), "configs", "reference.csv").open(encoding="utf-8") as file:
        return tuple(Range(x["measurement"], x["sex"], float(x["low"]), float(x["high"])) for x in csv.DictReader(file))


def ranges_for(row: Mapping[str, Any], table: Sequence[Range]) -> list[Range]:
    """Those of the values that a subject's `row` has. One of unknown age is taken for an adult."""
    if (age := row.get("age_years")) is not None and age < ADULT_YEARS:
        return []
    return [normal for normal in table if normal.sex == row.get("sex") and row.get(normal.measurement) is not None]


def outside(row: Mapping[str, Any], ranges: Sequence[Range]) -> list[str]:
    """The columns whose values, as the table rounds them, lie outside their ranges."""
    return [
        normal.measurement for normal in ranges if not normal.low <= round(row[normal.measurement], 2) <= normal.high
    ]
