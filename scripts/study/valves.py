"""Setting a valve from a reader's points, and cutting the masks at its planes."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from ..core.anatomy import HEART, VENTRICLES, WALL
from ..core.faults import InputError
from ..measures.beat import Moment
from ..measures.cardiac.chambers import apex_side
from ..measures.cardiac.valves import planes_through
from ..measures.record import LongAxis, Record, Valve
from ..measures.view import View
from ..scans.grid import Grid
from .tracing import where

LOGGED = ("structure", "scan", "place", "voxels", "height", "apex")  # of a `Valve`
BOUNDED = {"LV": ("LV", *WALL), "RV": ("RV",)}  # what each valve cuts
IN_LPS = "They fit as DICOM's LPS, and must be in the mask's RAS: negate x and y"
MOST_POINTS = 1000
FAR_MM = 50  # from the ventricle: a mask that lacks two slices at the base is nearer
LEAST_SPAN_MM = 5  # points that lie closer together, or closer to one line, leave the plane's tilt to chance
DEEPEST_MM = 20  # twice the height of a valve's saddle
IN_VIEW_MM = 4  # half a slice's thickness
STEEPEST_DEGREES = 50  # between a valve and the slices
LEAST_KEPT = 0.1  # of the ventricle
LEAST_GAP_MM = 3
PLAINLY_NEARER_MM = 10


def _parsed(points: Any) -> np.ndarray:
    rows = points
    if isinstance(points, str):
        rows = [re.split(r"[,\s]+", row.strip(" \t\n()[]")) for row in points.split(";") if row.strip()]
    try:
        array = np.array(rows, dtype=float)
    except (ValueError, TypeError, OverflowError):
        array = np.empty(0)
    if array.ndim != 2 or array.shape[1] != 3 or not np.isfinite(array).all():
        raise InputError('give the points as "x,y,z;x,y,z;x,y,z", each three numbers in mm')
    if not 2 <= len(array) <= MOST_POINTS:
        raise InputError(f"a valve takes 3 to {MOST_POINTS} points, or two in a long-axis view, and not {len(array)}")
    return array


def _in_mm(voxels: Any, grid: Grid) -> np.ndarray:
    """True millimetres, which those of ACDC's affine are not."""
    return apply_affine(grid.true_stack_affine, voxels)


def _distances_mm(voxels: np.ndarray, inside: np.ndarray, grid: Grid) -> np.ndarray:
    """From each of the `voxels` to the nearest of those `inside`."""
    heart_mm = _in_mm(inside, grid)
    return np.array([np.linalg.norm(heart_mm - place, axis=1).min() for place in _in_mm(voxels, grid)])


def _off_view_mm(points: np.ndarray, view: LongAxis) -> float:
    return float(np.abs(apply_affine(np.linalg.inv(view.affine), points)[:, 0]).max())


def _normal(points: np.ndarray, views: Sequence[LongAxis], grid: Grid) -> np.ndarray:
    """Of the plane that fits the points, in true mm."""
    to_mm = grid.true_stack_affine @ np.linalg.inv(grid.stack_affine)
    places = apply_affine(to_mm, points)
    ways = np.linalg.svd(places - places.mean(axis=0))[2]
    length_mm, width_mm, depth_mm = np.ptp(places @ ways.T, axis=0)
    if length_mm < LEAST_SPAN_MM:
        raise InputError(f"the points lie within {length_mm:.1f} mm of each other, and give no plane")
    if len(points) > 2:
        if width_mm < LEAST_SPAN_MM:
            raise InputError("the points lie on one line, and give no plane; add one to the side of it")
        if depth_mm > DEEPEST_MM:
            raise InputError(f"the points lie {depth_mm:.0f} mm apart across their best plane, and give none")
        return ways[2]
    if not views:
        raise InputError("two points give a plane only in a long-axis view, and this subject has none; give three")
    view = min(views, key=lambda view: _off_view_mm(points, view))
    if (off_mm := _off_view_mm(points, view)) > IN_VIEW_MM:
        cause = f"these lie up to {off_mm:.0f} mm off the nearest ({view.name})"
        raise InputError(f"two points give a plane only in one long-axis view, and {cause}; give three")
    normal = np.cross(ways[0], to_mm[:3, :3] @ np.array(view.affine)[:3, 0])
    return normal / max(np.linalg.norm(normal), 1e-12)


def _height(voxels: np.ndarray, normal: np.ndarray, grid: Grid) -> list[float]:
    """As `Plane.height`."""
    tilt = np.degrees(np.arccos(min(abs(normal @ grid.normal), 1.0)))
    if tilt > STEEPEST_DEGREES:
        steep = f"tilted {tilt:.0f} degrees from the slices, and a valve's is under {STEEPEST_DEGREES}"
        advice = ". Give points around the valve's ring, and of one long-axis view only two" if len(voxels) > 2 else ""
        raise InputError(f"the points' plane is {steep}{advice}")
    slopes = normal @ grid.true_stack_affine[:3, :3]
    return (np.array([slopes @ voxels.mean(axis=0), -slopes[1], -slopes[2]]) / slopes[0]).tolist()


def _kept(height: Sequence[float], apex: int, slices: Any, rows: Any, columns: Any) -> np.ndarray:
    """The share of each of these voxels that lies on the apex's side."""
    return np.clip(0.5 + apex * (slices - height[0] - height[1] * rows - height[2] * columns), 0, 1)


def make_valve(
    structure: Any, points: Any, moment: Moment, mask: np.ndarray, grid: Grid, records: Sequence[Record]
) -> Valve:
    """From points in the mm of the mask's affine, as text or as a list. `records` are all of the subject's."""
    name, record = str(structure).upper(), moment.record
    if name not in VENTRICLES:
        raise InputError(f"there is no valve of {structure}; say LV or RV")
    if not grid.spacing_mm or record.slices < 2:
        raise InputError(f"{record.name} has one slice or no voxel size, so it has no volume that a valve could cut")
    given = _parsed(points)
    if not len(inside := np.argwhere(where(mask[moment.place], record.anatomy, [name]))):
        raise InputError(f"{record.name} has no {name} in that frame; draw it first")
    views = [view for own in records for view in own.long_axes]

    def through(points: np.ndarray) -> Valve:
        voxels = apply_affine(np.linalg.inv(grid.stack_affine), points.clip(-1e9, 1e9))
        if (off_mm := _distances_mm(voxels, inside, grid)).max() > FAR_MM:
            cause = f"point {off_mm.argmax() + 1} lies {off_mm.max():.0f} mm from the {name}"
            raise InputError(f"{cause}, too far from the heart for a valve")
        height = _height(voxels, _normal(points, views, grid), grid)
        above = _kept(height, 1, *inside.T).mean()
        apex = apex_side(where(mask, record.anatomy, HEART)) or (1 if above > 0.5 else -1)
        if (above if apex > 0 else 1 - above) < LEAST_KEPT:
            raise InputError(f"the points lie at the apex: their plane leaves under {LEAST_KEPT:.0%} of the {name}")
        return Valve(name, record.name, moment.place, voxels.tolist(), height, apex)

    def aside_mm(valve: Valve) -> float:
        """As seen along the long axis, so that slices which the mask lacks do not count."""
        return _distances_mm(np.multiply(valve.voxels, (0, 1, 1)), inside * (0, 1, 1), grid).mean()

    # A heart lies near the scanner's origin, so points in DICOM's coordinates may well give a plane, and a wrong one.
    negated = None
    with suppress(InputError):
        negated = through(given * (-1, -1, 1))
    try:
        valve = through(given)
    except InputError as error:
        raise InputError(f"{error}. {IN_LPS}" if negated else str(error)) from error
    if negated and aside_mm(valve) - aside_mm(negated) > PLAINLY_NEARER_MM:
        raise InputError(f"the points lie {aside_mm(valve):.0f} mm beside the {name}. {IN_LPS}")
    return placed(valve, record, mask[moment.place], grid)


def placed(valve: Valve, record: Record, mask: np.ndarray, grid: Grid) -> Valve:
    """With what depends on the grid, and on its frame's mask."""
    points_mm, to_apex = _in_mm(valve.voxels, grid), valve.apex * grid.normal
    hinge_mm, tip_mm = points_mm.mean(axis=0), None
    if len(lv := np.argwhere(where(mask, record.anatomy, BOUNDED["LV"]))):
        last = lv[valve.apex * lv[:, 0] == (valve.apex * lv[:, 0]).max()]
        tip_mm = _in_mm(last.mean(axis=0) + np.array([valve.apex / 2, 0, 0]), grid).tolist()
        if valve.structure == "RV":  # TAPSE is that of the free wall's hinge
            off_axis_mm = np.linalg.norm(np.cross(points_mm - _in_mm(lv.mean(axis=0), grid), to_apex), axis=1)
            hinge_mm = points_mm[off_axis_mm.argmax()]
    points = apply_affine(grid.stack_affine, valve.voxels).round(3).tolist()
    centre_mm, level_mm = points_mm.mean(axis=0).tolist(), float(hinge_mm @ to_apex)
    return replace(valve, points=points, centre_mm=centre_mm, level_mm=level_mm, tip_mm=tip_mm)


def keep_furthest(pixels: np.ndarray, value: int, depths: np.ndarray, count: int) -> None:
    """Of a structure in one slice, keep so many pixels: those of the greatest `depths`."""
    rows, columns = np.nonzero(pixels == value)
    beyond = np.argsort(-depths[rows, columns], kind="stable")[count:]
    pixels[rows[beyond], columns[beyond]] = 0


def cut_at_valves(
    structure: str, valves: Sequence[Valve], uncut: Mapping[str, np.ndarray], grids: Mapping[str, Grid], view: View
) -> dict[str, np.ndarray]:
    masks = {name: mask.copy() for name, mask in uncut.items()}
    own = view.curve[0].record.anatomy.structures
    for name, planes in planes_through(valves, view).items():
        for plane in (plane for plane in planes if plane.weight == 1):
            for index, pixels in enumerate(masks[name][plane.place]):
                rows, columns = np.indices(pixels.shape)
                depths = plane.apex * (index - plane.height[0] - plane.height[1] * rows - plane.height[2] * columns)
                for value in filter(None, map(own.value, BOUNDED[structure])):
                    keep_furthest(pixels, value, depths, round(np.clip(0.5 + depths[pixels == value], 0, 1).sum()))
    return masks
