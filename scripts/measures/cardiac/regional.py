"""What a subject's contours say beyond its volumes: the wall by segment, strain, and the fastest changes in volume."""

from typing import NamedTuple

import numpy as np

from ...core.anatomy import CINE_FRAMES
from ..beat import Beat, frame_ms
from ..view import View
from .rates import peak_rates
from .segments import Segment, Slices, measure_segments, slices_of

RATES = {"lv_per_ml_s": "ejection", "lv_pfr_ml_s": "filling"}


class Regional(NamedTuple):
    values: dict[str, float]  # by column of `measurements.csv`
    segments: list[Segment]
    notes: list[str]


def _strain(ed: Slices, es: Slices) -> dict[str, float]:
    """Over the slices and directions that are measured in both frames."""
    weights = np.minimum(ed.weights, es.weights)
    if not weights.any():
        return {}
    by_slice = weights.sum(axis=1)
    return {
        "lv_gcs_percent": float(100 * (by_slice @ es.length_mm / (by_slice @ ed.length_mm) - 1)),
        "lv_grs_percent": float(100 * (np.vdot(weights, es.thickness_mm) / np.vdot(weights, ed.thickness_mm) - 1)),
    }


def _rates(beat: Beat) -> tuple[dict[str, float], list[str]]:
    totals, voxel_ml = [moment.volume("LV") for moment in beat.curve], beat.curve[0].record.voxel_ml
    step_ms = frame_ms(beat.curve)
    if not step_ms or len(totals) < CINE_FRAMES or not all(totals) or not voxel_ml:
        return {}, []
    by_slice = [moment.frame.counted_by_slice("LV") * voxel_ml for moment in beat.curve]
    # A record of format 1 has only the totals.
    volumes_ml = np.array(by_slice) if all(map(len, by_slice)) else np.array(totals)[:, None]
    values, notes = {}, []
    for (column, phase), rate in zip(RATES.items(), peak_rates(volumes_ml, step_ms), strict=True):
        if rate is None:
            notes.append(f"no peak {phase} rate: the cine misses most of the {phase}")
        else:
            values[column] = rate
    return values, notes


def measure_regions(view: View) -> Regional:
    ed, es = (slices_of(moment.frame) if moment else None for moment in (view.ed, view.es))
    if view.ed and not view.beat:
        es = None
    values, notes = _rates(view.beat) if view.beat else ({}, [])
    if ed and es and len(ed.shares) != len(es.shares):
        es = None
        notes.append("ED and ES have different slices: the wall is measured at ED only")
    wall = view.ed.frame.wall if view.ed else None
    if wall and wall["thickest_mm"]:
        values["lv_wall_max_mm"] = wall["thickest_mm"]
    if ed and es:
        values |= _strain(ed, es)
    segments, more = measure_segments(ed, es, next(iter(view.phases.values())).record.superior)
    return Regional(values, segments, notes + more)
