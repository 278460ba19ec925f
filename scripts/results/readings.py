"""A lab's own readings, from a table as people type it."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..faults import InputError, raise_faults
from ..measures.table import Measurement

MAX_BYTES = 2**25
_MISSING = {"", "-", "--", "\u2013", "?", ".", "na", "n/a", "n.a.", "#n/a", "nan", "none", "null", "missing", "unknown"}
_SUBJECT = re.compile(
    r"(subject|patient|pat|pt|case|participant|study|scan|exam)?(id|no|nr|number|code|name)?|[ps]id|mrn"
)
_SHORT = {
    "left ventric(le|ular)": "lv",
    "right ventric(le|ular)": "rv",
    "ejection fraction": "ef",
    "end diastolic vol(ume)?": "edv",
    "end systolic vol(ume)?": "esv",
    "stroke vol(ume)?": "sv",
    "cardiac output": "co",
    "cardiac index": "co i",
    "myo(cardi(al|um))? mass|mass": "m",
    "index(ed)?|bsa(?=.*(v|m))": "i",
    "peak ejection rate": "per",
    "peak filling rate": "pfr",
    "(global )?circumferential strain( from contours)?": "gcs",
    "(global )?radial strain( from contours)?": "grs",
    "max(imum|imal)? wall( thickness)?|wall( thickness)? max|thickest wall( at ed)?|mwt": "wall",
    "heart rate": "hr",
    "body surface( area)?": "bsa",
}
# Each unit as it may be typed, after NFKC has made 2 of ²: the unit that uavit has for it, and the factor to that.
_UNITS = {
    **{text: (unit, 1.0) for unit in ("ml", "g", "mm", "ml/s", "l/min") for text in (unit, unit.replace("/", " "))},
    **dict.fromkeys(("%", "percent", "pct"), ("%", 1.0)),
    **dict.fromkeys(("cc", "cm3"), ("ml", 1.0)),
    **dict.fromkeys(("bpm", "/min", "1/min"), ("/min", 1.0)),
    **{"l": ("ml", 1000.0), "mm3": ("ml", 0.001), "kg": ("g", 1000.0), "cm": ("mm", 10.0), "m2": ("m²", 1.0)},
    **{"grams": ("g", 1.0), "ml/min": ("l/min", 0.001), "fraction": ("%", 100.0)},
}
_UNIT_NAMES = "|".join(map(re.escape, sorted(_UNITS, key=len, reverse=True)))
_UNIT = re.compile(rf"(?:^|(?<!ejection)\s)({_UNIT_NAMES})([/ ]m2)?$")
_NUMBER = re.compile(r"([+-]?(?:\d[\d.,]*|[.,]\d+)(?:e[+-]?\d+)?)\s*(.*)")
_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")

Rows = list[tuple[int, list[str]]]  # with their lines' numbers


@dataclass
class Readings:
    values: dict[str, dict[Measurement, float]] = field(default_factory=dict)  # by subject, as it is typed
    unused: list[str] = field(default_factory=list)  # headings


def _split_unit(heading: str) -> tuple[str, tuple[str, float] | None]:
    words = " ".join(re.sub(r"[_\-()\[\],:.^]", " ", heading.lower().replace("^2", "2").replace("%", " %")).split())
    if not (match := _UNIT.search(words)):
        return words, None
    unit, factor = _UNITS[match[1]]
    return words[: match.start()].removesuffix(" in"), (f"{unit}/m²" if match[2] else unit, factor)


def _key(words: str) -> str:
    """The same for every way of naming a measurement. One that names no ventricle is the left's."""
    for pattern, short in _SHORT.items():
        words = re.sub(rf"\b({pattern})\b", short, words)
    name = re.sub(r"[\W_]", "", words).replace("mass", "m")
    side = re.search(r"^[lr]v|[lr]v$", name)
    return ("rv" if side and side[0] == "rv" else "") + (name.replace(side[0], "", 1) if side else name)


def _column(heading: str, measurements: Sequence[Measurement]) -> tuple[Measurement, float | None] | None:
    """What a heading names, and the factor to its unit if it gives one."""
    words, unit = _split_unit(heading)
    keys = {_key(words), _key(words) + "i"} if unit and unit[0].endswith("/m²") else {_key(words)}
    for m in measurements if words else ():
        if heading.strip().lower() == m.column:
            return m, 1.0
        indexed = "i" if m.unit.endswith("/m²") else ""
        own = {_key(_split_unit(m.column)[0]) + indexed, _key(_split_unit(m.label)[0])}
        if keys & own and (unit is None or unit[0] == m.unit):
            return m, unit and unit[1]
    return None


def _is_subjects(heading: str) -> bool:
    return bool((word := re.sub(r"[\W_]", "", heading.lower())) and _SUBJECT.fullmatch(word))


def _with_units(header: list[str], rows: Rows, measurements: Sequence[Measurement]) -> tuple[list[str], Rows]:
    """A row of units under the header is a part of it."""
    pairs = list(zip(header, rows[0][1], strict=False)) if rows else []
    under = [_split_unit(cell) for heading, cell in pairs if cell and _column(heading, measurements)]
    if not under or any(words or not unit for words, unit in under):
        return header, rows
    return [heading if _split_unit(heading)[1] else f"{heading} {cell}".strip() for heading, cell in pairs], rows[1:]


def _table(path: Path, measurements: Sequence[Measurement]) -> tuple[list[str], Rows]:
    """The header is the row that names most measurements."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: oversize: a table may have {MAX_BYTES >> 20} MiB")
        text, best = unicodedata.normalize("NFKC", path.read_text(encoding="utf-8-sig", errors="replace")), []
        if "\0" in text:
            raise InputError(f"{path}: not a UTF-8 table; save it as CSV UTF-8")
        for separator in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            rows = [
                (reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader if "".join(row).strip()
            ]
            for place, (_, row) in enumerate(rows[:50]):
                named = sum(_column(cell, measurements) is not None for cell in row) * (len(row) > 1)
                best.append((named, any(map(_is_subjects, row)), -place, row, rows[place + 1 :]))
    except (OSError, csv.Error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from error
    if not best or not (found := max(best, key=lambda option: option[:3]))[0]:
        raise InputError(f"{path}: no row names a subject's column and a measurement's, as in `subject,LVEF (%)`")
    header = found[3]
    rows = [(line, row + [""] * (len(header) - len(row))) for line, row in found[4] if row != header]
    return _with_units(header, rows, measurements)


def _number(cell: str, measurement: Measurement, factor: float | None, decimal: set[str]) -> float:
    """`decimal` has the marks that other cells of its column show to be decimal."""
    if not (match := _NUMBER.fullmatch(_THOUSANDS.sub("", cell).lower().lstrip("'").replace("\u2212", "-"))):
        raise ValueError("is no number")
    digits, unit = match[1], _split_unit(match[2])
    if unit[0] or (unit[1] and unit[1][0] != measurement.unit):
        raise ValueError(f"is no number in {measurement.unit}")
    if "." in digits and "," in digits:
        digits = digits.replace("." if digits.rfind(",") > digits.rfind(".") else ",", "")
    elif re.fullmatch(r"[+-]?[1-9],\d{3}", digits) and "," not in decimal and measurement.unit in ("ml", "ml/s"):
        raise ValueError("may be a thousand times larger or smaller; write it without the comma")
    try:
        return float(digits.replace(",", ".")) * (unit[1][1] if unit[1] else factor or 1.0)
    except ValueError:
        raise ValueError("is no number") from None


def _numbers(
    path: Path, heading: str, cells: Mapping[int, str], measurement: Measurement, factor: float | None
) -> Iterator[tuple[int, float]]:
    filled, values, faults = {line: cell for line, cell in cells.items() if cell.lower() not in _MISSING}, {}, []
    decimal = {mark for cell in filled.values() for mark in re.findall(r"([.,])(?:\d{1,2}|\d{4,})(?!\d)", cell)}
    for line, cell in filled.items():
        try:
            values[line] = _number(cell, measurement, factor, decimal)
        except ValueError as error:
            faults.append(f"{path}: line {line}: {heading} is {cell!r}, which {error}")
    raise_faults(faults[:10])
    # No heart ejects 1%: a column of such values holds fractions.
    fractions = [line for line, value in values.items() if measurement.column.endswith("ef_percent") and 0 < value <= 1]
    if 0 < len(fractions) < len(values):
        raise InputError(f"{path}: line {fractions[0]}: {heading} is a fraction there, and a percentage elsewhere")
    yield from ((line, value * (100 if fractions else 1)) for line, value in values.items())


def read_readings(path: Path, measurements: Sequence[Measurement], known: Callable[[str], bool]) -> Readings:
    """The subjects' column is the one with most names that are `known`."""
    header, rows = _table(path, measurements)
    columns = {place: found for place, cell in enumerate(header) if (found := _column(cell, measurements))}
    headings = defaultdict(list)
    for place, (measurement, _) in columns.items():
        headings[measurement].append(header[place])
    raise_faults(
        [f"{path}: {' and '.join(own)} both give {m.label}; keep one" for m, own in headings.items() if own[1:]]
    )
    for line, row in rows:
        if any(row[len(header) :]):
            raise InputError(f"{path}: line {line} has more cells than the header; put decimal commas in quotes")
    others = [place for place in range(len(header)) if place not in columns]
    if not others:
        raise InputError(f"{path}: it has no column for the subjects")
    names = max(others, key=lambda n: (sum(known(row[n]) for _, row in rows), _is_subjects(header[n]), -n))
    readings = Readings(unused=[header[place] for place in others if place != names and header[place]])
    by_line: dict[int, dict[Measurement, float]] = defaultdict(dict)
    for place, (measurement, factor) in columns.items():
        for line, value in _numbers(path, header[place], {n: row[place] for n, row in rows}, measurement, factor):
            by_line[line][measurement] = value
    for line, row in (pair for pair in rows if pair[0] in by_line):
        if readings.values.setdefault(name := row[names] or f"line {line}", by_line[line]) != by_line[line]:
            raise InputError(f"{path}: line {line}: {name} has two rows, which differ; keep one")
    return readings
