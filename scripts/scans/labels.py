"""Reading a label onto the grid of its scan, as the network's classes."""

from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from ..faults import InputError
from ..structures import LabelOrder, class_of, parse_label_order
from . import hdf5, nrrd
from .grid import Grid
from .reading import Source, checked_grid, naming, open_file


def _align(values: np.ndarray, own: Grid, scan: Grid) -> np.ndarray:
    """A label goes by its own header where that says how it lies, and else voxel for voxel with its scan."""
    tolerance = nib.affines.voxel_sizes(scan.header.get_best_affine()).max() / 2
    comparable = own.shape == scan.shape
    if comparable and np.allclose(own.corners(), scan.corners(), atol=tolerance):
        return own.to_stack(values)
    if np.squeeze(values).shape == tuple(n for n in scan.file_shape if n > 1) and (
        scan.over_time or not (own.placed and scan.placed)
    ):
        return scan.to_stack(values)
    if not comparable:
        raise InputError(f"its shape is {own.file_shape}, but its scan's is {scan.file_shape}")
    if not np.allclose(np.diff(own.corners(), axis=0), np.diff(scan.corners(), axis=0), atol=tolerance):
        raise InputError("it does not lie on its scan: their headers give other axes or voxel sizes")
    return own.to_stack(values)


def _place(classes: np.ndarray, own: Grid, scan: Grid) -> np.ndarray:
    """Slicer may crop a segmentation to what is drawn, or draw on a grid of its own."""
    if scan.shape[0] > 1:
        raise InputError("a segmentation of one volume does not say which frame of the cine it is drawn on")
    if classes.shape == scan.file_shape[:3] and not (own.placed and scan.placed):
        return scan.to_stack(classes)
    extent = (*scan.file_shape, 1)[:3]
    to_own = np.linalg.inv(own.header.get_best_affine()) @ scan.affine_mm
    for box in ndimage.find_objects(np.atleast_3d(classes > 0).astype(np.uint8)):
        centre = nib.affines.apply_affine(np.linalg.inv(to_own), [(side.start + side.stop - 1) / 2 for side in box])
        if (centre < -0.5).any() or (centre > np.array(extent) - 0.5).any():
            raise InputError("it does not lie on its scan: what is drawn is outside the image")
    placed = ndimage.affine_transform(
        np.atleast_3d(classes), to_own, output_shape=extent, order=0, mode="grid-constant"
    )
    return scan.to_stack(placed)


def _as_classes(values: np.ndarray, structures: Sequence[str]) -> np.ndarray:
    found = np.unique(values)
    known = np.isclose(found[:, None], np.arange(len(structures) + 1), atol=0.02).any(axis=1)
    if not known.all():
        raise InputError(
            f"it holds unknown values, such as {found[~known][0]:g}; "
            f"with label_order {','.join(structures)} a label holds 0 to {len(structures)}"
        )
    return np.array([0, *map(class_of, structures)], dtype=np.uint8)[np.rint(values).astype(np.uint8)]


def read_label(
    path: Path, scan: Grid | None, label_order: LabelOrder, source: Source | None = None
) -> tuple[np.ndarray, Grid]:
    """uint8 (frames, slices, rows, columns) on the grid of the scan, or with no scan on its own; and that grid."""
    structures = parse_label_order(label_order)
    with naming(path):
        if path.name.lower().endswith(nrrd.SUFFIXES) and (drawn := nrrd.open_segmentation(path, structures)):
            own = checked_grid(drawn)
            return _place(drawn.read(), own, scan or own), scan or own
        if path.name.lower().endswith(hdf5.SUFFIXES):
            opened = (source if isinstance(source, hdf5.Hdf5Stack) else hdf5.Hdf5Stack((path,))).open("label")
        else:
            opened = open_file(path)
        own = checked_grid(opened)
        return _as_classes(_align(opened.read(), own, scan or own), structures), scan or own
