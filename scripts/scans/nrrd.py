"""Reading NRRD files, and 3D Slicer's layered `.seg.nrrd` labels."""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ..faults import InputError
from ..structures import LV, MYO, RV, class_of
from .source import Opened, make_header

SUFFIXES = (".seg.nrrd", ".nrrd", ".nhdr")
_ERRORS = (nrrd.NRRDError, ValueError, KeyError, StopIteration, EOFError, zlib.error)
_SIGNS_TO_RAS = {"left-posterior": (-1, -1, 1), "lps": (-1, -1, 1), "left-anterior": (-1, 1, 1), "las": (-1, 1, 1)}
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001}
# In this order: "LV myocardium" is the myocardium. What lies within the epicardium and not in the LV is, too.
_SEGMENT_NAMES = {RV: r"\brv|right ventric", MYO: r"myo|\bepi|\blv ?epi|wall", LV: r"\blv|left ventric|\bendo"}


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
    space = header.get("space", "").lower()
    signs = next((signs for start, signs in _SIGNS_TO_RAS.items() if space.startswith(start)), (1, 1, 1))
    affine[:3] *= np.array(signs)[:, None] * _MM_PER_UNIT.get(header.get("space units", ["mm"])[0], 1.0)
    if len(spatial) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return affine


def _open(path: Path) -> tuple[Opened, dict[str, Any]]:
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


def open_nrrd(path: Path) -> Opened:
    return _open(path)[0]


def _named_class(name: str) -> int | None:
    words = re.sub(r"[\W_]+", " ", name.lower())
    return next((value for value, pattern in _SEGMENT_NAMES.items() if re.search(pattern, words)), None)


def open_segmentation(path: Path, structures: Sequence[str]) -> Opened | None:
    """A Slicer segmentation as one volume of the network's classes, or None for an NRRD that is not one.

    A segment is known by its name, or else as the nth of `structures`: n is its value, or with several layers, its
    place in the list. Where segments overlap, the LV lies over the myocardium, and that over the RV.
    """
    opened, header = _open(path)
    numbers = sorted(int(match[1]) for key in header if (match := re.fullmatch(r"Segment(\d+)_Name", key)))
    if not numbers:
        return None
    shape = opened.header.get_data_shape()
    segments = []
    for place, number in enumerate(numbers):
        name, value = header[f"Segment{number}_Name"], int(header.get(f"Segment{number}_LabelValue", 1))
        layer = int(header.get(f"Segment{number}_Layer", place if len(shape) > 3 else 0))
        nth = place + 1 if len(shape) > 3 else value
        if (target := _named_class(name)) is None:
            if not re.fullmatch(r"(segment|label)?[ _]*\d*", name.lower()) or not 1 <= nth <= len(structures):
                raise InputError(f"its segment {name!r} is none of the structures; name the segments LV, MYO and RV")
            target = class_of(structures[nth - 1])
        segments.append((target, layer, value))

    def read() -> np.ndarray:
        layers = opened.read().reshape(*shape[:3], -1)
        classes = np.zeros(shape[:3], dtype=np.uint8)
        for target, layer, value in sorted(segments):
            classes[layers[..., layer] == value] = target
        return classes

    flat = opened.header.copy()
    flat.set_data_shape(shape[:3])
    return Opened(flat, read)
