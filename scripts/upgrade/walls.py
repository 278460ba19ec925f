"""The wall of a record of format 3, which has a mean thickness for each closed ring and for each AHA segment."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..measures.cardiac.segments import LEVELS, sector
from ..measures.cardiac.walls import DIRECTIONS, Ring, Wall, stored_direction


def _pattern(wall: Mapping[str, Any], level: int) -> np.ndarray:
    """A level's thickness by direction, over its mean."""
    numbers, start = LEVELS[level]
    thickness = np.array([wall["segments_mm"][number - 1] for number in numbers], dtype=float)
    width = 360 / len(numbers)
    middles = np.degrees(wall["septum"]) + start + (np.arange(len(numbers)) + 0.5) * width
    pattern = np.nan_to_num(thickness, nan=np.nanmean(thickness)) @ [sector(middle, width) for middle in middles]
    return pattern / pattern.mean()


def migrated_wall(wall: Mapping[str, Any]) -> Wall:
    """Each ring keeps its mean thickness, and takes its level's pattern around it.

    Strain and the largest thickness stay as they were. The levels were thirds of the rings, from the wider end.
    """
    lengths = np.array([length or 0.0 for length in wall["length_mm"]])
    closed = np.flatnonzero(lengths)
    half = len(closed) // 2
    if lengths[closed[:half]].sum() < lengths[closed[::-1][:half]].sum():
        closed = closed[::-1]
    rings: list[Ring | None] = [None] * len(lengths)
    for place, index in enumerate(closed):
        pattern, septum, right = np.ones(DIRECTIONS), 0j, 0j
        if wall["segments_mm"]:
            pattern = _pattern(wall, int((place + 0.5) * len(LEVELS) / len(closed)))
            septum = np.exp(1j * wall["septum"])
            right = septum * np.exp(1j * wall["twist"]) if place < half else septum
        rings[index] = Ring(
            thickness_mm=(wall["thickness_mm"][index] * pattern).round(4).tolist(),
            length_mm=wall["length_mm"][index],
            weight=1.0,
            septum=stored_direction(septum),
            right=stored_direction(right),
        )
    return Wall(rings=rings, thickest_mm=wall["thickest_mm"], pixel_mm=0.0)
