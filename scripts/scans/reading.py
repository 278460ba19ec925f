"""The one boundary for reading scans and labels: every fault leaves it with the file's name and the cause."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..faults import InputError
from ..structures import LabelOrder, class_of, parse_label_order
from .grid import Grid, grid_of
from .nifti import open_nifti

# Limits, checked from the header before anything is allocated. A large real cine is 512 x 512 x 20 x 50.
MAX_SHAPE = {"frames": 256, "slices": 256, "rows": 2048, "columns": 2048}
MAX_VOXELS = 2**29
MIN_SIDE = 16
FIELD_MM = (30.0, 1000.0)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error


def _check_limits(grid: Grid) -> None:
    for (name, limit), extent in zip(MAX_SHAPE.items(), grid.shape, strict=True):
        if extent > limit:
            raise InputError(f"oversize: it has {extent} {name}, and the limit is {limit}")
    if math.prod(grid.shape) > MAX_VOXELS:
        raise InputError(f"oversize: it has {math.prod(grid.shape):,} voxels, and the limit is {MAX_VOXELS:,}")
    if min(grid.shape) < 1 or min(grid.shape[2:]) < MIN_SIDE:
        raise InputError(f"too small: its shape is {grid.file_shape}, and a slice needs {MIN_SIDE} pixels a side")


def _check_field(grid: Grid) -> None:
    if grid.spacing_mm is not None:
        height, width = np.multiply(grid.shape[2:], grid.spacing_mm[1:])
        if min(height, width) < FIELD_MM[0] or max(height, width) > FIELD_MM[1]:
            raise InputError(
                f"its slices measure {height:.4g} x {width:.4g} mm, outside {FIELD_MM[0]:g} to {FIELD_MM[1]:g} mm; "
                "check the voxel size and units in its header"
            )


def _open(path: Path) -> tuple[Grid, Callable[[], np.ndarray]]:
    if path.stat().st_size == 0:
        raise InputError("the file is empty")
    header, read = open_nifti(path)
    grid = grid_of(header)
    _check_limits(grid)
    if header.get_data_dtype().kind not in "iufc":
        raise InputError("it holds colours, not MR intensities")
    return grid, read


def read_grid(path: Path) -> Grid:
    with _naming(path):
        return _open(path)[0]


def read_scan(path: Path) -> tuple[np.ndarray, Grid]:
    """Finite float32 voxels (frames, slices, rows, columns), and their grid."""
    with _naming(path):
        grid, read = _open(path)
        _check_field(grid)
        voxels = read()
        voxels = grid.to_stack((np.abs(voxels) if np.iscomplexobj(voxels) else voxels).astype(np.float32, copy=False))
        finite = np.isfinite(voxels)
        if not finite.any():
            raise InputError("every voxel is NaN or infinite")
        if not finite.all():  # some tools mark what lies outside the field of view this way
            voxels[~finite] = voxels[finite].min()
        if voxels.min() == voxels.max():
            raise InputError(f"it is constant: every voxel is {voxels.min():g}")
        return voxels, grid


def _align(values: np.ndarray, own: Grid, scan: Grid) -> np.ndarray:
    """A label goes by its own header where that says how it lies, and else voxel for voxel with its scan."""
    if values.shape == scan.file_shape and not (own.placed and scan.placed):
        return scan.to_stack(values)
    if own.shape != scan.shape:
        raise InputError(f"its shape is {own.file_shape}, but its scan's is {scan.file_shape}")
    if own.placed and scan.placed:
        tolerance = np.linalg.norm(scan.header.get_best_affine()[:3, :3], axis=0).max() / 2
        if not np.allclose(np.diff(own.corners(), axis=0), np.diff(scan.corners(), axis=0), atol=tolerance):
            raise InputError("it does not lie on its scan: their headers give other axes or voxel sizes")
    return own.to_stack(values)


def read_label(path: Path, scan: Grid, label_order: LabelOrder) -> np.ndarray:
    """The network's classes, as uint8 (frames, slices, rows, columns) on the grid of the scan."""
    structures = parse_label_order(label_order)
    with _naming(path):
        own, read = _open(path)
        values = _align(read(), own, scan)
        found = np.unique(values)
        known = np.isclose(found[:, None], np.arange(len(structures) + 1), atol=0.02).any(axis=1)
        if not known.all():
            raise InputError(
                f"it holds unknown values, such as {found[~known][0]:g}; "
                f"with label_order {','.join(structures)} a label holds 0 to {len(structures)}"
            )
        classes = np.array([0, *map(class_of, structures)], dtype=np.uint8)
        return classes[np.rint(values).astype(np.uint8)]
