"""Cutting the masks at the valves that a reader has set, with a plane in every frame of the beat."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.anatomy import WALL
from ..beat import Key
from ..record import Valve
from ..view import View
from .end_slices import Stacks, filling, places_on_curve

BOUNDED = {"LV": ("LV", *WALL), "RV": ("RV",)}  # what each valve cuts
LEAST_CHANGE = 0.1  # of the stroke volume: between frames that differ by less, the LV's size does not tell the time


class Plane(NamedTuple):
    """Where a valve cuts one frame. Slices count from 0 in the file's order, and their middles are whole numbers."""

    height: Sequence[float]  # as a `Valve`'s
    apex: int
    weight: float = 1.0  # how far the frame's volume goes from what was drawn to what the plane leaves

    def depth(self, slices: np.ndarray | int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """How many slices the middles of these voxels lie on the apex's side."""
        return self.apex * (slices - self.height[0] - self.height[1] * rows - self.height[2] * columns)


def kept_share(depth: np.ndarray) -> np.ndarray:
    """Of a voxel at that `Plane.depth`."""
    return np.clip(0.5 + depth, 0, 1)


def _progress(sizes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """From 0 at the first of `places` to 1 at the last: a valve moves as the LV empties and fills."""
    change = sizes[places[-1]] - sizes[places[0]]
    if abs(change) <= LEAST_CHANGE * np.ptp(sizes):
        return np.linspace(0, 1, len(places))
    return np.clip((sizes[places] - sizes[places[0]]) / change, 0, 1)


def _between(first: Valve | None, last: Valve | None, progress: float) -> Plane | None:
    """Towards a frame with no valve, the cut fades away."""
    if first and last:
        return Plane(
            (np.multiply(first.height, 1 - progress) + np.multiply(last.height, progress)).tolist(), first.apex
        )
    valve, weight = (first, 1 - progress) if first else (last, progress)
    return Plane(valve.height, valve.apex, weight) if valve and weight else None


def _around_the_beat(valves: Mapping[Key, Valve], view: View) -> Iterator[tuple[Key, Plane | None]]:
    """ED and ES are cut only by valves of their own, so no number in the table rests on a guess."""
    measured, on_curve = [moment.key for moment in view.phases.values()], places_on_curve(view)
    anchors = {on_curve[key]: valves.get(key) for key in (*measured, *valves) if key in on_curve}
    curve, starts = view.curve, sorted(anchors)
    for start, stop in zip(starts, [*starts[1:], starts[0] + len(curve)] if starts else [], strict=True):
        places = np.arange(start, stop + 1) % len(curve)
        for place, progress in zip(places[:-1], _progress(filling(view), places).tolist(), strict=False):
            yield curve[place].key, _between(anchors[start], anchors[places[-1]], progress)


def planes_through(structure: str, valves: Sequence[Valve], view: View) -> dict[Key, Plane]:
    """Of one ventricle, for the frames that it cuts."""
    by_frame = {valve.key: valve for valve in valves if valve.structure == structure}
    between = {key: plane for key, plane in _around_the_beat(by_frame, view) if plane} if by_frame else {}
    return between | {key: Plane(valve.height, valve.apex) for key, valve in by_frame.items()}


def _extended(structure: str, key: Key, plane: Plane, stacks: Stacks, named: bool) -> np.ndarray:
    """A frame whose ventricle goes on into the slices that its plane reaches, as far as there is a contour for them."""
    frame, structures = stacks.frame(key).copy(), stacks.anatomy.structures
    if not (held := stacks.held(key, structures.value(structure))).size:
        return frame
    for index in range(held[0] - 1, -1, -1) if plane.apex > 0 else range(held[-1] + 1, len(frame)):
        pixels, cavity = frame[index], stacks.contour(key, index, structures.value(structure), named)
        if not kept_share(plane.depth(index, *np.nonzero(cavity))).any():
            break
        pixels[cavity & (pixels == 0)] = structures.value(structure)
        for value in map(structures.value, structures.among(BOUNDED[structure])):
            if value not in pixels:
                pixels[stacks.contour(key, index, value, named) & (pixels == 0)] = value
    return frame


def _cut(frame: np.ndarray, as_drawn: np.ndarray, values: Sequence[int], plane: Plane) -> None:
    """In each slice, the voxels furthest on the apex's side stay: as many as give the exact volume."""
    for index, (pixels, drawn) in enumerate(zip(frame, as_drawn, strict=True)):
        for value in values:
            rows, columns = np.nonzero(pixels == value)
            depth = plane.depth(index, rows, columns)
            count = plane.weight * kept_share(depth).sum() + (1 - plane.weight) * np.count_nonzero(drawn == value)
            beyond = np.argsort(-depth.round(9), kind="stable")[round(count) :]  # a level plane cuts along a row
            pixels[rows[beyond], columns[beyond]] = 0


def cut_at_valves(structure: str, valves: Sequence[Valve], stacks: Stacks) -> dict[str, np.ndarray]:
    """Each scan's mask, with one ventricle's `BOUNDED` structures ending at its valves. `stacks` are not yet cut."""
    planes, structures = planes_through(structure, valves, stacks.view), stacks.anatomy.structures
    values = list(map(structures.value, structures.among(BOUNDED[structure])))
    masks, named = {name: mask.copy() for name, mask in stacks.masks.items()}, {valve.key for valve in valves}
    for are_named in (True, False):  # the frames between may borrow what a valve's own frame has gained
        keys, lenders = [key for key in planes if (key in named) == are_named], replace(stacks, masks=masks)
        extended = [_extended(structure, key, planes[key], lenders, are_named) for key in keys]
        for (name, place), frame in zip(keys, extended, strict=True):
            masks[name][place] = frame
    for (name, place), plane in planes.items():
        _cut(masks[name][place], stacks.masks[name][place], values, plane)
    return masks
