"""A phantom's beating ventricles. A shape is the distance to its outline in mm, negative inside.

x runs from the septum to the lateral wall, y from anterior to inferior, and z from the resting base to the apex.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.optimize import brentq

Points = tuple[np.ndarray, np.ndarray, np.ndarray]  # x, y and z, which broadcast to (slices, rows, columns)
Millimetres = np.ndarray | float

END_SYSTOLE = 5 / 14  # of the beat
APEX_WALL_MM = 6
# The share of the stroke volume that is out, over the beat: ejection, early filling, diastasis and the atrial kick.
ejected = PchipInterpolator([0, 0.17, END_SYSTOLE, 0.43, 0.64, 0.82, 1], [0, 0.6, 1, 0.92, 0.3, 0.22, 0])


def ellipse(x: np.ndarray, y: np.ndarray, half_x: Millimetres, half_y: Millimetres) -> np.ndarray:
    """Its distances are exact for a circle, and near enough for the rest."""
    return (np.sqrt((x / half_x) ** 2 + (y / half_y) ** 2) - 1) * np.minimum(half_x, half_y)


def _taper(depth: np.ndarray) -> np.ndarray:
    """A ventricle's width as a share of its widest, from the base (0) to the apex (1)."""
    return np.sqrt(np.maximum(1 - np.abs(depth) ** 3, 1e-6))


class Ventricles(NamedTuple):
    lv: np.ndarray
    epicardium: np.ndarray
    rv: np.ndarray
    papillary: np.ndarray
    below_base_mm: np.ndarray  # for each slice; the shapes hold where it is positive

    def masks(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """RV, myocardium and LV. Papillary muscles count as blood."""
        rv, epicardium, lv = ((shape < 0) & (self.below_base_mm > 0) for shape in (self.rv, self.epicardium, self.lv))
        return rv, epicardium & ~lv, lv


@dataclass(frozen=True)
class Heart:
    """Its sizes are the LV's at end-diastole."""

    radius_mm: float
    length_mm: float
    wall_mm: float
    ejection_fraction: float
    rv_squeeze: float = 0.0  # the share of its width that the RV loses in systole

    def ventricles(self, points: Points, contraction: float) -> Ventricles:
        """`contraction` is 0 at end-diastole and 1 at end-systole. The base descends, and the apex stays."""
        x, y, z = points
        emptied = self.ejection_fraction * contraction
        base = 0.25 * self.length_mm * emptied
        length = self.length_mm - base
        # Cavity and epicardium have one form, so their volumes go as radius^2 x length. The muscle keeps its own.
        cavity = self.radius_mm**2 * self.length_mm
        whole = (self.radius_mm + self.wall_mm) ** 2 * (self.length_mm + APEX_WALL_MM)
        inner = (cavity * (1 - emptied) / length) ** 0.5
        outer = ((whole - cavity * emptied) / (length + APEX_WALL_MM)) ** 0.5

        depth, from_axis = (z - base) / length, np.sqrt(x**2 + y**2)
        lv_radius, outer_radius = inner * _taper(depth), outer * _taper((z - base) / (length + APEX_WALL_MM))
        lv = np.maximum(from_axis - lv_radius, z - self.length_mm)
        epicardium = np.maximum(from_axis - outer_radius, z - self.length_mm - APEX_WALL_MM)
        papillary_radius = 5 - 40 * (depth - 0.52) ** 2
        papillary = np.sqrt((x - 0.55 * lv_radius) ** 2 + (np.abs(y) - 0.55 * lv_radius) ** 2) - papillary_radius

        # An ellipse about the septum, bent around the LV, less the LV. It is widest a little below the base.
        size = self.radius_mm * _taper(depth / 0.93) * (0.98 - 0.4 * np.abs(depth - 0.25))
        squeeze = self.rv_squeeze * contraction
        across, along = x + 0.85 * outer_radius - 0.004 * y**2, y - 4 - 6 * depth
        rv = ellipse(across, along, 1.45 * size * (1 - squeeze), 1.8 * size * (1 - 0.5 * squeeze))
        rv = np.maximum(np.maximum(rv, -epicardium), z - base - 0.93 * length)
        return Ventricles(lv, epicardium, rv, papillary, z - base)

    def balanced(self, points: Points) -> Self:
        """This heart with an RV that pumps as much as its LV, counted at `points`."""
        rv_ed, _, lv_ed = map(np.count_nonzero, self.ventricles(points, 0).masks())

        def surplus(squeeze: float) -> int:
            rv_es, _, lv_es = map(np.count_nonzero, replace(self, rv_squeeze=squeeze).ventricles(points, 1).masks())
            return int((rv_ed - rv_es) - (lv_ed - lv_es))

        return replace(self, rv_squeeze=brentq(surplus, -0.2, 0.9, xtol=0.005))
