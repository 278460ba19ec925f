"""Reading a label's file onto the grid of its scan."""

from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
from scipy import ndimage

from ..core.anatomy import IGNORED, LabelOrder, Structures, parse_label_order
from ..core.faults import InputError
from .formats import hdf5, nrrd, slicer
from .formats.dicom import Cine
from .formats.dicom.segmentations import read_segmentations
from .formats.opened import Source
from .grid import Grid
from .reading import checked_grid, naming, open_file


class Drawing(NamedTuple):
    values: np.ndarray  # uint8 (frames, slices, rows, columns)
    grid: Grid
    offset_mm: float = 0.0  # how far from its scan the file's header puts it, where it was laid voxel for voxel


def _align(values: np.ndarray, own: Grid, scan: Grid) -> tuple[np.ndarray, float]:
    """A label goes by its own header where that says how it lies, and else voxel for voxel with its scan."""
    tolerance = nib.affines.voxel_sizes(scan.header.get_best_affine()).max() / 2
    comparable = own.shape == scan.shape
    if comparable and np.allclose(own.corners(), scan.corners(), atol=tolerance):
        return own.to_stack(values), 0.0
    offset_mm = float(np.linalg.norm(own.corners()[0] - scan.corners()[0])) if own.placed else 0.0
    if np.squeeze(values).shape == tuple(n for n in scan.file_shape if n > 1) and (
        scan.over_time or not (own.placed and scan.placed)
    ):
        return scan.to_stack(values), 0.0 if scan.over_time else offset_mm
    if not comparable:
        raise InputError(f"its shape is {own.file_shape}, but its scan's is {scan.file_shape}")
    if not np.allclose(np.diff(own.corners(), axis=0), np.diff(scan.corners(), axis=0), atol=tolerance):
        raise InputError("it does not lie on its scan: their headers give other axes or voxel sizes")
    return own.to_stack(values), offset_mm


def _place(values: np.ndarray, own: Grid, scan: Grid) -> np.ndarray:
    """Slicer may crop a segmentation to what is drawn, or draw on a grid of its own."""
    if scan.shape[0] > 1:
        raise InputError("a segmentation of one volume does not say which frame of the cine it is drawn on")
    if values.shape == scan.file_shape[:3] and not (own.placed and scan.placed):
        return scan.to_stack(values)
    extent = (*scan.file_shape, 1)[:3]
    to_own = np.linalg.inv(own.header.get_best_affine()) @ scan.affine_mm
    for box in ndimage.find_objects(np.atleast_3d(values > 0).astype(np.uint8)):
        centre = nib.affines.apply_affine(np.linalg.inv(to_own), [(side.start + side.stop - 1) / 2 for side in box])
        if (centre < -0.5).any() or (centre > np.array(extent) - 0.5).any():
            raise InputError("it does not lie on its scan: what is drawn is outside the image")
    placed = ndimage.affine_transform(np.atleast_3d(values), to_own, output_shape=extent, order=0, mode="grid-constant")
    return scan.to_stack(placed)


def _checked(values: np.ndarray, structures: Structures, ignore_value: int | None) -> np.ndarray:
    if values.dtype == np.uint8 and values.max(initial=0) <= len(structures):  # as uavit saves them
        return values
    ignored = np.zeros(values.shape, bool) if ignore_value is None else np.isclose(values, ignore_value, atol=0.02)
    found = np.unique(values[~ignored])
    known = np.isclose(found[:, None], np.arange(structures.classes), atol=0.02).any(axis=1)
    if not known.all():
        raise InputError(
            f"it holds unknown values, such as {found[~known][0]:g}; with label_order {','.join(structures)} a label "
            f"holds 0 to {len(structures)}. Name every value in --label_order, or one in --ignore_value"
        )
    return np.where(ignored, np.uint8(IGNORED), np.rint(values).clip(0, len(structures)).astype(np.uint8))


def read_label(
    path: Path,
    scan: Grid | None,
    label_order: LabelOrder,
    source: Source | None = None,
    ignore_value: int | None = None,
) -> Drawing:
    """The values of `label_order` on the grid of the scan, or with no scan on the label's own."""
    structures = parse_label_order(label_order)
    with naming(path):
        if isinstance(source, Cine) and scan and path in source.segmentations:
            return Drawing(scan.to_stack(read_segmentations(source, structures)), scan)
        if path.name.lower().endswith(nrrd.SUFFIXES) and (drawn := slicer.open_segmentation(path, structures)):
            own = checked_grid(drawn)
            return Drawing(_place(drawn.read(), own, scan or own), scan or own)
        if path.name.lower().endswith(hdf5.SUFFIXES):
            opened = (source if isinstance(source, hdf5.Hdf5Stack) else hdf5.Hdf5Stack((path,))).open("label")
        else:
            opened = open_file(path)
        own = checked_grid(opened)
        values, offset_mm = _align(opened.read(), own, scan or own)
        return Drawing(_checked(values, structures, ignore_value), scan or own, offset_mm)
