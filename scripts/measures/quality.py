"""What looks wrong in one frame's mask, in words."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy import ndimage

from ..structures import LV, MYO, class_of

OPEN_SHARE = 0.1  # of the LV's border without myocardium, from which the ring counts as broken
SMALL_LV_PIXELS = 30
ELONGATED = 1.7  # the LV's length over its width; across the short axis it is nearly round
APEX_SHARE = 0.5  # of the LV's widest slice; its last is narrower than this
SHORTEST = 1.0  # the LV's length over its width; the stoutest of 70 ACDC patients has 1.07
NOT_A_HEART = "it does not look like a short-axis heart"


def _open_share(piece: np.ndarray) -> float:
    border = ndimage.binary_dilation(piece == LV) & (piece != LV)
    return float((piece[border] != MYO).mean()) if border.any() else 1.0


def _elongation(cavity: np.ndarray, pixel_mm: Sequence[float]) -> float:
    narrow, wide = np.linalg.eigvalsh(np.cov((np.argwhere(cavity) * pixel_mm).T))
    return float(np.sqrt(wide / max(narrow, 1e-6)))


def _ring_flags(mask: np.ndarray, pixel_mm: Sequence[float]) -> list[str]:
    areas = (mask == LV).sum(axis=(1, 2))
    slices = np.flatnonzero(areas >= SMALL_LV_PIXELS)
    is_open = [_open_share(mask[index]) > OPEN_SHARE for index in slices]
    if all(is_open) or np.median([_elongation(mask[index] == LV, pixel_mm) for index in slices]) > ELONGATED:
        return [NOT_A_HEART]
    # At the base the ring opens into the outflow tract, so the two ends of the stack are let off.
    broken = [str(index + 1) for index, opened in zip(slices[1:-1], is_open[1:-1], strict=True) if opened]
    return [f"broken myocardial ring in slice {', '.join(broken)}"] if broken else []


class OpenEnd(TypedDict):
    """An end of the LV that lies in the stack's first or last slice. Most stacks are planned to start at the valves."""

    end: str  # base or apex
    slice: int  # from 1
    cut: bool  # its shape shows that it goes on
    beyond_cm: float  # how far the network takes it to go on; 0 if it does not say


def open_ends(
    mask: np.ndarray, spacing_mm: Sequence[float] | None, depth_cm: np.ndarray | None = None
) -> list[OpenEnd]:
    """`depth_cm` is the network's, (slices, structures). The base is the wider half's end."""
    areas = np.count_nonzero(mask == LV, axis=(1, 2))
    held, edges = np.flatnonzero(areas), (0, len(mask) - 1)
    if len(mask) < 2 or not held.size:
        return []
    half = (len(held) + 1) // 2
    base, apex = held[[0, -1]] if areas[held[:half]].sum() >= areas[held[-half:]].sum() else held[[-1, 0]]
    blunt, short, beyond_cm = apex in edges and areas[apex] > APEX_SHARE * areas.max(), False, np.zeros(len(mask))
    if spacing_mm:
        width_mm = 2 * np.sqrt(areas.max() * spacing_mm[1] * spacing_mm[2] / np.pi)
        short = (np.ptp(held) + 1) * spacing_mm[0] < SHORTEST * width_mm
        if depth_cm is not None:
            beyond_cm = np.nan_to_num(depth_cm[:, LV - 1] - spacing_mm[0] / 20)
    return [
        OpenEnd(end=end, slice=int(index) + 1, cut=bool(cut), beyond_cm=round(float(beyond_cm[index]), 2))
        for end, index, cut in (("base", base, short and not blunt), ("apex", apex, blunt))
        if index in edges
    ]


def mask_flags(mask: np.ndarray, spacing_mm: Sequence[float] | None, structures: Sequence[str]) -> list[str]:
    """`mask` is (slices, rows, columns), and should hold all of `structures`."""
    present = {name: np.flatnonzero((mask == class_of(name)).any(axis=(1, 2))) for name in structures}
    flags = [f"missing structure: no {name} was found" for name, slices in present.items() if not slices.size]
    gaps = defaultdict(list)
    for name, slices in present.items():
        if slices.size and (skipped := np.setdiff1d(np.arange(slices[0], slices[-1]), slices)).size:
            gaps[", ".join(str(index + 1) for index in skipped)].append(name)
    flags += [f"gap in the stack: no {' or '.join(names)} in slice {numbers}" for numbers, names in gaps.items()]
    if {"LV", "MYO"} <= set(structures):
        flags += _ring_flags(mask, spacing_mm[1:] if spacing_mm else (1.0, 1.0))
    return flags
