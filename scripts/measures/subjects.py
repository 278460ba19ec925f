"""A subject's measurements, with intervals, flags and notes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..flags import NOTES, Flag
from .beat import Beat, Record, find_beat
from .cardiac.regional import measure_regions
from .flags import subject_flags
from .intervals import estimates, with_intervals
from .table import INDEXED, has_heart


class Measured(NamedTuple):
    row: dict[str, Any]  # of `measurements.csv`; it lacks what cannot be known
    beat: Beat  # the frames that it was taken from
    flags: list[Flag]


def _per_body(row: Mapping[str, float], facts: Mapping[str, Any]) -> dict[str, float]:
    derived = {}
    if rate := facts.get("heart_rate_bpm"):
        derived["heart_rate_bpm"] = rate
        derived |= {f"{s}_co_l_min": row[f"{s}_sv_ml"] * rate / 1000 for s in ("lv", "rv") if f"{s}_sv_ml" in row}
    if facts.get("height_cm") and facts.get("weight_kg"):
        area = math.sqrt(facts["height_cm"] * facts["weight_kg"] / 3600)  # Mosteller
        indexed = {f"{name}_m2": value / area for name, value in {**row, **derived}.items()}
        derived |= {m.column: indexed[m.column] for m in INDEXED if m.column in indexed} | {"bsa_m2": area}
    return derived


def measure_subject(records: Sequence[Record], chosen: Mapping[str, Sequence[Any]] | None = None) -> Measured:
    beat = find_beat(records, chosen)
    moments = list(beat.phases.values())
    fit = next(filter(None, (moment.record.get("calibration") for moment in moments)), None)
    found = estimates(beat)
    row: dict[str, Any] = with_intervals(found, fit)
    notes = list(beat.notes)
    if has_heart(beat.structures):
        regional = measure_regions(beat)
        row |= regional.values
        notes += regional.notes
        row |= _per_body({name: estimate.value for name, estimate in found.items()}, records[0]["facts"])
        row |= {"ed_frame": beat.ed and beat.ed.number, "es_frame": beat.es and beat.es.number}
    doubts = [doubt for moment in moments if (doubt := moment.frame["doubt"]) is not None]
    row["doubt"] = max(doubts, default=None)
    if moments[0].record["slices"] == 1:
        notes.append("one slice only: no volumes")
    elif not all(moment.record["voxel_ml"] for moment in moments):
        notes.append("unknown voxel size: no millilitres")
    if any(f"{name}_low" in row and not (fit and name in fit["widths"]) for name in found):
        notes.append("intervals not calibrated for these weights: they may not hold 90%")
    remarks = subject_flags(row, beat, records, fit)
    flags = [flag for flag in remarks if flag.kind not in NOTES]
    notes += [str(flag) for flag in remarks if flag.kind in NOTES]
    return Measured(row | {"warnings": len(flags), "flags": list(map(str, flags)), "notes": notes}, beat, flags)
