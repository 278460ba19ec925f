"""What follows from the valves that a reader has set: how far they move, and what cannot be right."""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from ...core.anatomy import VENTRICLES
from ...core.flags import Flag, Kind, When
from ..beat import Moment
from ..frames import Frame, UnsureEnd
from ..record import Valve
from ..view import View
from .cutting import BOUNDED

EXCURSIONS = {"LV": "MAPSE", "RV": "TAPSE"}
LEAST_EXCURSION_MM = 2  # a pixel or so. The valves of a failing heart still move by 5
MOST_CUT = 0.3  # of the ventricle as it was drawn
LEAST_GAP_MM = 3
MOST_BEYOND = 0.02  # of the ventricle


def _like_hinges(ed: Valve, es: Valve) -> dict[str, tuple[Any, Any]]:
    """At ED and ES, by view. A ring is not flat, so the hinges of two views are never compared."""
    if "" in {*ed.hinges_mm, *es.hinges_mm}:  # points around the ring, in no view
        return {"": (np.mean([*ed.hinges_mm.values()], axis=0), np.mean([*es.hinges_mm.values()], axis=0))}
    return {view: (start, es.hinges_mm[view]) for view, start in ed.hinges_mm.items() if view in es.hinges_mm}


def _excursions_mm(ed: Valve, es: Valve) -> dict[str, float]:
    return {view: float(np.subtract(end, start) @ ed.to_apex) for view, (start, end) in _like_hinges(ed, es).items()}


def _at_both_phases(view: View) -> Iterator[tuple[Valve, Valve]]:
    for structure in VENTRICLES:
        if view.beat and (ed := view.beat.ed.valve(structure)) and (es := view.beat.es.valve(structure)):
            yield ed, es


def measure_valves(view: View) -> dict[str, float]:
    """By column of `measurements.csv`. The epicardium's apex hardly moves, so both lengths are to that of ED."""
    values = {}
    for ed, es in _at_both_phases(view):
        if not (hinges := _like_hinges(ed, es).values()):
            continue
        values[f"{EXCURSIONS[ed.structure].lower()}_mm"] = fmean(_excursions_mm(ed, es).values())
        if ed.structure == "LV" and (tip := ed.tip_mm):
            values["lv_las_percent"] = 100 * fmean(
                math.dist(end, tip) / math.dist(start, tip) - 1 for start, end in hinges
            )
    return values


def settled_by(valve: Valve, frame: Frame) -> Frame:
    """A valve says where its ventricle ends, so the network's doubt of the base no longer counts. The apex's stays."""
    counts = frame.slice_voxels[valve.structure]
    middle = float(np.average(np.arange(len(counts)) + 1, weights=counts if any(counts) else None))

    def is_settled(end: UnsureEnd) -> bool:
        return end["structure"] in BOUNDED[valve.structure] and valve.apex * (end["slice"] - middle) < 0

    return replace(frame, unsure_ends=[end for end in frame.unsure_ends if not is_settled(end)])


def _motion_flags(ed: Valve, es: Valve) -> Iterator[Flag]:
    by_view, label = _excursions_mm(ed, es), EXCURSIONS[ed.structure]
    if not by_view:
        yield Flag(Kind.VALVE_VIEWS_DIFFER, ed.structure, values={"label": label})
    elif (least_mm := min(by_view.values())) < LEAST_EXCURSION_MM:
        yield Flag(Kind.VALVE_STAYS, ed.structure, values={"label": label, "mm": least_mm})
    if len(by_view) > 1:
        listed = ", ".join(f"{mm:.1f} mm in {view}" for view, mm in by_view.items())
        yield Flag(Kind.EXCURSIONS, ed.structure, values={"label": label, "listed": listed})


def _mask_flags(valve: Valve, when: When, moment: Moment) -> Iterator[Flag]:
    """Where a valve and its frame's mask disagree."""
    name, counts = valve.structure, moment.frame.slice_voxels[valve.structure]
    if valve.cut_share > MOST_CUT:
        yield Flag(Kind.VALVE_CUTS_DEEP, name, frames=(when,), values={"percent": 100 * valve.cut_share})
    if valve.short_mm > LEAST_GAP_MM:
        lacking = int(np.flatnonzero(counts)[0 if valve.apex > 0 else -1]) - valve.apex
        slices = (lacking + 1,) if 0 <= lacking < len(counts) else ()
        yield Flag(Kind.SHORT_OF_VALVE, name, slices, (when,), {"mm": valve.short_mm})
    if valve.beyond_voxels > MOST_BEYOND * sum(counts) + len(counts):  # each slice's cut is rounded
        yield Flag(Kind.BEYOND_VALVE, name, frames=(when,), values={"ml": valve.beyond_voxels * moment.unit})


def valve_flags(view: View) -> Iterator[Flag]:
    for structure in VENTRICLES:
        valves = {when: moment.valve(structure) for when, moment in view.phases.items()}
        for when, valve in valves.items():
            yield from _mask_flags(valve, when, view.phases[when]) if valve else ()
        lacking = tuple(when for when, valve in valves.items() if not valve)
        if lacking and any(moment.valve(structure) for moment in view.timeline):
            yield Flag(Kind.ONE_VALVE, structure, frames=lacking)
    for ed, es in _at_both_phases(view):
        yield from _motion_flags(ed, es)
