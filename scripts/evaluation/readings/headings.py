"""Which measurement a heading names, alone and with the words that stand around it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ...measures.table import Measurement

_SHORT = {
    "left ventric(le|ular)": "lv",
    "right ventric(le|ular)": "rv",
    "ejection fraction": "ef",
    "([lr]v)?(end ?diastolic|ed) vol(ume)?": r"\2 edv",
    "([lr]v)?(end ?systolic|es) vol(ume)?": r"\2 esv",
    "stroke vol(ume)?": "sv",
    "cardiac output": "co",
    "cardiac index": "co index",
    "myo(cardi(al|um))? mass": "mass",
    "(end ?diastolic|ed) mass|mass (at )?ed": "mass",
    r"mass\W+vol(ume)?": "ratio",
    "lvm": "lv mass",
    "lvmi": "lv mass index",
    "peak ejection rate": "per",
    "peak filling rate": "pfr",
    "(global )?circumferential strain( from contours)?": "gcs",
    "(global )?radial strain( from contours)?": "grs",
    "long axis (shortening|strain)": "las",
    "max(imum|imal)? wall( thickness)?|wall( thickness)? max|thickest wall( at ed)?|mwt": "wall max",
    "heart rate": "hr",
    "body surface( area)?": "bsa",
    "vol(ume)?": "",
}
_INDEX = re.compile(r"\bindex(ed)?\b( (to|by|for) bsa)?|(?<=.)\bbsa\b|(?:(?<=edv|ass)|(?<=sv)) ?i\b")


class Unit(NamedTuple):
    name: str  # the one that uavit has for this quantity
    factor: float = 1.0  # to that one


# As they may be typed, after NFKC has made 2 of ².
_UNITS = {
    **{text: Unit(unit) for unit in ("ml", "g", "mm", "ml/s", "l/min") for text in (unit, unit.replace("/", " "))},
    **dict.fromkeys(("%", "percent", "pct"), Unit("%")),
    **dict.fromkeys(("cc", "cm3"), Unit("ml")),
    **dict.fromkeys(("bpm", "/min", "1/min"), Unit("/min")),
    **{"l": Unit("ml", 1000), "mm3": Unit("ml", 0.001), "kg": Unit("g", 1000), "cm": Unit("mm", 10), "m2": Unit("m²")},
    **{"grams": Unit("g"), "ml/min": Unit("l/min", 0.001), "fraction": Unit("%", 100)},
}
_UNIT_NAMES = "|".join(map(re.escape, sorted(_UNITS, key=len, reverse=True)))
_UNIT = re.compile(rf"(?:^|(?<!ejection)\s)({_UNIT_NAMES})([/ ]m2)?$")

_CHAMBERS = {
    "other": r"[lr]a|((left|right) )?atri(um|a|al)|aort(a|ic)|pulmonary artery",
    "lv": r"lv|left( ventric(le|ular))?",
    "rv": r"rv|right( ventric(le|ular))?",
}
_CHAMBER = re.compile("|".join(rf"\b(?P<{name}>{words})\b" for name, words in _CHAMBERS.items()))
# These never choose a chamber. They only stop a heading from being taken as the left ventricle's.
_NOT_THE_LV = re.compile(
    r"(?<![^\W_])([LR]AA?|RVOT|VD|(?i:rv|r(ight)?[\W_]+(ventric|heart|side)\w*|(left|right)[\W_]+atri\w*|atri(um|o)|"
    r"recht\w*|vorh[oö]f\w*|droite?|oreillette|derech[oa]|aur[ií]cula|destr[oa]|direit[oa]|прав\w*))(?![^\W_])|右|心房"
)
_PER_SURFACE = re.compile(
    r"(\b(per|to|by|for) |/ ?)(bsa|body surface|m2)|bsa (index|normali|correct|adjust)|^index(ed)?( values| volumes)?$"
)
_PER_ANYTHING = re.compile(r"\b(index[eéia]\w*|indiz\w+|normali[sz]\w+|kof)\b|^bsa$|/m\ufffd")
_VENTRICLE = re.compile(r"\w+ (ventr|kammer)\w*|ventr\w+ \w+")
# Over a column, these say nothing of which chamber it is.
_NEUTRAL = re.compile(
    r"sheet\d*|heart|volum\w*|function\w*|results?|measure\w*|values?|readings?|reader|manual|reference|absolute|global|cardiac|"
    r"c?mri?|cine|systolic|mass|data|and|to|by|per|not?|non|index(ed)?|indices|normali[sz]ed|bsa|body|surface|area|"
    r"ml|g|m2|\d+"
)


class Ambiguous(Exception):
    """Why a column may be more than one thing."""


class Heading(NamedTuple):
    key: str  # the same for every way of naming a quantity
    side: str | None  # lv or rv
    indexed: bool
    unit: Unit | None


def words_of(text: str) -> str:
    return " ".join(re.sub(r"[_\-()\[\],:.^*]", " ", text.lower().replace("^2", "2").replace("%", " %")).split())


def split_unit(text: str) -> tuple[str, Unit | None]:
    words = words_of(text)
    if not (match := _UNIT.search(words)):
        return words, None
    unit = _UNITS[match[1]]
    return words[: match.start()].removesuffix(" in"), unit._replace(name=f"{unit.name}/m²") if match[2] else unit


@lru_cache(maxsize=4096)
def parse(text: str) -> Heading:
    words, unit = split_unit(text)
    for pattern, short in _SHORT.items():
        words = re.sub(rf"\b({pattern})\b", short, words)
    words, indexed = _INDEX.subn("", words)
    letters = re.sub(r"[\W_]", "", words)
    side = re.search(r"^[lr]v|[lr]v$", letters)
    key = letters.replace(side[0], "", 1) if side else letters
    return Heading(key, side and side[0], bool(indexed or (unit and unit.name.endswith("/m²"))), unit)


def _side(measurement: Measurement) -> str | None:
    return measurement.column[:2] if measurement.column.startswith(("lv_", "rv_")) else None


def _fitting(heading: Heading, measurements: Sequence[Measurement]) -> list[Measurement]:
    """One that names no ventricle is the left's."""
    return [
        m
        for m in measurements
        if heading.key
        and heading.key in (parse(m.column).key, parse(m.label).key)
        and heading.indexed == m.unit.endswith("/m²")
        and _side(m) in (None, heading.side or "lv")
        and (heading.unit is None or heading.unit.name == m.unit)
    ]


def named(text: str, measurements: Sequence[Measurement]) -> list[Measurement]:
    """What a heading may name by itself."""
    if not any(map(str.isalpha, text)):
        return []
    heading = parse(text)
    if heading.key == "mass" and not heading.side and heading.unit and heading.unit.factor > 1:
        return []  # a mass in kilograms is the body's
    return [m for m in measurements if m.column == text.lower()] or _fitting(heading, measurements)


def _chambers(text: str) -> set[str]:
    return {str(match.lastgroup) for match in _CHAMBER.finditer(words_of(text))}


def is_other_chamber(cell: str) -> bool:
    """Whether it says no more than that."""
    return bool(_NOT_THE_LV.fullmatch(cell) or (_NOT_THE_LV.search(cell) and _VENTRICLE.fullmatch(words_of(cell))))


def is_index(cell: str) -> bool:
    return bool(_PER_SURFACE.search(words_of(cell)) or _PER_ANYTHING.fullmatch(words_of(cell)))


def _is_understood(text: str) -> bool:
    return all(map(_NEUTRAL.fullmatch, re.findall(r"[^\W_]+", _CHAMBER.sub("", words_of(text)))))


def _side_from(labels: Sequence[str], titles: Sequence[str]) -> str:
    """A text gives the chamber only if it says nothing else: a "study of RV pacing" may measure the LV."""
    doubtful = [text for text in labels if not _is_understood(text) and _chambers(text) != {"lv"}]
    for text in (*labels, *titles):
        found = _chambers(text)
        if len(found) == 1 and _is_understood(text) and not (doubtful and text in titles):
            return found.pop()
        if _NOT_THE_LV.search(text):
            doubtful.append(text)
            break
    if doubtful:
        raise Ambiguous(f"names no ventricle, and {doubtful[0]!r} may say which chamber it is")
    return "lv"


def _is_indexed(heading: Heading, labels: Sequence[str], titles: Sequence[str]) -> bool:
    """A heading's own unit counts for more than a title."""
    for text in labels if heading.unit else (*labels, *titles):
        words = re.sub(r"\b(not|non) (indexed|normali[sz]ed).*", "", words_of(text))
        if _PER_SURFACE.search(words) and not heading.unit and "absolute" not in words:
            return True
        if _PER_SURFACE.search(words) or _PER_ANYTHING.search(words):
            raise Ambiguous(f"may be indexed to the body surface or not, as it stands with {text!r}")
    return False


def meaning(
    text: str, labels: Sequence[str], titles: Sequence[str], measurements: Sequence[Measurement]
) -> Measurement | None:
    """The measurement that a heading names in its context, or None if uavit has no such measurement.

    Args:
        labels: texts that are about this column or this row, the nearest first. Each must be understood.
        titles: other texts, of which only a chamber or an index counts.
    """
    heading, found = parse(text), named(text, measurements)
    if len(found) > 1:
        raise Ambiguous(f"may be {' or '.join(m.column for m in found)}")
    if not found or not _side(found[0]):
        return next(iter(found), None)
    heading = heading._replace(side=heading.side or _side_from(labels, titles))
    if any(m.column == f"{found[0].column}_m2" for m in measurements):
        heading = heading._replace(indexed=_is_indexed(heading, labels, titles))
    return next(iter(_fitting(heading, measurements)), None)
