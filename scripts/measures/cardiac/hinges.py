"""From a reader's points on a valve's hinges to its plane, and the refusal of points that cannot be that valve."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from ...core.anatomy import HEART, VENTRICLES, where
from ...core.faults import InputError
from ...scans.grid import Grid
from ..beat import Moment
from ..record import LongAxis, Record, Valve
from .chambers import apex_side
from .cutting import BOUNDED, Plane, kept_share

IN_LPS = "They fit as DICOM's LPS, and must be in the mask's RAS: negate x and y"
MOST_POINTS = 1000
FAR_MM = 50  # from the ventricle: a mask that lacks two slices at the base is nearer
ASIDE_MM = 25  # the same as seen along the long axis. The other valve's far hinge lies about 45 mm aside
LEAST_SPAN_MM = 5  # points that lie closer together, or closer to one line, leave the plane's tilt to chance
DEEPEST_MM = 20  # twice the height of a valve's saddle
IN_VIEW_MM = 4  # half a slice's thickness
STEEPEST_DEGREES = 50  # between a valve and the slices
LEAST_KEPT = 0.5  # of the ventricle. A plane halfway along it leaves about 0.4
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


def _by_view(points: np.ndarray, views: Sequence[LongAxis]) -> dict[str, slice]:
    """The points, pair by pair, under the names of the views that they lie in. Any others are one unnamed group."""
    names = [view.name for view in views]
    labels = [name if names.count(name) == 1 else f"view {number}" for number, name in enumerate(names, 1)]
    groups = {}
    for pair in (slice(start, start + 2) for start in range(0, len(points), 2) if views):
        off_mm = [_off_view_mm(points[pair], view) for view in views]
        if min(off_mm) <= IN_VIEW_MM:
            groups[labels[np.argmin(off_mm)]] = pair
    return groups if 2 * len(groups) == len(points) else {"": slice(None)}


def _aside_mm(voxels: Any, region: np.ndarray, grid: Grid) -> np.ndarray:
    """From each of the `voxels` to a region as seen along the long axis, so that slices which it lacks do not count."""
    shadow = np.argwhere(region.any(axis=0, keepdims=True))
    return _distances_mm(np.multiply(voxels, (0, 1, 1)), shadow, grid)


def _kept_voxels(valve: Valve, region: np.ndarray) -> float:
    return float(kept_share(Plane(valve.height, valve.apex).depth(*np.nonzero(region))).sum())


def _refuse_the_wrong_place(valve: Valve, record: Record, frame: np.ndarray, grid: Grid) -> None:
    name, [other] = valve.structure, set(VENTRICLES) - {valve.structure}
    region, other_region = (where(frame, record.anatomy, [ventricle]) for ventricle in (name, other))
    middle = [np.mean(valve.voxels, axis=0)]
    if other_region.any() and _aside_mm(middle, other_region, grid)[0] < _aside_mm(middle, region, grid)[0]:
        raise InputError(f"the points lie over the {other}, so they are not the hinges of the {name}'s valve")
    if (aside_mm := _aside_mm(valve.voxels, region, grid)).max() > ASIDE_MM:
        raise InputError(f"point {aside_mm.argmax() + 1} lies {aside_mm.max():.0f} mm beside the {name}")
    if (kept := _kept_voxels(valve, region) / np.count_nonzero(region)) < LEAST_KEPT:
        cause = f"the points' plane runs through the {name}, and leaves only {kept:.0%} of it"
        raise InputError(f"{cause}. If the mask goes on into the atrium, remove those slices first")


def make_valve(
    name: str, points: Any, moment: Moment, mask: np.ndarray, grid: Grid, views: Sequence[LongAxis]
) -> Valve:
    """From points in the mm of the mask's affine, as text or as a list. `mask` is the scan's, with no valve's cut."""
    record, frame = moment.record, mask[moment.place]
    if not grid.spacing_mm or record.slices < 2:
        raise InputError(f"{record.name} has one slice or no voxel size, so it has no volume that a valve could cut")
    given, region = _parsed(points), where(frame, record.anatomy, [name])
    if not region.any():
        raise InputError(f"{record.name} has no {name} in that frame; draw it first")
    if name == "RV" and "2ch" in _by_view(given, views):
        raise InputError("the two-chamber view does not show the RV's valve; set that in the four-chamber view")
    inside, apex = np.argwhere(region), apex_side(where(mask, record.anatomy, HEART))

    def through(points: np.ndarray) -> Valve:
        voxels = apply_affine(np.linalg.inv(grid.stack_affine), points.clip(-1e9, 1e9))
        if (off_mm := _distances_mm(voxels, inside, grid)).max() > FAR_MM:
            cause = f"point {off_mm.argmax() + 1} lies {off_mm.max():.0f} mm from the {name}"
            raise InputError(f"{cause}, too far from the heart for a valve")
        height = _height(voxels, _normal(points, views, grid), grid)
        larger_side = 1 if Plane(height, 1).depth(*inside.T).mean() > 0 else -1
        valve = Valve(name, record.name, moment.place, voxels.tolist(), height, apex or larger_side)
        _refuse_the_wrong_place(valve, record, frame, grid)
        return valve

    # A heart lies near the scanner's origin, so points in DICOM's coordinates may well give a plane, and a wrong one.
    negated = None
    with suppress(InputError):
        negated = through(given * (-1, -1, 1))
    try:
        valve = through(given)
    except InputError as error:
        raise InputError(f"{error}. {IN_LPS}" if negated else str(error)) from error
    if negated:
        aside_mm, negated_mm = (_aside_mm(x.voxels, region, grid).mean() for x in (valve, negated))
        if aside_mm - negated_mm > PLAINLY_NEARER_MM:
            raise InputError(f"the points lie {aside_mm:.0f} mm beside the {name}. {IN_LPS}")
    return valve


def _hinges_mm(valve: Valve, groups: dict[str, slice], lv: np.ndarray, grid: Grid) -> dict[str, np.ndarray]:
    """What moves, by view: the middle of the mitral hinges, or the tricuspid hinge on the free wall."""
    points_mm = _in_mm(valve.voxels, grid)
    if valve.structure == "LV" or not lv.size:
        return {view: points_mm[pair].mean(axis=0) for view, pair in groups.items()}
    off_axis_mm = np.linalg.norm(np.cross(points_mm - _in_mm(lv.mean(axis=0), grid), grid.normal), axis=1)
    tricuspid = {"4ch": groups["4ch"]} if "4ch" in groups else groups  # another view may show the pulmonary valve
    return {view: points_mm[pair][off_axis_mm[pair].argmax()] for view, pair in tricuspid.items()}


def placed(
    valve: Valve, record: Record, mask: np.ndarray, uncut: np.ndarray, grid: Grid, views: Sequence[LongAxis]
) -> Valve:
    """With what follows from the grid, and from its frame's `mask`, which is `uncut` before any valve."""
    points, tip_mm = apply_affine(grid.stack_affine, valve.voxels), None
    if (lv := np.argwhere(where(uncut, record.anatomy, BOUNDED["LV"]))).size:
        last = lv[valve.apex * lv[:, 0] == (valve.apex * lv[:, 0]).max()]
        tip_mm = _in_mm(last.mean(axis=0) + np.array([valve.apex / 2, 0, 0]), grid).tolist()
    counted, drawn = (where(frame, record.anatomy, [valve.structure]) for frame in (mask, uncut))
    kept, held = _kept_voxels(valve, drawn), np.flatnonzero(counted.any(axis=(1, 2)))
    levels = valve.apex * (held - np.mean(valve.voxels, axis=0)[0])  # in slices from the valve, towards the apex
    return replace(
        valve,
        points=points.round(3).tolist(),
        hinges_mm={view: mm.tolist() for view, mm in _hinges_mm(valve, _by_view(points, views), lv, grid).items()},
        to_apex=(valve.apex * grid.normal).tolist(),
        tip_mm=tip_mm,
        cut_share=1 - kept / np.count_nonzero(drawn) if drawn.any() else 0.0,
        short_mm=float((levels.min() - 0.5) * grid.slice_mm) if held.size else 0.0,
        beyond_voxels=np.count_nonzero(counted & drawn) - kept,
    )
