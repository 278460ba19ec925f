"""Strips of a frame's slices for the report: contours over the image, and the uncertainty."""

import base64
import io
import math
from typing import Any

import numpy as np
from ignite.engine import Engine
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage

from ..events import CaseEvents
from ..structures import CLASSES, LV, MYO, RV

COLOURS = {RV: (86, 180, 233), MYO: (240, 228, 66), LV: (255, 90, 70)}
TILE = 144
MAX_TILES = 16
MIN_FIELD_MM = 110

Area = tuple[float, float, float, float]  # left, top, right and bottom, as shares of a slice


def _area(mask: np.ndarray, pixel_mm: tuple[float, ...]) -> Area:
    """A square in mm around the heart in all frames."""
    extent = np.array(mask.shape[-2:])
    points = np.argwhere(mask.any(axis=(0, 1)))
    low, high = (points.min(axis=0), points.max(axis=0) + 1) if points.size else (0 * extent, extent)
    half = max(1.15 * ((high - low) * pixel_mm).max(), MIN_FIELD_MM) / 2 / np.array(pixel_mm)
    (top, left), (bottom, right) = (((low + high) / 2 + sign * half) / extent for sign in (-1, 1))
    return left, top, right, bottom


def _strip(stack: np.ndarray, area: Area) -> np.ndarray:
    """The slices side by side. Stacks of any resolution show the same area."""
    box = tuple(np.multiply(area, stack.shape[:0:-1] * 2))
    pieces = (Image.fromarray(piece.astype(np.float32)) for piece in stack)
    tiles = (piece.transform((TILE, TILE), Image.Transform.EXTENT, box, Image.Resampling.BILINEAR) for piece in pieces)
    return np.hstack([np.asarray(tile) for tile in tiles])


def _encoded(colours: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(colours.astype(np.uint8)).save(buffer, "WEBP", quality=72, method=2)
    return base64.b64encode(buffer.getvalue()).decode()


def _contours(image: np.ndarray | None, mask: np.ndarray, area: Area) -> np.ndarray:
    grey = np.zeros((TILE, TILE * len(mask))) if image is None else _strip(image, area)
    low, high = np.percentile(grey, (0.5, 99.5))
    colours = np.repeat(np.clip((grey - low) / max(high - low, 1e-12), 0, 1)[..., None] * 255, 3, axis=-1)
    for value, region in ((RV, mask == RV), (MYO, mask >= MYO), (LV, mask == LV)):
        inside = _strip(region, area) > 0.5
        colours[inside & ~ndimage.binary_erosion(inside, np.ones((3, 3)))] = COLOURS[value]
    return colours


def _shown_slices(mask: np.ndarray) -> list[int]:
    """The heart and one slice beyond each end, where a miss would show."""
    used = np.flatnonzero(mask.any(axis=(0, 2, 3)))
    first, last = (max(used[0] - 1, 0), min(used[-1] + 1, mask.shape[1] - 1)) if used.size else (0, mask.shape[1] - 1)
    return np.unique(np.linspace(first, last, MAX_TILES).round().astype(int)).tolist()


class Illustrator:
    """Adds `pictures` of the frames in `shown` to each case's record, unless it has them."""

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self.draw(engine.state.output))

    @staticmethod
    def draw(case: Any) -> None:
        numbered, spacing_mm = case["grid"].numbered, case["grid"].spacing_mm
        mask = numbered(case["mask"])
        area, slices = _area(mask, spacing_mm[1:] if spacing_mm else (1.5, 1.5)), _shown_slices(mask)
        pictures = case["record"].setdefault("pictures", {})
        for frame in (frame for frame in case["shown"] if str(frame) not in pictures):
            image = None if case["image"] is None else numbered(np.asarray(case["image"][frame]))[slices]
            picture = {
                "slices": [n + 1 for n in slices],
                "contours": _encoded(_contours(image, mask[frame, slices], area)),
            }
            if "uncertainty" in case:
                doubt = _strip(numbered(case["uncertainty"])[frame, slices], area) / math.log(CLASSES)
                picture["uncertainty"] = _encoded(colormaps["viridis"](doubt, bytes=True)[..., :3])
            pictures[str(frame)] = picture
