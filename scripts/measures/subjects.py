"""A subject's measurements, with intervals, flags and notes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..core.flags import NOTES, Flag, by_priority
from .beat import heart_rate
from .cardiac.regional import Regional, measure_regions
from .cardiac.valves import measure_valves, valve_flags
from .flags import subject_flags
from .intervals import calibration_in_words, estimates, interval_notes, with_intervals
from .record import Record
from .table import INDEXED, has_heart
from .view import View, find_view


class Measured(NamedTuple):
    row: dict[str, Any]  # of `measurements.csv`; it lacks what cannot be known
    view: View  # the frames that it was taken from
    flags: list[Flag]


def _per_body(row: Mapping[str, float], facts: Mapping[str, Any], rate: float | None) -> dict[str, float]:
    derived = {}
    if rate:
        derived["heart_rate_bpm"] = rate
        derived |= {f"{s}_co_l_min": row[f"{s}_sv_ml"] * rate / 1000 for s in ("lv", "rv") if f"{s}_sv_ml" in row}
    if facts.get("height_cm") and facts.get("weight_kg"):
        area = math.sqrt(facts["height_cm"] * facts["weight_kg"] / 3600)  # Mosteller
        indexed = {f"{name}_m2": value / area for name, value in {**row, **derived}.items()}
        derived |= {m.column: indexed[m.column] for m in INDEXED if m.column in indexed} | {"bsa_m2": area}
    return derived


def measure_subject(records: Sequence[Record], chosen: Mapping[str, Sequence[Any]] | None = None) -> Measured:
    view = find_view(records, chosen)
    return measure_view(records, view, measure_regions(view))


def measure_view(records: Sequence[Record], view: View, regional: Regional) -> Measured:
    moments = list(view.phases.values())
    calibration = next(filter(None, (moment.record.calibration for moment in moments)), None)
    found = estimates(view)
    row: dict[str, Any] = with_intervals(found, calibration)
    notes = list(view.notes)
    rate, two_rates = heart_rate(view.curve) if has_heart(view.structures) else (None, None)
    if has_heart(view.structures):
        row |= regional.values
        notes += regional.notes
        row |= measure_valves(view)
        row["long_axis_views"] = [axis.name for record in records for axis in record.long_axes]
        row |= _per_body({name: estimate.value for name, estimate in found.items()}, records[0].facts, rate)
        row |= {"ed_frame": view.ed and view.ed.number, "es_frame": view.es and view.es.number}
    doubts = [doubt for moment in moments if (doubt := moment.frame.doubt) is not None]
    row["doubt"] = max(doubts, default=None)
    if moments[0].record.slices == 1:
        notes.append("one slice only: no volumes")
    elif not all(moment.record.voxel_ml for moment in moments):
        notes.append("unknown voxel size: no millilitres")
    notes += interval_notes(found, calibration)
    row["calibration"] = calibration_in_words(calibration)
    remarks = [*subject_flags(row, view, records, calibration), *filter(None, [two_rates])]
    remarks = by_priority([*remarks, *valve_flags(view)])
    flags = [flag for flag in remarks if flag.kind not in NOTES]
    notes += [str(flag) for flag in remarks if flag.kind in NOTES]
    return Measured(row | {"warnings": len(flags), "flags": list(map(str, flags)), "notes": notes}, view, flags)
