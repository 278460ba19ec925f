"""What follows from the valves that a reader has set: a plane in every frame of the beat, and how far they move."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...core.anatomy import VENTRICLES
from ...core.flags import Flag, Kind
from ..beat import Beat, Key, Moment
from ..record import Plane, Valve
from ..view import View

LEAST_CHANGE = 0.1  # of the stroke volume: between frames that differ by less, the LV's size does not tell the time


def _progress(sizes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """From 0 at the first of `places` to 1 at the last: a valve moves as the LV empties and fills."""
    change = sizes[places[-1]] - sizes[places[0]]
    if abs(change) <= LEAST_CHANGE * np.ptp(sizes):
        return np.linspace(0, 1, len(places))
    return np.clip((sizes[places] - sizes[places[0]]) / change, 0, 1)


def _between(first: Valve | None, last: Valve | None, progress: float, place: int) -> Plane | None:
    """Towards a frame with no valve, the cut fades into the automatic shares."""
    if first and last:
        height = np.add(np.multiply(first.height, 1 - progress), np.multiply(last.height, progress)).tolist()
        return Plane(first.structure, place, height, first.apex)
    valve, weight = (first, 1 - progress) if first else (last, progress)
    return Plane(valve.structure, place, valve.height, valve.apex, weight) if valve and weight else None


def _around_the_beat(view: View, beat: Beat, valves: Mapping[Key, Valve]) -> Iterator[tuple[Moment, Plane | None]]:
    """ED and ES are cut only by valves of their own, so no number in the table rests on a guess."""
    keys = sorted({beat.ed.key, beat.es.key, *valves}, key=lambda key: (key in valves, key))
    anchors = {place: valves.get(key) for key in keys if (place := view.place_of(key)) is not None}
    sizes, starts = np.array([moment.size for moment in beat.curve]), sorted(anchors)
    for start, stop in zip(starts, [*starts[1:], starts[0] + len(sizes)] if starts else [], strict=True):
        places = np.arange(start, stop + 1) % len(sizes)
        for place, progress in zip(places[:-1], _progress(sizes, places).tolist(), strict=False):
            moment = beat.curve[place]
            yield moment, _between(anchors[start], anchors[places[-1]], progress, moment.place)


def planes_through(valves: Sequence[Valve], view: View) -> dict[str, list[Plane]]:
    """By the name of each scan, the planes that cut its frames."""
    planes: dict[str, list[Plane]] = {}
    for structure in VENTRICLES:
        own = {valve.key: valve for valve in valves if valve.structure == structure}
        found = {m.key: plane for m, plane in _around_the_beat(view, view.beat, own)} if view.beat and own else {}
        found |= {key: Plane(structure, valve.place, valve.height, valve.apex) for key, valve in own.items()}
        for (name, _), plane in sorted(found.items()):
            if plane:
                planes.setdefault(name, []).append(plane)
    return planes


def measure_valves(beat: Beat) -> dict[str, float]:
    """By column of `measurements.csv`. The epicardium's apex hardly moves, so both lengths are to that of ED."""
    values = {}
    for structure, column in (("LV", "mapse_mm"), ("RV", "tapse_mm")):
        ed, es = beat.ed.valve(structure), beat.es.valve(structure)
        if ed and es:
            values[column] = es.level_mm - ed.level_mm
        if ed and es and structure == "LV" and ed.tip_mm:
            ed_mm, es_mm = (math.dist(valve.centre_mm, ed.tip_mm) for valve in (ed, es))
            values["lv_las_percent"] = 100 * (es_mm / ed_mm - 1)
    return values


def valve_flags(beat: Beat) -> Iterator[Flag]:
    for structure in VENTRICLES:
        lacking = tuple(when for when, moment in beat.phases.items() if not moment.valve(structure))
        moments = (beat.ed, beat.es, *beat.curve)
        if lacking and any(moment.valve(structure) for moment in moments):
            yield Flag(Kind.ONE_VALVE, structure, frames=lacking)
