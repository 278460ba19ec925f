"""Reading NRRD files."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ...core.faults import InputError
from .opened import Opened, make_header

SUFFIXES = (".seg.nrrd", ".nrrd", ".nhdr")
_ERRORS = (nrrd.NRRDError, ValueError, KeyError, StopIteration, EOFError, zlib.error)
_SIGNS_TO_RAS = {"left-posterior": (-1, -1, 1), "lps": (-1, -1, 1), "left-anterior": (-1, 1, 1), "las": (-1, 1, 1)}
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001}


def _spatial_axes(header: dict[str, Any]) -> list[int]:
    axes = range(header["dimension"])
    directions, kinds = header.get("space directions"), header.get("kinds") or ["domain"] * len(axes)
    if any("color" in kind.lower() for kind in kinds):
        raise InputError("it holds colours, not MR intensities")
    placed = [a for a in axes if directions is None or (directions[a] is not None and np.isfinite(directions[a]).all())]
    return [axis for axis in placed if kinds[axis].lower() in ("domain", "space", "???", "none")][:3]


def _affine(header: dict[str, Any], spatial: Sequence[int]) -> np.ndarray | None:
    affine = np.eye(4)
    if "space directions" in header:
        vectors = np.array([header["space directions"][axis][:3] for axis in spatial], dtype=float)
        affine[: vectors.shape[1], : len(spatial)] = vectors.T
        origin = np.nan_to_num(header.get("space origin", np.zeros(3))[:3])
        affine[: len(origin), 3] = origin
    elif "spacings" in header and np.isfinite(spacings := header["spacings"][list(spatial)]).all():
        affine[: len(spatial), : len(spatial)] = np.diag(spacings)
    else:
        return None
    if not np.linalg.norm(affine[:3, : len(spatial)], axis=0).all():
        raise InputError("its header gives a voxel size of zero")
    space = header.get("space", "lps").lower()  # as ITK, and so Slicer, reads one that names none
    signs = next((signs for start, signs in _SIGNS_TO_RAS.items() if space.startswith(start)), (1, 1, 1))
    affine[:3] *= np.array(signs)[:, None] * _MM_PER_UNIT.get(header.get("space units", ["mm"])[0], 1.0)
    if len(spatial) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return affine


def open_with_header(path: Path) -> tuple[Opened, dict[str, Any]]:
    """Space comes first and time (or the layers of a segmentation) last, wherever the file has it."""
    try:
        header = nrrd.read_header(str(path))
        spatial, sizes = _spatial_axes(header), header["sizes"]
        others = [axis for axis in range(len(sizes)) if axis not in spatial]
        affine = _affine(header, spatial)
    except InputError:
        raise
    except _ERRORS as error:
        raise InputError("not an NRRD image, or cut short") from error
    shape = [int(sizes[axis]) for axis in spatial]
    shape += [1] * (3 - len(spatial)) + [int(sizes[axis]) for axis in others] if others else []

    def read() -> np.ndarray:
        try:
            return nrrd.read(str(path))[0].transpose(*spatial, *others).reshape(shape)
        except _ERRORS as error:
            raise InputError("cut short or damaged: its voxels cannot be read") from error

    return Opened(make_header(tuple(shape), np.float32, affine), read), header


def data_files(path: Path) -> list[Path]:
    """Where a detached header keeps its voxels."""
    try:
        header = nrrd.read_header(str(path)) if path.suffix.lower() == ".nhdr" else {}
    except (*_ERRORS, OSError):
        return []
    return [path.parent / header[key] for key in ("data file", "datafile") if key in header]


def open_nrrd(path: Path) -> Opened:
    return open_with_header(path)[0]
