"""The one boundary for reading scans: every fault leaves it with the file's name and the cause."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.anatomy import MAX_STRUCTURES
from ..core.faults import InputError
from ..core.flags import Flag, Kind
from . import archives
from .formats import hdf5, metaimage, nifti, nrrd
from .formats.dicom import Cine
from .formats.opened import Facts, Opened, Source
from .grid import Grid, grid_of
from .info import find_info, read_info
from .names import patient_of, stem, whose_folder
from .repeats import is_one_beating_slice, repeated_slice_flags, several_stacks_flags
from .scan import Scan

# Limits, checked from the header before anything is allocated. A large real cine is 512 x 512 x 20 x 50.
MAX_SHAPE = {"frames": 256, "slices": 256, "rows": 2048, "columns": 2048}
MAX_VOXELS = 2**29
MIN_SIDE = 16
FEW_VALUES = 8
FIELD_MM = (20.0, 1000.0)
SLICE_SPACING_MM = (2.0, 25.0)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, error.path or path) from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}", path) from error
    except MemoryError as error:
        raise InputError("oversize: it does not fit in this computer's memory", path) from error


def info_folder(path: Path, source: Source | None) -> Path:
    """A DICOM cine goes by its folder, and the Info.cfg of `ann/DICOM` may lie in `ann`."""
    if not source or not all(path in file.parents for file in source.files[:1]):
        return path.parent
    return path if find_info(path) else whose_folder(path)


def open_file(path: Path) -> Opened:
    if archives.on_disk(path) != path:
        copy, scratch = archives.unpacked(path)
        opened = open_file(copy)
        return replace(opened, read=lambda: (opened.read(), scratch)[0])  # the copy lasts until it has been read
    if path.stat().st_size == 0:
        raise InputError("the file is empty")
    if path.name.lower().endswith(hdf5.SUFFIXES):
        return hdf5.Hdf5Stack((path,)).open()
    if path.name.lower().endswith(metaimage.SUFFIXES):
        return metaimage.open_metaimage(path)
    return nrrd.open_nrrd(path) if path.name.lower().endswith(nrrd.SUFFIXES) else nifti.open_nifti(path)


def data_files(path: Path) -> list[Path]:
    """Where a detached header keeps its voxels."""
    return nrrd.data_files(path) + metaimage.data_files(path)


def checked_grid(opened: Opened) -> Grid:
    grid = grid_of(opened.header, opened.sized)
    for (name, limit), extent in zip(MAX_SHAPE.items(), grid.shape, strict=True):
        if extent > limit:
            hint = ". If frames lie along its slices, save time as the fourth axis" if name == "slices" else ""
            raise InputError(f"oversize: it has {extent} {name}, and the limit is {limit}{hint}")
    if math.prod(grid.shape) > MAX_VOXELS:
        raise InputError(f"oversize: it has {math.prod(grid.shape):,} voxels, and the limit is {MAX_VOXELS:,}")
    if opened.header.get_data_dtype().kind not in "iufc":
        raise InputError("it holds colours, not MR intensities")
    return grid


def _check_slices(grid: Grid) -> None:
    if min(grid.shape) < 1 or min(grid.shape[2:]) < MIN_SIDE:
        raise InputError(f"too small: its shape is {grid.file_shape}, and a slice needs {MIN_SIDE} pixels a side")
    if grid.spacing_mm is not None:
        height, width = np.multiply(grid.shape[2:], grid.spacing_mm[1:])
        if min(height, width) < FIELD_MM[0] or max(height, width) > FIELD_MM[1]:
            raise InputError(
                f"its slices measure {height:.4g} x {width:.4g} mm, outside {FIELD_MM[0]:g} to {FIELD_MM[1]:g} mm; "
                "check the voxel size and units in its header"
            )


def _finite(voxels: np.ndarray) -> np.ndarray:
    finite = np.isfinite(voxels)
    if not finite.any():
        raise InputError("every voxel is NaN or infinite")
    if not finite.all():  # some tools mark what lies outside the field of view this way
        voxels[~finite] = voxels[finite].min()
    if voxels.min() == voxels.max():
        raise InputError(f"it is constant: every voxel is {voxels.min():g}")
    return voxels


def read_grid(path: Path, source: Source | None = None) -> Grid:
    """From the header alone."""
    with naming(path):
        return checked_grid(source.open() if source else open_file(path))


def grid_if_readable(path: Path) -> Grid | None:
    try:
        return read_grid(path)
    except InputError:
        return None  # reading the file itself will name the fault


def check_header(path: Path, source: Source | None = None) -> None:
    with naming(path):
        _check_slices(checked_grid(source.open() if source else open_file(path)))


def refuse_a_label(scan: Scan) -> None:
    """An image of a few whole values is a label, whatever its name."""
    for voxels in (scan.voxels.ravel()[::97], scan.voxels):  # a scan shows itself in the first
        values = np.unique(voxels)
        if values[0] < 0 or (values % 1).any() or (len(values) > FEW_VALUES and values[-1] > MAX_STRUCTURES):
            return
    raise InputError(
        f"it holds only {len(values)} whole values, from {values[0]:g} to {values[-1]:g}, so it is a label and no "
        "scan. The label of NAME.nii.gz is NAME_gt.nii.gz",
        scan.path,
    )


def timed(facts: Facts, grid: Grid) -> tuple[Facts, Grid]:
    """The facts with the heart rate, time step and share of the beat, and the grid with a time step for saved masks."""
    facts, frames = facts.copy(), grid.shape[0]
    if "typed_heart_rate_bpm" in facts and "rr_interval_ms" not in facts:
        facts["heart_rate_bpm"] = facts["typed_heart_rate_bpm"]
    rate, step_ms = facts.get("heart_rate_bpm"), grid.frame_ms or facts.get("frame_ms")
    if not step_ms:
        return facts, grid.timed(60_000 / rate / frames) if rate and frames > 1 else grid
    facts["frame_ms"] = step_ms
    if rate:
        facts.setdefault("beat_share", round(frames * step_ms * rate / 60_000, 3))
    return facts, grid if grid.frame_ms else grid.timed(step_ms)


def read_scan(path: Path, source: Source | None = None) -> Scan:
    """Read the file at `path`, or the `source` that goes by that path."""
    with naming(path):
        opened = source.open() if source else open_file(path)
        grid, flags = checked_grid(opened), opened.flags
        _check_slices(grid)
        stored = opened.read()
        voxels = _finite(
            grid.to_stack((np.abs(stored) if np.iscomplexobj(stored) else stored).astype("f4", copy=False))
        )
    if source is None and is_one_beating_slice(voxels):  # three axes do not say whether the third is depth or time
        if grid.spacing_mm and SLICE_SPACING_MM[0] <= grid.spacing_mm[0] <= SLICE_SPACING_MM[1]:
            flags += (Flag(Kind.MAYBE_FRAMES),)
        else:
            frames = grid.as_frames()
            voxels, grid = frames.to_stack(grid.to_file(voxels)), frames
    several = () if isinstance(source, Cine) else tuple(several_stacks_flags(voxels, stored))
    flags += several or tuple(repeated_slice_flags(grid.numbered(voxels), opened.stand_ins))
    facts = opened.facts | (read_info(info_folder(path, source)) if not source or source.files else Facts())
    facts, grid = timed(facts, grid)
    return Scan(
        name=stem(path),
        subject=patient_of(stem(path)),
        path=path,
        source=source,
        grid=grid,
        facts=facts,
        flags=flags,
        digest=hashlib.sha256(voxels.data).hexdigest(),
        frames=tuple(range(len(voxels))),
        blank=np.ptp(voxels, axis=(2, 3)) == 0,
        voxels=voxels,
    )
