"""Filling a traced contour into one slice of a mask. Arrays are (rows, columns)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from ..core.anatomy import ENCLOSED, LIES_AGAINST, PART_OF, VENTRICLES, WALL, Anatomy, where
from ..core.faults import InputError

MOST_POINTS = 20_000
WIDEST_GAP = 10  # pixels, between the ends of a stroke that was meant to close


def inside(points: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres a closed contour encloses, even where it overlaps itself.

    `points` are (x, y) in pixels, from the top left corner of the first.
    """
    try:
        start = np.array(points, dtype=float)
    except (TypeError, ValueError, OverflowError):
        start = np.empty(0)
    if start.ndim != 2 or start.shape[1] != 2 or not 3 <= len(start) <= MOST_POINTS or not (abs(start) < 1e6).all():
        raise InputError(f"a contour has 3 to {MOST_POINTS} points, each of two numbers")
    end, centres = np.roll(start, -1, axis=0), np.arange(shape[0]) + 0.5
    edges, rows = np.nonzero((start[:, 1:] <= centres) != (end[:, 1:] <= centres))
    (x, y), (run, rise) = start[edges].T, (end - start)[edges].T
    columns = np.ceil(x + (centres[rows] - y) * run / rise - 0.5).clip(0, shape[1]).astype(int)
    crossings = np.zeros((shape[0], shape[1] + 1))
    np.add.at(crossings, (rows, columns), np.sign(rise))
    region = ndimage.binary_fill_holes(crossings.cumsum(axis=1)[:, :-1] != 0)
    if not region.any():
        raise InputError("the contour encloses nothing; draw it around the structure")
    return region


def _replaced(drawn: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The parts of what is `drawn` that a contour overlaps. It is added to the others."""
    parts, _ = ndimage.label(drawn, np.ones((3, 3)))
    return drawn & np.isin(parts, parts[region])


def _trace_cavity(pixels: np.ndarray, region: np.ndarray, anatomy: Anatomy, name: str) -> None:
    """The wall follows the cavity inwards, except through an opening such as the outflow tract."""
    wall, cavity = where(pixels, anatomy, WALL), where(pixels, anatomy, [name])
    within = ndimage.binary_fill_holes(wall | cavity)
    pixels[cavity] = 0
    if wall.any():
        nearer_wall = ndimage.distance_transform_edt(~wall) <= ndimage.distance_transform_edt(within)
        pixels[within & nearer_wall & (pixels == 0)] = anatomy.structures.value(ENCLOSED[name])
    pixels[region] = anatomy.structures.value(name)


def _trace_wall(pixels: np.ndarray, region: np.ndarray, anatomy: Anatomy, name: str) -> None:
    """It is all that lies within the contour, but for its cavity and its scar. The RV follows the septum inwards."""
    within = where(pixels, anatomy, [*ENCLOSED, *WALL])
    nearest = ndimage.distance_transform_edt(within, return_distances=False, return_indices=True)
    beside = pixels[tuple(nearest)]
    left = where(pixels, anatomy, WALL) & ~region
    pixels[left] = np.where(where(beside, anatomy, LIES_AGAINST), beside, 0)[left]
    pixels[region & ~within] = anatomy.structures.value(name)


def _trace_part(pixels: np.ndarray, region: np.ndarray, anatomy: Anatomy, name: str) -> None:
    """A scar takes from its wall alone, and gives back to it."""
    pixels[_replaced(where(pixels, anatomy, [name]), region)] = anatomy.structures.value(PART_OF[name])
    pixels[region & where(pixels, anatomy, [PART_OF[name]])] = anatomy.structures.value(name)


def _trace_other(pixels: np.ndarray, region: np.ndarray, anatomy: Anatomy, name: str) -> None:
    """It stops at the LV and its wall, and spares what it encloses. What enclosed it takes back what it leaves."""
    value = anatomy.structures.value(name)
    replaced = _replaced(pixels == value, region)
    left = replaced & ~region
    pixels[replaced] = 0
    spared = where(pixels, anatomy, [*ENCLOSED, *WALL])
    for other in np.setdiff1d(pixels, [0, value]):
        drawn = pixels == other
        parts, _ = ndimage.label(drawn, np.ones((3, 3)))
        spared |= drawn & ~np.isin(parts, parts[~region])
        pixels[left & ndimage.binary_fill_holes(drawn)] = other
    pixels[region & ~spared] = value


def _close_pinholes(pixels: np.ndarray, region: np.ndarray, anatomy: Anatomy, value: int) -> None:
    """A sliver between two contours that were meant to meet becomes blood, so that no wall is thicker than traced."""
    holes, _ = ndimage.label(ndimage.binary_fill_holes(pixels > 0) & (pixels == 0))
    wide = holes[ndimage.binary_erosion(holes > 0, np.ones((3, 3)))]
    blood = (pixels > 0) & ~where(pixels, anatomy, WALL)
    for number in np.setdiff1d(holes[ndimage.binary_dilation(region, iterations=2)], [0, *wide]):
        beside = pixels[ndimage.binary_dilation(holes == number) & blood]
        pixels[holes == number] = np.bincount(beside).argmax() if beside.size else value


def trace(pixels: np.ndarray, region: np.ndarray, anatomy: Anatomy, value: int) -> None:
    """Make `region` a structure's outline in `pixels`. The region of a wall is all within its outer contour."""
    name = anatomy.structures[value - 1]
    if name in ENCLOSED:
        _trace_cavity(pixels, region, anatomy, name)
    elif name in ENCLOSED.values():
        _trace_wall(pixels, region, anatomy, name)
    elif name in PART_OF and where(pixels, anatomy, [PART_OF[name]]).any():
        _trace_part(pixels, region, anatomy, name)
    else:
        _trace_other(pixels, region, anatomy, name)
    if anatomy.joined and name not in PART_OF:
        _close_pinholes(pixels, region, anatomy, value)


def _gone_around(stroke: np.ndarray, others: np.ndarray) -> np.ndarray:
    """What a stroke encloses but for a gap, alone or against `others`, and borders more than they do."""
    fence = stroke | others
    far = ndimage.distance_transform_edt(~fence) > WIDEST_GAP / 2
    within = ndimage.distance_transform_edt(ndimage.binary_fill_holes(~far)) > WIDEST_GAP / 2
    parts, _ = ndimage.label(within & ~fence)
    found = np.zeros_like(stroke)
    for number in np.setdiff1d(parts[far], 0):
        border = ndimage.binary_dilation(parts == number) & fence
        if 2 * stroke[border].sum() > border.sum():
            found |= parts == number
    return found


def paint(pixels: np.ndarray, indices: Sequence[int], anatomy: Anatomy, value: int) -> None:
    """Set the pixels at these flat indices. A ventricle has no hole, so what its stroke goes around is filled."""
    enclosed, stroke = ndimage.binary_fill_holes(pixels == value), np.zeros(pixels.shape, dtype=bool)
    stroke.flat[list(indices)] = True
    pixels[stroke] = value
    if value and (name := anatomy.structures[value - 1]) in VENTRICLES:
        pixels[_gone_around(stroke, (pixels > 0) & (pixels != value))] = value
        yields = (pixels == 0) | where(pixels, anatomy, WALL if name in ENCLOSED else ())
        pixels[ndimage.binary_fill_holes(pixels == value) & ~enclosed & yields] = value
