"""The LV's wall in one frame: its thickness, by slice and by AHA segment (Cerqueira et al., 2002), and its length."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from contourpy import contour_generator
from scipy import ndimage
from scipy.spatial.distance import cdist

from ...anatomy import LV, MYO, RV
from .shapes import OPEN_SHARE, open_share

SMOOTHING = 1.0  # pixels; it takes the steps out of a contour
MARGIN = 5  # pixels around the wall
POINTS = 72  # of the endocardium; the epicardium has three times as many
ALONG_WALL = 9  # points that a thickness is averaged over, or the largest would be that of the noise
SMALLEST_CAVITY = 6  # pixels
TOUCHING_MM = 3.0  # the RV is at the septum if it lies this far outside the epicardium
# The segments of each level, from the middle of the septum by way of the anterior wall, and where the first begins.
LEVELS = (((2, 1, 6, 5, 4, 3), 0), ((8, 7, 12, 11, 10, 9), 0), ((14, 13, 16, 15), -45))
MIRRORED = (4, 3, 2, 1, 6, 5, 10, 9, 8, 7, 12, 11, 15, 14, 13, 16)  # with anterior and inferior changing places


class Wall(TypedDict):
    """Angles are those of complex numbers, column + i row. Lists by slice have None where the ring is not closed."""

    length_mm: list[float | None]  # by slice, half-way between the two contours
    thickness_mm: list[float | None]  # by slice, the mean
    thickest_mm: float
    # The rest needs an RV and three rings.
    segments_mm: list[float | None] | None  # 1 to 16, if the anterior wall lies at a higher angle than the septum
    septum: float | None  # the angle of its middle
    twist: float | None  # by how much the RV lies at a higher angle at the base than at the apex


class _Ring(NamedTuple):
    angles: np.ndarray  # of the endocardium's points, about the cavity's centre
    thickness_mm: np.ndarray  # at those
    length_mm: float
    septum: complex  # its direction, times the share of the epicardium that it takes up
    right: complex  # the direction of the RV, times its pixels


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


def _ring(piece: np.ndarray, pixel_mm: Sequence[float]) -> _Ring | None:
    if np.count_nonzero(piece == LV) < SMALLEST_CAVITY:
        return None
    [box] = ndimage.find_objects(((piece == LV) | (piece == MYO)).view(np.uint8))
    near = np.pad(piece, MARGIN)[tuple(slice(side.start, side.stop + 2 * MARGIN) for side in box)]
    if open_share(near) > OPEN_SHARE:
        return None
    inner, outer = _contour(near == LV, pixel_mm, POINTS), _contour((near == LV) | (near == MYO), pixel_mm, 3 * POINTS)
    if inner is None or outer is None:
        return None
    centre = inner.mean()
    thickness = cdist(*(points.view(float).reshape(-1, 2) for points in (inner, outer))).min(axis=1)
    ways = np.exp(1j * np.angle(outer - centre))
    beyond = outer + ways * max(TOUCHING_MM, 1.5 * max(pixel_mm))
    places = [beyond.imag / pixel_mm[0], beyond.real / pixel_mm[1]]
    at_rv = ndimage.map_coordinates((near == RV).astype(np.float32), places, order=1)
    corner = [side.start - MARGIN for side in box]
    right = (np.argwhere(piece == RV) - corner) @ [1j * pixel_mm[0], pixel_mm[1]] - centre
    return _Ring(
        angles=np.angle(inner - centre),
        thickness_mm=ndimage.uniform_filter1d(thickness, ALONG_WALL, mode="wrap"),
        length_mm=(_length(inner) + _length(outer[::3])) / 2,
        septum=complex((ways * at_rv).mean()),
        right=complex(np.exp(1j * np.angle(right)).sum()),
    )


def _segments(levels: Sequence[Sequence[_Ring]], septum: complex) -> list[float | None]:
    """A level that the RV does not reach takes the whole septum's direction."""
    found: dict[int, float | None] = {}
    for rings, (numbers, start) in zip(levels, LEVELS, strict=True):
        own = np.angle(sum(ring.septum for ring in rings) + 0.1 * septum / abs(septum) / len(levels))
        degrees = np.degrees(np.concatenate([ring.angles for ring in rings]) - own) - start
        places = (degrees // (360 / len(numbers))).astype(int) % len(numbers)
        thickness = np.concatenate([ring.thickness_mm for ring in rings])
        for place, number in enumerate(numbers):
            found[number] = round(float(thickness[places == place].mean()), 2) if place in places else None
    return [found[number] for number in sorted(found)]


def measure_wall(mask: np.ndarray, pixel_mm: Sequence[float]) -> Wall | None:
    """Of (slices, rows, columns), or None if no ring is closed. The base is the end where the heart is wider."""
    by_slice = [_ring(piece, pixel_mm) for piece in mask]
    if not (rings := [ring for ring in by_slice if ring]):
        return None
    wall = Wall(
        length_mm=[round(ring.length_mm, 2) if ring else None for ring in by_slice],
        thickness_mm=[round(float(ring.thickness_mm.mean()), 3) if ring else None for ring in by_slice],
        thickest_mm=round(float(max(ring.thickness_mm.max() for ring in rings)), 2),
        segments_mm=None,
        septum=None,
        twist=None,
    )
    if len(rings) < len(LEVELS) or not (septum := sum(ring.septum for ring in rings)):
        return wall
    areas = [np.count_nonzero(piece) for piece, ring in zip(mask, by_slice, strict=True) if ring]
    half = len(rings) // 2
    rings = rings if sum(areas[:half]) >= sum(areas[-half:]) else rings[::-1]
    thirds = ((np.arange(len(rings)) + 0.5) * len(LEVELS) / len(rings)).astype(int)
    levels = [[ring for ring, third in zip(rings, thirds, strict=True) if third == n] for n in range(len(LEVELS))]
    reached = [ring.right for ring in rings if ring.right]
    half = max(1, len(reached) // 2)
    wall["segments_mm"], wall["septum"] = _segments(levels, septum), round(float(np.angle(septum)), 3)
    wall["twist"] = round(float(np.angle(sum(reached[:half]) * np.conj(sum(reached[-half:])))), 3)
    return wall
