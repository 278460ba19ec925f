"""Naming a long-axis view by how its plane lies in the heart."""

import numpy as np
from nibabel.affines import apply_affine

from ...core.anatomy import LV, RV
from ...scans.grid import Grid

NAMES = ("2ch", "3ch", "4ch", "other")
# A view's angle about the long axis runs from the middle of the RV towards the inferior wall. The four-chamber view is
# usually at 20 degrees, the two-chamber at 85, and the three-chamber, through the aortic valve, at 140.
UP_TO_DEGREES = ((52, "4ch"), (112, "2ch"), (165, "3ch"), (180, "4ch"))
MOST_TILT = np.sin(np.radians(25))  # of the long axis out of the view
MOST_OFF_AXIS = 0.6  # of the LV's widest radius
CLEAR_TAPER = 0.03  # of the heart's length, from its middle to its centre of mass
# In a usual chest, in RAS.
TO_APEX = np.array([-0.62, 0.62, -0.48])
TO_RV = np.array([0.8, 0.6, 0.0])


def tapers_towards(areas: np.ndarray, least_taper: float = CLEAR_TAPER) -> int:
    """Which end is the apex, from a heart's area in each slice: 1 for the last, -1 for the first, and 0 if unclear."""
    if not (held := np.flatnonzero(areas)).size:
        return 0
    taper = (held[[0, -1]].mean() - np.average(np.arange(len(areas)), weights=areas)) / (np.ptp(held) + 1)
    return int(np.sign(taper)) if abs(taper) > least_taper else 0


def apex_side(heart: np.ndarray, least_taper: float = CLEAR_TAPER) -> int:
    """`tapers_towards`, of a mask (..., slices, rows, columns)."""
    areas = np.count_nonzero(heart, axis=(-1, -2)).reshape(-1, heart.shape[-3]).sum(axis=0)
    return tapers_towards(areas, least_taper)


def centre_of(heart: np.ndarray, value: int, grid: Grid) -> np.ndarray | None:
    """In RAS mm. `heart` is one `numbered` frame with the values of `HEART`."""
    inside = np.argwhere(heart == value)
    return apply_affine(grid.stack_affine, inside.mean(axis=0)) if len(inside) else None


def name_view(affine: np.ndarray, heart: np.ndarray, grid: Grid) -> str:
    """`affine` is as `LongAxis` has it."""
    normal, lv, rv = affine[:3, 0], centre_of(heart, LV, grid), centre_of(heart, RV, grid)
    if lv is None or abs(normal @ grid.normal) > MOST_TILT:
        return "other"
    radius_mm = np.sqrt(np.count_nonzero(heart == LV, axis=(1, 2)).max() * np.prod(grid.pixel_mm) / np.pi)
    if abs(normal @ (lv - affine[:3, 3])) > MOST_OFF_AXIS * radius_mm:
        return "other"
    to_apex = grid.normal * (apex_side(heart) or np.copysign(1, grid.normal @ TO_APEX))
    inferior = np.cross(to_apex, TO_RV if rv is None else rv - lv)
    septal, along = np.cross(inferior, to_apex), np.cross(normal, to_apex)
    degrees = np.degrees(np.arctan2(along @ inferior, along @ septal)) % 180
    return next(name for limit, name in UP_TO_DEGREES if degrees <= limit)
