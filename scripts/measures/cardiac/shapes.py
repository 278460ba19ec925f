"""The shapes that a heart has, and what is unlike them in a mask or a label."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy import ndimage

from ...anatomy import IGNORED, LV, MYO, RV
from ...flags import Flag, Kind

OPEN_SHARE = 0.1  # of the LV's border without myocardium, from which the ring counts as broken
SMALL_LV_PIXELS = 30
ELONGATED = 1.7  # the LV's length over its width; across the short axis it is nearly round
APEX_SHARE = 0.5  # of the LV's widest slice; its last is narrower than this
SHORTEST = 1.0  # the LV's length over its width; the stoutest of 70 ACDC patients has 1.07
UNFINISHED = 0.75  # a label with less than this was not drawn to the ends
ROUND = 1.4


def open_share(piece: np.ndarray) -> float:
    border = ndimage.binary_dilation(piece == LV) & (piece != LV)
    return float((piece[border] != MYO).mean()) if border.any() else 1.0


def _elongation(cavity: np.ndarray, pixel_mm: Sequence[float]) -> float:
    narrow, wide = np.linalg.eigvalsh(np.cov((np.argwhere(cavity) * pixel_mm).T))
    return float(np.sqrt(wide / max(narrow, 1e-6)))


def ring_flags(mask: np.ndarray, spacing_mm: Sequence[float] | None) -> list[Flag]:
    pixel_mm = spacing_mm[1:] if spacing_mm else (1.0, 1.0)
    areas = (mask == LV).sum(axis=(1, 2))
    slices = np.flatnonzero(areas >= SMALL_LV_PIXELS)
    is_open = [open_share(mask[index]) > OPEN_SHARE for index in slices]
    if all(is_open) or np.median([_elongation(mask[index] == LV, pixel_mm) for index in slices]) > ELONGATED:
        return [Flag(Kind.NOT_SHORT_AXIS)]
    # At the base the ring opens into the outflow tract, so the two ends of the stack are let off.
    broken = tuple(int(index) + 1 for index, opened in zip(slices[1:-1], is_open[1:-1], strict=True) if opened)
    return [Flag(Kind.BROKEN_RING, slices=broken)] if broken else []


class OpenEnd(TypedDict):
    """An end of the LV that lies in the stack's first or last slice. Most stacks are planned to start at the valves."""

    end: str  # base or apex
    slice: int  # from 1
    cut: bool  # its shape shows that it goes on


def open_ends(mask: np.ndarray, spacing_mm: Sequence[float] | None) -> list[OpenEnd]:
    """The base is the wider half's end."""
    areas = np.count_nonzero(mask == LV, axis=(1, 2))
    held, edges = np.flatnonzero(areas), (0, len(mask) - 1)
    if len(mask) < 2 or not held.size:
        return []
    half = (len(held) + 1) // 2
    base, apex = held[[0, -1]] if areas[held[:half]].sum() >= areas[held[-half:]].sum() else held[[-1, 0]]
    blunt = apex in edges and areas[apex] > APEX_SHARE * areas.max()
    short = spacing_mm is not None and _length_over_width(areas, spacing_mm) < SHORTEST
    return [
        OpenEnd(end=end, slice=int(index) + 1, cut=bool(cut))
        for end, index, cut in (("base", base, short and not blunt), ("apex", apex, blunt))
        if index in edges
    ]


def _length_over_width(areas: np.ndarray, spacing_mm: Sequence[float]) -> float:
    """Of an LV with these areas in its slices."""
    width_mm = 2 * np.sqrt(areas.max() * spacing_mm[1] * spacing_mm[2] / np.pi)
    return (np.ptp(np.flatnonzero(areas)) + 1) * spacing_mm[0] / width_mm


def stops_short(mask: np.ndarray, spacing_mm: Sequence[float] | None) -> bool:
    """Whether a label's LV is far too short for its width to have been drawn to both of its ends."""
    areas = np.count_nonzero(mask == LV, axis=(1, 2))
    return bool(spacing_mm and areas.any() and _length_over_width(areas, spacing_mm) < UNFINISHED)


def _enclosed(label: np.ndarray, value: int) -> float:
    """The share of a structure's border, within its slices, that is myocardium."""
    region = label == value
    border = ndimage.binary_dilation(region, axes=(-2, -1)) & ~region & (label != IGNORED)
    return float((label[border] == MYO).mean()) if border.any() else 0.0


def contradicts_order(label: np.ndarray) -> bool:
    """Whether the myocardium fails to surround the LV in (frames, ...). The RV touches it along the septum only."""
    if not (label == MYO).any():
        return False
    [box] = ndimage.find_objects(((label > 0) & (label != IGNORED)).view(np.uint8))
    label = np.pad(label[box], [(0, 0), (0, 0), (1, 1), (1, 1)])
    if not (label == LV).any():
        return _enclosed(label, RV) > 0.8
    return _enclosed(label, LV) < max(0.6, _enclosed(label, RV))


def has_round_rv(label: np.ndarray) -> bool:
    """Whether an RV with no myocardium beside it, in (frames, ...), is a disc. A true one is a crescent."""
    pieces = [piece for piece in (label == RV).reshape(-1, *label.shape[-2:]) if piece.sum() >= SMALL_LV_PIXELS]
    if not pieces or (label == MYO).any():
        return False
    return bool(np.median([_elongation(piece, (1.0, 1.0)) for piece in pieces]) < ROUND)
