"""Shapes that show a label of the heart to be unfinished, or to have its values in another order."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..core.anatomy import IGNORED, LV, MYO, RV

SMALL_LV_PIXELS = 30
UNFINISHED = 0.75  # the LV's length over its width; a label with less was not drawn to the ends
ROUND = 1.4  # in elongation


def elongation(region: np.ndarray, pixel_mm: Sequence[float]) -> float:
    """The long axis of a region (rows, columns) over its short axis."""
    narrow, wide = np.linalg.eigvalsh(np.cov((np.argwhere(region) * pixel_mm).T))
    return float(np.sqrt(wide / max(narrow, 1e-6)))


def length_over_width(areas: np.ndarray, spacing_mm: Sequence[float]) -> float:
    """Of an LV with these numbers of pixels in its slices."""
    width_mm = 2 * np.sqrt(areas.max() * spacing_mm[1] * spacing_mm[2] / np.pi)
    return (np.ptp(np.flatnonzero(areas)) + 1) * spacing_mm[0] / width_mm


def stops_short(mask: np.ndarray, spacing_mm: Sequence[float] | None) -> bool:
    """Whether a label's LV is far too short for its width to have been drawn to both of its ends."""
    areas = np.count_nonzero(mask == LV, axis=(1, 2))
    return bool(spacing_mm and areas.any() and length_over_width(areas, spacing_mm) < UNFINISHED)


def _enclosed(label: np.ndarray, value: int) -> float:
    """The share of a structure's border, within its slices, that is myocardium."""
    region = label == value
    border = ndimage.binary_dilation(region, axes=(-2, -1)) & ~region & (label != IGNORED)
    return float((label[border] == MYO).mean()) if border.any() else 0.0


def contradicts_order(label: np.ndarray) -> bool:
    """Whether the myocardium fails to surround the LV in (frames, ...). The RV touches it along the septum only."""
    label = label[(label == MYO).any(axis=(1, 2, 3))]  # a frame may have its cavities alone
    if not len(label):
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
    return bool(np.median([elongation(piece, (1.0, 1.0)) for piece in pieces]) < ROUND)
