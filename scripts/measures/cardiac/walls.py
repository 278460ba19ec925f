"""The LV's wall in one frame: in each slice, its thickness by direction, its length, and where the RV lies."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
from contourpy import contour_generator
from scipy import ndimage

from ...core.anatomy import LV, MYO, RV

SMOOTHING = 1.0  # pixels; it takes the steps out of a contour
MARGIN = 5  # pixels around the wall
POINTS = 72  # of the endocardium; the epicardium has three times as many
DIRECTIONS = 24  # equal sectors about the cavity's centre, the first of which starts at angle 0
SMALLEST_CAVITY = 6  # pixels
TOUCHING_MM = 3.0  # the RV is at the septum if it lies this far outside the epicardium
CLOSED = 0.75  # the share of its directions that a ring needs to give the largest thickness
# A ring's weight rises from 0 to 1 between these.
CAVITY_RADIUS_MM = (3.0, 9.0)  # a slice cuts the apical cap at a slant, and a tiny cavity has no sure outline
MEASURED_SHARE = (0.3, 0.9)  # of its directions


class Ring(TypedDict):
    """Directions are those of complex numbers, column + i row, and are stored as [real, imaginary]."""

    thickness_mm: list[float | None]  # by direction; None at an opening and beside it
    length_mm: float  # half-way between the two contours
    weight: float  # from 0 to 1: how far its contours can be relied on
    septum: list[float]  # its direction, times the share of the epicardium that it takes up
    right: list[float]  # the direction of the RV, times its pixels


class Wall(TypedDict):
    rings: list[Ring | None]  # by slice; None where there is no cavity
    thickest_mm: float | None  # over an eighth of a ring
    pixel_mm: float  # its longer side; 0 if unknown


def stored_direction(direction: complex) -> list[float]:
    return [round(float(direction.real), 3), round(float(direction.imag), 3)]


def _contour(region: np.ndarray, pixel_mm: Sequence[float], count: int) -> np.ndarray | None:
    """The longest outline, as evenly spaced complex points in mm."""
    smooth = ndimage.gaussian_filter(region.astype(np.float32), SMOOTHING, mode="constant", truncate=3)
    if not (lines := contour_generator(z=smooth).lines(0.5)):
        return None
    line = max(map(np.asarray, lines), key=len) @ [pixel_mm[1], 1j * pixel_mm[0]]
    along = np.concatenate([[0], np.abs(np.diff(line)).cumsum()])
    return np.interp(np.linspace(0, along[-1], count, endpoint=False), along, line)


def _length(points: np.ndarray) -> float:
    return float(np.abs(points - np.roll(points, 1)).sum())


def _distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each point to the nearest of the others."""
    return np.abs(points[:, None] - others).min(axis=1, initial=np.inf)


def _profile(inner: np.ndarray, outer: np.ndarray, openings: np.ndarray, pixel_mm: float) -> np.ndarray:
    """The thickness by direction. Within a wall's thickness of an opening it is NaN: the nearest edge is the gap's."""
    thickness, to_opening = _distances(inner, outer), _distances(inner, openings)
    walled = thickness[to_opening > 2 * pixel_mm]
    thickness[to_opening <= pixel_mm + (np.median(walled) if walled.size else np.inf)] = np.nan
    angles = (np.arange(POINTS) + 0.5) * 2 * np.pi / POINTS
    by_angle = np.interp(angles, np.angle(inner - inner.mean()), thickness, period=2 * np.pi)
    return by_angle.reshape(DIRECTIONS, -1).mean(axis=1)


def _ring(piece: np.ndarray, pixel_mm: Sequence[float]) -> Ring | None:
    if (cavity_pixels := np.count_nonzero(piece == LV)) < SMALLEST_CAVITY:
        return None
    [box] = ndimage.find_objects(((piece == LV) | (piece == MYO)).view(np.uint8))
    near = np.pad(piece, MARGIN)[tuple(slice(side.start, side.stop + 2 * MARGIN) for side in box)]
    within = (near == LV) | (near == MYO)
    inner, outer = _contour(near == LV, pixel_mm, POINTS), _contour(within, pixel_mm, 3 * POINTS)
    if inner is None or outer is None:
        return None
    to_mm = np.array([1j * pixel_mm[0], pixel_mm[1]])
    openings = np.argwhere(ndimage.binary_dilation(near == LV) & ~ndimage.binary_fill_holes(within)) @ to_mm
    profile = _profile(inner, outer, openings, max(pixel_mm))
    radius_mm = np.sqrt(cavity_pixels * pixel_mm[0] * pixel_mm[1] / np.pi)
    measured = np.isfinite(profile).mean()
    weight = np.interp(radius_mm, CAVITY_RADIUS_MM, (0, 1)) * np.interp(measured, MEASURED_SHARE, (0, 1))

    centre = inner.mean()
    ways = np.exp(1j * np.angle(outer - centre))
    beyond = outer + ways * max(TOUCHING_MM, 1.5 * max(pixel_mm))
    places = [beyond.imag / pixel_mm[0], beyond.real / pixel_mm[1]]
    at_rv = ndimage.map_coordinates((near == RV).astype(np.float32), places, order=1)
    corner = [side.start - MARGIN for side in box]
    right = (np.argwhere(piece == RV) - corner) @ to_mm - centre
    return Ring(
        thickness_mm=[None if np.isnan(value) else round(value, 1) for value in profile.tolist()],
        length_mm=round((_length(inner) + _length(outer[::3])) / 2, 2),
        weight=round(float(weight), 2),
        septum=stored_direction((ways * at_rv).mean()),
        right=stored_direction(np.exp(1j * np.angle(right)).sum()),
    )


def _thickest(rings: Sequence[Ring]) -> float | None:
    profiles = np.array([ring["thickness_mm"] for ring in rings], dtype=float)
    closed = profiles[np.isfinite(profiles).mean(axis=1) >= CLOSED]
    eighths = np.mean([np.roll(closed, shift, axis=1) for shift in range(DIRECTIONS // 8)], axis=0)
    return round(float(np.nanmax(eighths)), 2) if closed.size else None


def measure_wall(
    mask: np.ndarray, pixel_mm: Sequence[float], known: Mapping[int, Ring | None] | None = None
) -> Wall | None:
    """Of (slices, rows, columns), or None if no slice has a wall to measure. `known` rings are not measured again."""
    by_slice = [known[n] if known and n in known else _ring(piece, pixel_mm) for n, piece in enumerate(mask)]
    if not (rings := [ring for ring in by_slice if ring and ring["weight"]]):
        return None
    return Wall(rings=by_slice, thickest_mm=_thickest(rings), pixel_mm=round(float(max(pixel_mm)), 3))
