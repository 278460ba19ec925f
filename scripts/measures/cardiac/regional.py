"""What a subject's contours say beyond its volumes: the wall by segment, strain, and the fastest changes in volume."""

from typing import NamedTuple

import numpy as np

from ...core.anatomy import CINE_FRAMES
from ..beat import Key, frame_ms
from ..view import View
from .rates import smooth_curve
from .segments import Segment, Slices, measure_segments, slices_of

RATES = {"lv_per_ml_s": "ejection", "lv_pfr_ml_s": "filling"}


class Regional(NamedTuple):
    values: dict[str, float]  # by column of `measurements.csv`
    segments: list[Segment]
    notes: list[str]
    smooth_ml: dict[Key, float]  # the LV's smooth curve, in the frames of one beat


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


def _from_the_curve(view: View) -> tuple[dict[str, float], list[str], dict[Key, float]]:
    """The peak rates, notes on them, and the smooth curve of one beat."""
    places = [view.place_of(moment.key) for moment in view.beat.measured] if view.beat else []
    moments = [view.timeline[place] for place in places if place is not None]
    if len(moments) < CINE_FRAMES or not all(moment.volume("LV") and moment.record.voxel_ml for moment in moments):
        return {}, [], {}
    volumes_ml = np.array([moment.frame.counted_by_slice("LV") * moment.unit for moment in moments])
    keys, totals = [moment.key for moment in moments], volumes_ml.sum(axis=1)
    ed, es = (
        keys.index(moment.key) if moment and moment.key in keys else int(otherwise)
        for moment, otherwise in ((view.ed, totals.argmax()), (view.es, totals.argmin()))
    )
    curve, step_ms = smooth_curve(volumes_ml[:, :: -view.apex_side or 1], ed, es), frame_ms(view.curve)
    values, notes = {}, []
    for (column, phase), slope in zip(RATES.items(), (curve.ejection, curve.filling), strict=True):
        if step_ms and slope is None:
            notes.append(f"no peak {phase} rate: the cine misses most of the {phase}")
        elif step_ms and slope is not None:
            values[column] = 1000 * slope / step_ms
    return values, notes, dict(zip(keys, curve.volumes.tolist(), strict=True))


def measure_regions(view: View) -> Regional:
    ed, es = (slices_of(moment.frame) if moment else None for moment in (view.ed, view.es))
    if view.ed and not view.beat:
        es = None
    values, notes, smooth_ml = _from_the_curve(view)
    if ed and es and len(ed.length_mm) != len(es.length_mm):
        es = None
        notes.append("ED and ES have different slices: the wall is measured at ED only")
    wall = view.ed.frame.wall if view.ed else None
    if wall and wall["thickest_mm"]:
        values["lv_wall_max_mm"] = wall["thickest_mm"]
    if ed and es:
        values |= _strain(ed, es)
    superior = next(iter(view.phases.values())).record.superior
    segments, more = measure_segments(ed, es, superior, view.apex_side)
    return Regional(values, segments, notes + more, smooth_ml)
