"""Reading a label's file onto the grid of its scan."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
from scipy import ndimage

from ..core.anatomy import IGNORED, MAX_STRUCTURES, LabelOrder, Structures, parse_label_order
from ..core.faults import InputError
from .formats import hdf5, nrrd, slicer
from .formats.dicom import Cine
from .formats.dicom.segmentations import read_segmentations
from .formats.opened import Source
from .formats.slicer import drawing_order, segment_value
from .grid import Grid
from .label_parts import LabelParts, Part
from .reading import checked_grid, naming, open_file, read_grid
from .workspaces import CineContours

WHOLE = 0.02  # how far from a whole number a value may lie, after a file's scaling
ONE_FRAME = (
    "it is one volume, and does not say which frame of the cine it is drawn on. Save it with all the frames, or that "
    "frame as a scan of its own; on a DICOM cine, name it as in NAME_frame12_gt"
)

LabelSource = LabelParts | CineContours  # of a label that is not one volume in one file


class Drawing(NamedTuple):
    values: np.ndarray  # uint8 (frames, slices, rows, columns)
    grid: Grid
    offset_mm: float = 0.0  # how far from its scan the file's header puts it, where it was laid voxel for voxel


def _align(values: np.ndarray, label: Grid, scan: Grid) -> tuple[np.ndarray, float]:
    """A label goes by its own header where that says how it lies, and else voxel for voxel with its scan."""
    tolerance = nib.affines.voxel_sizes(scan.header.get_best_affine()).max() / 2
    comparable = label.shape == scan.shape
    if comparable and np.allclose(label.corners(), scan.corners(), atol=tolerance):
        return label.to_stack(values), 0.0
    offset_mm = float(np.linalg.norm(label.corners()[0] - scan.corners()[0])) if label.placed else 0.0
    if np.squeeze(values).shape == tuple(n for n in scan.file_shape if n > 1) and (
        scan.over_time or not (label.placed and scan.placed)
    ):
        return scan.to_stack(values), 0.0 if scan.over_time else offset_mm
    if not comparable and label.shape == (1, *scan.shape[1:]):
        raise InputError(ONE_FRAME)
    if not comparable:
        raise InputError(
            f"its shape is {label.file_shape}, but its scan's is {scan.file_shape}; save it on its scan's grid"
        )
    if not np.allclose(np.diff(label.corners(), axis=0), np.diff(scan.corners(), axis=0), atol=tolerance):
        raise InputError(
            "it does not lie on its scan: their headers give other axes or voxel sizes. Resample it onto the scan"
        )
    return label.to_stack(values), offset_mm


def _place(values: np.ndarray, label: Grid, scan: Grid) -> np.ndarray:
    """Slicer may crop a segmentation to what is drawn, or draw on a grid of its own."""
    if scan.shape[0] > 1:
        raise InputError(ONE_FRAME)
    if values.shape == scan.file_shape[:3] and not (label.placed and scan.placed):
        return scan.to_stack(values)
    extent = (*scan.file_shape, 1)[:3]
    to_label = np.linalg.inv(label.header.get_best_affine()) @ scan.affine_mm
    for box in ndimage.find_objects(np.atleast_3d(values > 0).astype(np.uint8)):
        centre = nib.affines.apply_affine(np.linalg.inv(to_label), [(side.start + side.stop - 1) / 2 for side in box])
        if (centre < -0.5).any() or (centre > np.array(extent) - 0.5).any():
            raise InputError("it does not lie on its scan: what is drawn is outside the image")
    placed = ndimage.affine_transform(
        np.atleast_3d(values), to_label, output_shape=extent, order=0, mode="grid-constant"
    )
    return scan.to_stack(placed)


def _unknown_values(found: np.ndarray, unknown: np.ndarray, structures: Structures) -> InputError:
    holds = f"it holds unknown values, such as {unknown[0]:g}"
    if len(found) > MAX_STRUCTURES + 2 or not np.allclose(found, np.rint(found), atol=WHOLE):
        return InputError(
            f"{holds}. A label holds a few whole numbers: if it is no scan, save it again without interpolation"
        )
    names = dict(zip(structures.file_values, structures, strict=True))
    example = ",".join(f"{names.get(value, 'NAME')}={value}" for value in map(round, found) if value > 0)
    return InputError(
        f"{holds}, which label_order {structures.text} does not name. Say what each value is, as in "
        f"--label_order {example}, or give --ignore_value {unknown[-1]:g} if that one marks what is not labelled"
    )


def _renumbered(values: np.ndarray, structures: Structures, ignore_value: int | None) -> np.ndarray:
    """A file's values as 1, 2, 3, ..."""
    if values.dtype == np.uint8 and not structures.renumbered and values.max(initial=0) <= len(structures):
        return values  # as uavit saves them
    meanings = {0: 0} | {value: number for number, value in enumerate(structures.file_values, 1)}
    meanings |= {} if ignore_value is None else {ignore_value: IGNORED}
    found = np.unique(values)
    whole = np.rint(found.astype(float))
    if not (known := np.isin(whole, list(meanings)) & (np.abs(found - whole) <= WHOLE)).all():
        raise _unknown_values(found, found[~known], structures)
    table = np.array([meanings[value] for value in whole], dtype=np.uint8)
    return table[np.searchsorted(found, values)]


def _read_parts(parts: Sequence[Part], scan: Grid | None, structures: Structures, ignore_value: int | None) -> Drawing:
    """Where structures overlap, they lie as a Segmentation's do."""
    grid, upwards = scan or read_grid(parts[0].path), drawing_order(structures)
    values, offsets_mm = np.zeros(grid.shape, dtype=np.uint8), [0.0]
    meant = {part: segment_value(part.structure, 0, structures) if part.structure else 0 for part in parts}
    for part in sorted(parts, key=lambda part: upwards.index(meant[part])):
        on, frames = (grid, values) if part.frame is None else (grid.one_frame(), values[part.frame, None])
        if part.structure is None:
            frames[:], _, offset_mm = read_label(part.path, on, structures, None, ignore_value)
        else:
            with naming(part.path):
                opened = open_file(part.path)
                label = checked_grid(opened)
                region, offset_mm = _align(opened.read() != 0, label, on)
            frames[region] = meant[part]
        offsets_mm.append(offset_mm)
    return Drawing(values, grid, max(offsets_mm))


def read_label(
    path: Path,
    scan: Grid | None,
    label_order: LabelOrder,
    source: Source | LabelSource | None = None,
    ignore_value: int | None = None,
) -> Drawing:
    """The structures of `label_order` as 1, 2, 3, ... on the grid of the scan, or with no scan on the label's own.

    Args:
        source: the label's own if it has one, or else its scan's.
    """
    structures = parse_label_order(label_order)
    with naming(path):
        if isinstance(source, LabelParts):
            return _read_parts(source.parts, scan, structures, ignore_value)
        if isinstance(source, CineContours) and scan:
            return Drawing(scan.to_stack(source.read(structures)), scan)
        if isinstance(source, Cine) and scan and path in source.segmentations:
            return Drawing(scan.to_stack(read_segmentations(source, structures)), scan)
        if path.name.lower().endswith(nrrd.SUFFIXES) and (drawn := slicer.open_segmentation(path, structures)):
            label = checked_grid(drawn)
            return Drawing(_place(drawn.read(), label, scan or label), scan or label)
        if path.name.lower().endswith(hdf5.SUFFIXES):
            opened = (source if isinstance(source, hdf5.Hdf5Stack) else hdf5.Hdf5Stack((path,))).open("label")
        else:
            opened = open_file(path)
        label = checked_grid(opened)
        values, offset_mm = _align(opened.read(), label, scan or label)
        return Drawing(_renumbered(values, structures, ignore_value), scan or label, offset_mm)


def warnings_of(drawing: Drawing, source: LabelSource | None) -> list[str]:
    warnings = list(source.warnings) if isinstance(source, CineContours) else []
    if drawing.offset_mm > max(drawing.grid.pixel_mm):
        warnings.append(
            f"it lies off its scan: its header puts it {drawing.offset_mm:.0f} mm away. It is used as if not"
        )
    return warnings
