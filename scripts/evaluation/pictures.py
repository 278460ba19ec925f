"""Strips of a frame's slices for figures: contours over the image, and the uncertainty."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage

from ..core.anatomy import ENCLOSED, PART_OF, Structures
from ..core.colours import colours
from ..inference.prediction import Prediction

TILE = 144
MAX_TILES = 16
MIN_FIELD_MM = 110

Area = tuple[float, float, float, float]  # left, top, right and bottom, as shares of a slice


def area_around(mask: np.ndarray, pixel_mm: tuple[float, ...]) -> Area:
    """A square in mm around the structures in all frames."""
    extent = np.array(mask.shape[-2:])
    points = np.argwhere(mask.any(axis=(0, 1)))
    low, high = (points.min(axis=0), points.max(axis=0) + 1) if points.size else (0 * extent, extent)
    least_mm = min(MIN_FIELD_MM, (extent * pixel_mm).max())
    half = max(1.15 * ((high - low) * pixel_mm).max(), least_mm) / 2 / np.array(pixel_mm)
    (top, left), (bottom, right) = (((low + high) / 2 + sign * half) / extent for sign in (-1, 1))
    return left, top, right, bottom


def _strip(stack: np.ndarray, area: Area) -> np.ndarray:
    """The slices side by side. Stacks of any resolution show the same area."""
    box = tuple(np.multiply(area, stack.shape[:0:-1] * 2))
    pieces = (Image.fromarray(piece.astype(np.float32)) for piece in stack)
    tiles = (piece.transform((TILE, TILE), Image.Transform.EXTENT, box, Image.Resampling.BILINEAR) for piece in pieces)
    return np.hstack([np.asarray(tile) for tile in tiles])


def contours(image: np.ndarray, mask: np.ndarray, structures: Structures, area: Area) -> np.ndarray:
    """A wall is outlined on its outside alone, and what it encloses or has within it is drawn over that."""
    grey = _strip(image, area)
    low, high = np.percentile(grey, (0.5, 99.5))
    rgb = np.repeat(np.clip((grey - low) / max(high - low, 1e-12), 0, 1)[..., None] * 255, 3, axis=-1)
    within = ENCLOSED | PART_OF
    for name, colour in sorted(colours(structures).items(), key=lambda pair: (pair[0] in within, pair[0] != "RV")):
        names = [name, *(inner for inner in structures if within.get(inner) == name)]
        inside = _strip(np.isin(mask, list(map(structures.value, names))), area) > 0.5
        rgb[inside & ~ndimage.binary_erosion(inside, np.ones((3, 3)))] = colour
    return rgb.astype(np.uint8)


def _shown_slices(mask: np.ndarray) -> list[int]:
    """The structures and one slice beyond each end, where a miss would show."""
    used = np.flatnonzero(mask.any(axis=(0, 2, 3)))
    first, last = (max(used[0] - 1, 0), min(used[-1] + 1, mask.shape[1] - 1)) if used.size else (0, mask.shape[1] - 1)
    return np.unique(np.linspace(first, last, MAX_TILES).round().astype(int)).tolist()


def strips(prediction: Prediction, structures: Structures, frames: Sequence[int]) -> tuple[list[int], list[np.ndarray]]:
    """The numbers of the slices shown, and for each frame RGB of their contours and then of their uncertainty."""
    assert prediction.uncertainty is not None
    scan, numbered = prediction.scan, prediction.scan.grid.numbered
    mask = numbered(prediction.anatomy.structures.values_in(structures)[prediction.mask])
    area, slices, pictures = area_around(mask, scan.grid.pixel_mm), _shown_slices(mask), []
    for frame in frames:
        pictures.append(contours(numbered(scan.voxels[frame])[slices], mask[frame, slices], structures, area))
        entropy = _strip(numbered(prediction.uncertainty)[frame, slices], area)
        pictures.append(colormaps["viridis"](entropy / math.log(prediction.anatomy.structures.classes), bytes=True))
    return [index + 1 for index in slices], pictures
