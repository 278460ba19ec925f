"""The shapes that a heart has, and what is unlike them in a mask."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy import ndimage

from ...core.anatomy import HEART, LV, MYO, RV
from ...core.flags import Flag, Kind
from ...scans.heart_shapes import SMALL_LV_PIXELS, elongation, length_over_width
from .chambers import apex_side

OPEN_SHARE = 0.1  # of the LV's border without myocardium, from which the ring counts as broken
ELONGATED = 1.7  # the LV's length over its width; across the short axis it is nearly round
APEX_SHARE = 0.5  # of the LV's widest slice; its last is narrower than this
SHORTEST = 1.0  # the LV's length over its width; the stoutest of 70 ACDC patients has 1.07
EDGE_PIXELS = 2  # a network stops a pixel short of the edge
CUT_PIXELS = 8


def open_share(piece: np.ndarray) -> float:
    border = ndimage.binary_dilation(piece == LV) & (piece != LV)
    return float((piece[border] != MYO).mean()) if border.any() else 1.0


def ring_flags(mask: np.ndarray, spacing_mm: Sequence[float] | None) -> list[Flag]:
    pixel_mm = spacing_mm[1:] if spacing_mm else (1.0, 1.0)
    areas = (mask == LV).sum(axis=(1, 2))
    slices = np.flatnonzero(areas >= SMALL_LV_PIXELS)
    has_wall = (mask == MYO).any()  # many labs draw none at ES, and a missing one has a flag of its own
    is_open = [has_wall and open_share(mask[index]) > OPEN_SHARE for index in slices]
    if all(is_open) or np.median([elongation(mask[index] == LV, pixel_mm) for index in slices]) > ELONGATED:
        return [Flag(Kind.NOT_SHORT_AXIS)]
    # At the base the ring opens into the outflow tract, so the two ends of the stack are let off.
    broken = tuple(int(index) + 1 for index, opened in zip(slices[1:-1], is_open[1:-1], strict=True) if opened)
    return [Flag(Kind.BROKEN_RING, "MYO", broken)] if broken else []


class OpenEnd(TypedDict):
    """An end of the LV that lies in the stack's first or last slice. Most stacks are planned to start at the valves."""

    end: str  # base or apex
    slice: int  # from 1
    cut: bool  # its shape shows that it goes on
    slenderness: float | None  # at a base that holds the RV too: the epicardium's length over its width


def open_ends(mask: np.ndarray, spacing_mm: Sequence[float] | None) -> list[OpenEnd]:
    """The apex is the end towards which the whole heart tapers."""
    areas = np.count_nonzero(mask == LV, axis=(1, 2))
    held, edges = np.flatnonzero(areas), (0, len(mask) - 1)
    if len(mask) < 2 or not held.size:
        return []
    base, apex = held[[0, -1]] if apex_side(mask, least_taper=0) >= 0 else held[[-1, 0]]
    blunt = apex in edges and areas[apex] > APEX_SHARE * areas.max()
    short = spacing_mm is not None and length_over_width(areas, spacing_mm) < SHORTEST
    ends = []
    if base in edges:
        slenderness = None
        if spacing_mm and not blunt and (mask[base] == RV).any() and (mask == MYO).any():
            outer_areas = areas + np.count_nonzero(mask == MYO, axis=(1, 2))
            slenderness = round(float(length_over_width(outer_areas, spacing_mm)), 3)
        ends.append(OpenEnd(end="base", slice=int(base) + 1, cut=bool(short and not blunt), slenderness=slenderness))
    if apex in edges:
        ends.append(OpenEnd(end="apex", slice=int(apex) + 1, cut=bool(blunt), slenderness=None))
    return ends


def edge_flags(mask: np.ndarray) -> list[Flag]:
    """For each of the heart's structures that lies along the edge of its image."""
    if min(mask.shape[1:]) <= 2 * EDGE_PIXELS:
        return []
    rim = np.ones(mask.shape[1:], dtype=bool)
    rim[EDGE_PIXELS:-EDGE_PIXELS, EDGE_PIXELS:-EDGE_PIXELS] = False
    cut = {name: np.count_nonzero(mask[:, rim] == HEART.value(name), axis=1) >= CUT_PIXELS for name in HEART}
    return [
        Flag(Kind.CUT_BY_EDGE, name, tuple((np.flatnonzero(slices) + 1).tolist()))
        for name, slices in cut.items()
        if slices.any()
    ]
