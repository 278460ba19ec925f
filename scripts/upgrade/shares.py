"""Format 4 counted a slice in part, by the network's doubt or by a valve. Such a slice is trimmed to that part."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.anatomy import WALL, Structures
from .records import automatic_frames

_BOUNDED = {"LV": ("LV", *WALL), "RV": ("RV",)}


def _trim(pixels: np.ndarray, value: int, share: float, plane: Mapping[str, Any] | None, index: int) -> None:
    """Along the plane, or with none along the rows."""
    rows, columns = np.nonzero(pixels == value)
    depths = rows
    if plane and len(rows):
        level, by_row, by_column = plane["height"]
        depths = plane["apex"] * (index - level - by_row * rows - by_column * columns)
        weight = plane.get("weight", 1.0)
        share = weight * np.clip(0.5 + depths, 0, 1).mean() + (1 - weight) * share
    beyond = np.argsort(-depths, kind="stable")[round(share * len(rows)) :]
    pixels[rows[beyond], columns[beyond]] = 0


def trimmed(
    mask: np.ndarray, stored: Mapping[str, Any], whole: Sequence[Any] = (), planes: Sequence[Mapping[str, Any]] = ()
) -> np.ndarray:
    """`mask` has its slices in the file's order. A slice kept its share for as long as its size was unchanged."""
    mask, structures = mask.copy(), Structures(stored["label_order"])
    for place, frame in enumerate(automatic_frames(stored)):
        cutting = {name: own for own in planes if own["place"] == place for name in _BOUNDED[own["structure"]]}
        for name in {*frame.get("shares", ()), *structures.among(cutting)}:
            value, shares = structures.value(name), frame.get("shares", {}).get(name)
            for index, pixels in enumerate(mask[place]):
                share = shares[index] if shares and [place, name, index] not in whole else 1.0
                if share < 1 and np.count_nonzero(pixels == value) != frame["slice_voxels"][name][index]:
                    share = 1.0
                if share < 1 or name in cutting:
                    _trim(pixels, value, share, cutting.get(name), index)
    return mask


def lv_sizes(stored: Mapping[str, Any]) -> list[float]:
    """By frame, as they decided ED and ES."""
    sizes = []
    for frame in automatic_frames(stored):
        name = "LV" if "LV" in frame["voxels"] else "RV"
        shares = frame.get("shares", {}).get(name)
        sizes.append(float(np.dot(shares, frame["slice_voxels"][name])) if shares else frame["voxels"].get(name, 0))
    return sizes
