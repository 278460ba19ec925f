"""Format 4 counted a slice in part, by the network's doubt or by a valve. Such a slice is trimmed to that part."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.anatomy import Structures
from ..measures.cardiac.cutting import BOUNDED
from .records import automatic_frames


def _trim(stack: np.ndarray, value: int, shares: Sequence[float], plane: Mapping[str, Any] | None) -> None:
    """Along the plane, or with none along the rows. What one slice is rounded by, the next makes up for."""
    owed = 0.0
    for index, (pixels, share) in enumerate(zip(stack, shares, strict=True)):
        rows, columns = np.nonzero(pixels == value)
        depths = rows
        if plane and len(rows):
            level, by_row, by_column = plane["height"]
            depths = plane["apex"] * (index - level - by_row * rows - by_column * columns)
            weight = plane.get("weight", 1.0)
            share = weight * np.clip(0.5 + depths, 0, 1).mean() + (1 - weight) * share
        if share < 1:
            kept = int(np.clip(round(share * len(rows) + owed), 0, len(rows)))
            owed += share * len(rows) - kept
            beyond = np.argsort(-depths, kind="stable")[kept:]
            pixels[rows[beyond], columns[beyond]] = 0


def trimmed(
    mask: np.ndarray, stored: Mapping[str, Any], whole: Sequence[Any] = (), planes: Sequence[Mapping[str, Any]] = ()
) -> np.ndarray:
    """`mask` has its slices in the file's order. A slice kept its share for as long as its size was unchanged."""
    mask, structures = mask.copy(), Structures(stored["label_order"])
    for place, frame in enumerate(automatic_frames(stored)):
        cutting = {name: plane for plane in planes if plane["place"] == place for name in BOUNDED[plane["structure"]]}
        for name in {*frame.get("shares", ()), *structures.among(cutting)}:
            value, counts = structures.value(name), frame.get("slice_voxels", {}).get(name) or [0] * mask.shape[1]
            shares = np.array(frame.get("shares", {}).get(name) or [1.0] * len(counts))
            shares[np.count_nonzero(mask[place] == value, axis=(1, 2)) != counts] = 1
            shares[[index for *where, index in whole if where == [place, name]]] = 1
            _trim(mask[place], value, shares.tolist(), cutting.get(name))
    return mask


def lv_sizes(stored: Mapping[str, Any]) -> list[float]:
    """By frame, as they decided ED and ES."""
    sizes = []
    for frame in automatic_frames(stored):
        name = "LV" if "LV" in frame["voxels"] else "RV"
        shares = frame.get("shares", {}).get(name)
        sizes.append(float(np.dot(shares, frame["slice_voxels"][name])) if shares else frame["voxels"].get(name, 0))
    return sizes
