"""From a scan's voxels to a network's input: intensities from 0 to 1, on the network's pixels."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.faults import InputError
from .reading import MAX_VOXELS
from .scan import Scan


def scale_intensity(image: Tensor, percentiles: Sequence[float], floor: float | None = None) -> Tensor:
    """Each frame of (frames, slices, rows, columns), between two of its percentiles.

    With a `floor`, the darkest so many percent of the voxels that are not padding are first made equal. In a
    phase-sensitive image air is grey, and padding of zeros would leave the tissues a fifth of the range.
    """
    scaled = torch.empty_like(image)
    for frame, result in zip(image.numpy(), scaled.numpy(), strict=True):
        if floor and np.ptp(frame):
            frame = np.maximum(frame, np.percentile(frame[frame > frame.min()], floor))
        low, high = np.percentile(frame, percentiles).tolist()
        np.clip((frame - low) / (high - low or 1), 0, 1, out=result)
    return scaled


def resize_slices(stack: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize the last two axes. Both grids span the same field, so the way back is the same call."""
    flat = stack.as_subclass(Tensor).flatten(0, -3)[:, None]
    shrinks = size[0] < flat.shape[-2] or size[1] < flat.shape[-1]
    return F.interpolate(flat, size, mode="bilinear", antialias=shrinks).reshape(*stack.shape[:-2], *size)


def resample(image: Tensor, scan: Scan, pixel_mm: float | None, resize: int | None = None) -> Tensor:
    """`image`, on the scan's grid, within its slices: to `resize` pixels a side, or else to pixels of `pixel_mm`."""
    size = scan.grid.shape[2:]
    if resize:
        size = (resize, resize)
    elif pixel_mm:
        size = tuple(round(count * mm / pixel_mm) for count, mm in zip(size, scan.grid.pixel_mm, strict=True))
    count = image.shape[:2].numel() * math.prod(size)
    if count > MAX_VOXELS:
        raise InputError(f"oversize: resampled, it has {count:,} voxels; the limit is {MAX_VOXELS:,}", scan.path)
    return resize_slices(image, size)
