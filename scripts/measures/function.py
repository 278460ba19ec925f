"""Cardiac function: a subject's volumes, ejection fractions and mass, with intervals and flags."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .frames import Frame
from .quality import NOT_A_HEART

# A scan's record: `frames`, `voxel_ml`, `slices`, `phase` (what its name says), `facts` and `flags`.
Record = Mapping[str, Any]

MYOCARDIUM_G_PER_ML = 1.05
# Both were set on ACDC's validation patients with the shipped weights; docs/measurements.md has the result.
INTERVAL_WIDTH = 1.5  # half an interval, in sums of p (1 - p)
HIGH_DOUBT = 0.2
PLAUSIBLE = {
    "lv_edv_ml": (40, 600),
    "rv_edv_ml": (40, 600),
    "lv_ef_percent": (5, 90),
    "rv_ef_percent": (5, 85),
    "lv_mass_g": (25, 400),
}
MASS_CHANGE = 0.4  # muscle does not shrink or grow within a beat


class Moment(NamedTuple):
    """One frame of one of a subject's scans."""

    record: Record
    place: int

    @property
    def frame(self) -> Frame:
        return self.record["frames"][self.place]

    @property
    def number(self) -> int | str | None:
        """Its number in the cine, from 1, or `ED` or `ES`."""
        return self.place + 1 if len(self.record["frames"]) > 1 else self.record["phase"]

    @property
    def size(self) -> float:
        """What is largest at end-diastole: the LV, or failing that the RV."""
        return self.frame["voxels"].get("LV", self.frame["voxels"].get("RV", 0)) * (self.record["voxel_ml"] or 1)

    def amount(self, structure: str) -> tuple[float, float | None] | None:
        """A structure's volume and half its interval: in ml, or with no voxel size in voxels."""
        if not self.frame["voxels"].get(structure) or self.record["slices"] == 1:
            return None
        unit, unsure = self.record["voxel_ml"] or 1.0, self.frame["unsure_voxels"]
        return self.frame["voxels"][structure] * unit, INTERVAL_WIDTH * unsure[structure] * unit if unsure else None


@dataclass(frozen=True)
class Beat:
    curve: list[Moment]
    ed: Moment | None
    es: Moment | None
    flags: list[str]


def find_beat(records: Sequence[Record]) -> Beat:
    """ED and ES as `Info.cfg` or the files' names give them, or else at the largest and the smallest LV."""
    facts = records[0]["facts"]
    singles = [Moment(record, 0) for record in records if len(record["frames"]) == 1]
    cine = next((record for record in records if len(record["frames"]) > 1), None)
    curve = [Moment(cine, n) for n in range(len(cine["frames"]))] if cine else singles
    if not cine:
        curve.sort(key=lambda moment: str(moment.number).zfill(4))
    stated = [facts.get("ed_frame"), facts.get("es_frame")]
    ed, es = (
        next((moment for moment in (*singles, *curve) if moment.number in {number, name} - {None}), None)
        for name, number in zip(("ED", "ES"), stated, strict=True)
    )
    if len(curve) == 1:
        taken = "" if ed or es else ", taken as end-diastole"
        return Beat(curve, None if es else curve[0], es, [f"one frame only{taken}: no ejection fraction"])
    found = (("ED", stated[0], ed), ("ES", stated[1], es))
    flags = [f"Info.cfg gives {name} as frame {n}, which is not here" for name, n, moment in found if n and not moment]
    seen = [moment for moment in curve if moment.size] or curve  # a mask of a cine may have most frames empty
    ed = ed or max([moment for moment in seen if moment is not es] or curve, key=lambda moment: moment.size)
    es = es or min([moment for moment in seen if moment is not ed] or curve, key=lambda moment: moment.size)
    return Beat(curve, ed, es, flags)


def _with_interval(name: str, value: float, half: float | None, top: float = math.inf) -> dict[str, float]:
    if half is None:
        return {name: value}
    return {name: value, f"{name}_low": max(min(value, 0.0), value - half), f"{name}_high": min(top, value + half)}


def _ventricle(structure: str, beat: Beat, in_ml: bool) -> dict[str, float]:
    side = structure.lower()
    row: dict[str, float] = {}
    ed, es = (moment.amount(structure) if moment else None for moment in (beat.ed, beat.es))
    for name, amount in (("edv", ed), ("esv", es)):
        if amount and in_ml:
            row |= _with_interval(f"{side}_{name}_ml", *amount)
    if ed and es:
        (edv, ed_half), (esv, es_half) = ed, es
        stroke_half = fraction_half = None
        if ed_half is not None and es_half is not None:  # the two frames' errors are taken as independent
            stroke_half = math.hypot(ed_half, es_half)
            fraction_half = 100 * math.hypot(es_half / edv, esv * ed_half / edv**2)
        row |= _with_interval(f"{side}_ef_percent", 100 * (1 - esv / edv), fraction_half, top=100)
        row |= _with_interval(f"{side}_sv_ml", edv - esv, stroke_half) if in_ml else {}
    return row


def _per_body(row: Mapping[str, float], facts: Mapping[str, Any]) -> dict[str, float]:
    derived = {}
    if rate := facts.get("heart_rate_bpm"):
        derived["heart_rate_bpm"] = rate
        derived |= {f"{s}_co_l_min": row[f"{s}_sv_ml"] * rate / 1000 for s in ("lv", "rv") if f"{s}_sv_ml" in row}
    if facts.get("height_cm") and facts.get("weight_kg"):
        area = math.sqrt(facts["height_cm"] * facts["weight_kg"] / 3600)  # Mosteller
        values = {**row, **derived}
        derived |= {
            f"{name}_m2": value / area for name, value in values.items() if name.endswith(("_ml", "_g", "_min"))
        }
        derived["bsa_m2"] = area
    return derived


def in_words(column: str) -> tuple[str, str]:
    """`lv_ef_percent` as `LV EF` and `%`."""
    side, quantity, unit = column.replace("percent", "%").split("_")
    return f"{side.upper()} {quantity if quantity == 'mass' else quantity.upper()}", unit


def _flags(row: Mapping[str, Any], beat: Beat, records: Sequence[Record]) -> list[str]:
    by_flag: dict[str, list[str]] = {}
    for name, moment in (("ED", beat.ed), ("ES", beat.es)):
        for flag in moment.frame["flags"] if moment else ():
            by_flag.setdefault(flag, []).append(name)
    flags = [NOT_A_HEART] if by_flag.pop(NOT_A_HEART, None) else []
    flags += ["high uncertainty"] if (row["doubt"] or 0) > HIGH_DOUBT else []
    flags += [f"{flag} at {' and '.join(names)}" for flag, names in by_flag.items()]
    for name, (low, high) in PLAUSIBLE.items():
        if name in row and not low <= row[name] <= high:
            words, unit = in_words(name)
            flags.append(f"implausible value: {words} {row[name]:.0f} {unit}")
    masses = [amount[0] for moment in (beat.ed, beat.es) if moment and (amount := moment.amount("MYO"))]
    if masses and max(masses) > (1 + MASS_CHANGE) * min(masses):
        flags.append("implausible value: the myocardium's volume differs widely between ED and ES")
    return list(dict.fromkeys([*flags, *(flag for record in records for flag in record["flags"])]))


def measure_subject(records: Sequence[Record]) -> tuple[dict[str, Any], Beat]:
    """A row of `measurements.csv`, which lacks what cannot be known, and the frames that it was taken from."""
    beat = find_beat(records)
    moments = [moment for moment in (beat.ed, beat.es) if moment]
    in_ml = all(moment.record["voxel_ml"] for moment in moments)
    row: dict[str, Any] = _ventricle("LV", beat, in_ml) | _ventricle("RV", beat, in_ml)
    if in_ml and (muscle := moments[0].amount("MYO")):
        volume, half = muscle
        row |= _with_interval("lv_mass_g", volume * MYOCARDIUM_G_PER_ML, half and half * MYOCARDIUM_G_PER_ML)
    row |= _per_body(row, records[0]["facts"])
    doubts = [doubt for moment in moments if (doubt := moment.frame["doubt"]) is not None]
    row |= {"ed_frame": beat.ed and beat.ed.number, "es_frame": beat.es and beat.es.number}
    row["doubt"] = max(doubts, default=None)
    limits = list(beat.flags)
    if moments[0].record["slices"] == 1:
        limits.append("one slice only: no volumes")
    elif not in_ml:
        limits.append("unknown voxel size: no millilitres")
    warnings = _flags(row, beat, records)
    return row | {"warnings": len(warnings), "flags": [*warnings, *limits]}, beat
