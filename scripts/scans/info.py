"""ACDC's `Info.cfg`: `key: value` lines beside a patient's scans."""

import logging
import re
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, cast

from ..core.anatomy import split_names
from ..core.faults import InputError
from . import archives
from .formats.opened import Facts

log = logging.getLogger("uavit")

_NAMES = [*map("".join, product(("Info", "info", "INFO"), (".cfg", ".CFG", ".Cfg"), ("", ".txt", ".TXT")))]
MOST_BYTES = 2**20
_LINE = re.compile(r'^\s*"?([a-z][^:=\t\n"]*?)"?[^\S\n]*[:=\t][^\S\n]*([^#\n]*)', re.IGNORECASE | re.MULTILINE)
_FILLERS = {"frame", "phase", "number", "no", "patient", "patients", "s", "body", "in", "at", "scan", "birth"}
_UNIT_WORDS = {"cm", "m", "mm", "kg", "g", "bpm", "min", "lb", "lbs", "inch", "inches", "ft"}
_YEARS_PER = {"y(r|ear)?s?|yo": 1, "m(o|onth)?s?": 1 / 12, "w(k|eek)?s?": 7 / 365.25, "d(ay)?s?": 1 / 365.25}
_SEXES = {"F": "f|w|female|woman|girl", "M": "m|male|man|boy", "O": "o|x|other|diverse|intersex"}

_KEYS = {
    "ed": "ed_frame",
    "es": "es_frame",
    "enddiastole": "ed_frame",
    "enddiastolic": "ed_frame",
    "endsystole": "es_frame",
    "endsystolic": "es_frame",
    "nb": "",  # ACDC's NbFrame says what the cine does
    "height": "height_cm",
    "weight": "weight_kg",
    "heartrate": "typed_heart_rate_bpm",
    "hr": "typed_heart_rate_bpm",
    "sex": "sex",
    "gender": "sex",
    "age": "age_years",
    "group": "group",
    "labelledslices": "labelled_slices",
    "unlabelled": "unlabelled",
    "notlabelled": "unlabelled",
}
_UNITS = {
    "ed_frame": {"": 1},
    "es_frame": {"": 1},
    "height_cm": {"": 1, "cm": 1, "m": 100},
    "weight_kg": {"": 1, "kg": 1},
    "typed_heart_rate_bpm": {"": 1, "bpm": 1, "/min": 1},
}
_RANGES = {
    "height_cm": (30, 260),
    "weight_kg": (0.5, 400),
    "heart_rate_bpm": (20, 260),
    "typed_heart_rate_bpm": (20, 260),
    "age_years": (0, 120),
}
_UNKNOWN = {"", "na", "n/a", "nan", "none", "null", "u", "unknown", "-", "?"}


def plausible(facts: dict[str, Any]) -> Facts:
    """Those of a scanner's `facts` that can be true: it stores 0 or 1 for what nobody typed in."""
    return cast(Facts, {key: v for key, v in facts.items() if v and _RANGES[key][0] <= v <= _RANGES[key][1]})


def sex_of(text: str) -> str | None:
    return next((sex for sex, words in _SEXES.items() if re.fullmatch(words, text.strip(". ").lower())), None)


def years_of(text: str) -> float | None:
    """Of an age such as `54`, `54 years old`, `6 months`, or DICOM's `054Y`. Anonymisers write `>89`."""
    text = re.sub(r"(>=?|\u2265|over)\s*(89|90)", "90", text.lower())
    match = re.fullmatch(r"\+?(\d+(?:[.,]\d*)?)[ +-]*([a-z./]*)(?:[ -]old)?", text.strip().lower())
    unit = re.sub(r"[./]", "", match[2] or "y") if match else ""
    years = next((years for words, years in _YEARS_PER.items() if re.fullmatch(words, unit)), None)
    return round(float(match[1].replace(",", ".")) * years, 3) if match and years else None


def find_info(folder: Path) -> Path | None:
    """By trying its spellings: listing a folder for each of its scans would take their number squared."""
    return next(filter(archives.is_file, (folder / name for name in _NAMES)), None)


def _key(name: str) -> tuple[str | None, str]:
    """The fact that a line's name stands for, and any unit in it, as in `Height (cm)` or `weight_kg`."""
    words = re.findall(r"[a-z]+", re.sub("m/f|f/m", "", name.lower()).replace("labeled", "labelled"))
    unit = words.pop() if len(words) > 1 and (words[-1] in _UNIT_WORDS or years_of(f"1{words[-1]}")) else ""
    key = "".join(word for word in words if word not in _FILLERS)
    return _KEYS.get(re.sub(r"^patient|frame$", "", key)), "bpm" if unit == "min" else unit


@lru_cache(maxsize=256)
def _warn_once(path: Path, name: str) -> None:
    log.warning("Warning: %s: %r is not used. The settings are those of docs/scans.md.", path, name)


def _slices(text: str) -> list[int]:
    items = re.sub(r"\s*(-|\u2013|to)\s*", "-", text.lower()).replace(",", " ").replace(";", " ").split()
    spans = [re.fullmatch(r"([1-9]\d{0,2})(?:-([1-9]\d{0,2}))?", item) for item in items]
    ends = [sorted((int(span[1]), int(span[2] or span[1]))) for span in spans if span]
    if not ends or len(ends) < len(items):
        raise ValueError("numbers of slices, counted from 1, as in 2, 4-6")
    return sorted({number for first, last in ends for number in range(first, last + 1)})


def _value(key: str, text: str) -> object:
    if key == "labelled_slices":
        return _slices(text)
    if key == "unlabelled":
        return split_names(text)
    if key == "group":
        return text.upper().rstrip(".")
    if key == "sex":
        if not (sex := sex_of(text)):
            raise ValueError("F, M or O, or such a word as female")
        return sex
    if key == "age_years":
        if not plausible({key: (years := years_of(text))}):
            raise ValueError("a number of years up to 120, or one of months, weeks or days, as in `6 months`")
        return years
    match = re.fullmatch(r"\+?(\d+(?:[.,]\d*)?)\s*([a-z/]*)", text.lower())
    if not match or match[2] not in _UNITS[key]:
        raise ValueError(" or ".join(["a number", *(f"one in {unit}" for unit in _UNITS[key] if unit)]))
    number = float(match[1].replace(",", ".")) * _UNITS[key][match[2]]
    if key not in _RANGES:
        if number < 1 or not number.is_integer():
            raise ValueError("the number of a frame, counted from 1")
        return int(number)
    number *= 100 if key == "height_cm" and number < 3 else 1  # nobody is 3 cm tall: it is in metres
    if not plausible({key: number}):
        raise ValueError("between {} and {} {}".format(*_RANGES[key], key.rsplit("_", 1)[1]))
    return number


def read_info(folder: Path) -> Facts:
    """The facts in the folder's `Info.cfg`; none if it has no such file."""
    if (path := find_info(folder)) is None:
        return Facts()
    facts: dict[str, Any] = {}
    content = archives.read_limited(path, MOST_BYTES)
    text = "\n".join(content.decode("utf-8-sig", errors="replace").splitlines())
    lines = _LINE.findall(text)
    if text.strip() and not lines:
        raise InputError("has no line like `ED: 1`; save it as plain UTF-8 text", path)
    for name, written in lines:
        (key, unit), written = _key(name), written.strip().strip("\"';")
        if key is None:
            _warn_once(path, name)
        if not key or written.lower() in _UNKNOWN or (key in _RANGES and re.fullmatch(r"0([.,]0*)?", written)):
            continue
        try:
            value = _value(key, written + unit if written[-1].isdigit() else written)
        except ValueError as error:
            raise InputError(f"{name} is {written!r}, but must be {error}", path) from error
        if facts.setdefault(key, value) != value:
            raise InputError(f"gives {name} twice, as {facts[key]} and {value}", path)
    if "ed_frame" in facts and facts["ed_frame"] == facts.get("es_frame"):
        raise InputError(f"ED and ES are both frame {facts['ed_frame']}", path)
    return cast(Facts, facts)
