"""Rectangles of pixels, and probabilities that are kept only within one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

MULTIPLE = 16  # every network needs sides that are a multiple of this
MAX_GROWTH = 1.4  # in windows: the most that structures span. An untrained network's guess can be larger


class Box(NamedTuple):
    """A rectangle of pixels, which may reach outside the image."""

    top: int
    left: int
    height: int
    width: int

    @classmethod
    def around(cls, region: np.ndarray) -> "Box | None":
        """The tightest box around a boolean (slices, rows, columns), or None if that is empty."""
        rows, columns = np.nonzero(region.any(axis=0))
        if not rows.size:
            return None
        return cls(int(rows.min()), int(columns.min()), int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1)

    @classmethod
    def covering(cls, boxes: Sequence["Box"], rows: int, columns: int) -> "Box":
        """The part of an image that they span."""
        corners, ends = np.array(boxes)[:, :2], np.array(boxes)[:, :2] + np.array(boxes)[:, 2:]
        low, high = corners.min(0).clip(0, [rows - 1, columns - 1]), ends.max(0).clip(1, [rows, columns])
        return cls(*low.tolist(), *(high - low).tolist())

    def fitted(self, margin: int, window: int | None) -> "Box":
        """A box with the same centre that a network can take: one with a margin, and no smaller than `window`."""
        sides = [side + 2 * margin for side in self[2:]]
        if window is not None:
            sides = [min(max(side, window), int(MAX_GROWTH * window)) for side in sides]
        height, width = (math.ceil(side / MULTIPLE) * MULTIPLE for side in sides)
        return Box(self.top - (height - self.height) // 2, self.left - (width - self.width) // 2, height, width)

    def cut(self, image: Tensor) -> Tensor:
        """This box of the last two axes, with zeros outside the image."""
        rows, columns = image.shape[-2:]
        if not (-self.height < self.top < rows and -self.width < self.left < columns):
            return image.new_zeros(*image.shape[:-2], self.height, self.width)
        return F.pad(image, (-self.left, self.left + self.width - columns, -self.top, self.top + self.height - rows))

    def paste(self, window: Tensor, rows: int, columns: int) -> Tensor:
        return Box(-self.top, -self.left, rows, columns).cut(window)


def _interpolation(count: int, start: int, length: int, restored: int, shrinks: bool) -> tuple[Tensor, slice]:
    """Of resizing `count` pixels to `restored`: the weights of `length` of them from `start`, and which they reach."""
    weights = F.interpolate(torch.eye(count)[None, None], (restored, count), mode="bilinear", antialias=shrinks)[0, 0]
    reached = weights[:, start : start + length].any(1).nonzero()
    place = slice(max(int(reached[0]) - 1, 0), min(int(reached[-1]) + 2, restored))
    return weights[place, start : start + length], place


class Crop(NamedTuple):
    """Probabilities within a `box` of slices that have `size` rows and columns. All outside it is background."""

    probabilities: Tensor  # (classes, frames, slices, height, width)
    box: Box
    size: tuple[int, ...]

    @classmethod
    def of_whole(cls, probabilities: Tensor) -> "Crop":
        size = tuple(probabilities.shape[-2:])
        return cls(probabilities.as_subclass(Tensor).cpu(), Box(0, 0, *size), size)

    def frames(self) -> tuple[Tensor, ...]:
        return self.probabilities.unbind(1)

    def whole(self) -> Tensor:
        background = 1 - self.box.paste(1 - self.probabilities[:1], *self.size)
        return torch.cat([background, self.box.paste(self.probabilities[1:], *self.size)])

    def resized(self, size: tuple[int, ...]) -> "Crop":
        """The same as resizing the whole slices, at a fraction of the time and the memory."""
        shrinks = size[0] < self.size[0] or size[1] < self.size[1]
        axes = zip(self.size, self.box[:2], self.box[2:], size, strict=True)
        (down, rows), (across, columns) = (_interpolation(*axis, shrinks) for axis in axes)
        resized = self.probabilities.new_empty(*self.probabilities.shape[:3], len(down), len(across))
        for frame, source in zip(resized.unbind(1), self.frames(), strict=True):
            frame[1:] = down @ source[1:] @ across.T
            frame[0] = 1 - down @ (1 - source[0]) @ across.T
        return Crop(resized, Box(rows.start, columns.start, len(down), len(across)), size)
