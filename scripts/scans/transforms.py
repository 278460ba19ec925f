"""Dictionary transforms between files, the scan's own grid and the network's pixels."""

import math
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import ScaleIntensityRangePercentilesd, Transform
from torch import Tensor
from torch.nn import functional as F

from ..anatomy import LabelOrder
from ..faults import InputError
from .entries import EntryReader
from .formats.nifti import itk_affine
from .grid import Grid
from .reading import MAX_VOXELS
from .scan import Sample, Scan


class LoadScand(EntryReader, Transform):
    """Reads an entry as `scan`, with its voxels as `image` and any label as `label`."""

    def __call__(self, data: Sample) -> Sample:
        scan = data["scan"] if "scan" in data else self.read(data)
        sample = data | {"name": scan.name, "subject": scan.subject}
        sample |= {"scan": scan, "image": torch.from_numpy(scan.voxels)}
        if scan.label:
            sample["label"] = torch.from_numpy(scan.label.values)
        return sample


class ScaleIntensityd(ScaleIntensityRangePercentilesd):
    """MONAI's scaling between two percentiles of each frame.

    With a `floor`, the darkest so many percent of the voxels that are not padding are first made equal. In a
    phase-sensitive image air is grey, and padding of zeros would leave the tissues a fifth of the range.
    """

    def __init__(self, floor: float | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.floor = floor

    def __call__(self, data: Any) -> Any:
        if self.floor:
            inside = (frame[frame > frame.min()] for frame in data["image"].numpy())
            floors = [np.percentile(voxels, self.floor) if voxels.size else -np.inf for voxels in inside]
            data = data | {"image": data["image"].maximum(data["image"].new_tensor(floors).view(-1, 1, 1, 1))}
        return super().__call__(data)


def resize_slices(stack: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize the last two axes. Both grids span the same field, so the way back is the same call."""
    flat = stack.as_subclass(Tensor).flatten(0, -3)[:, None]
    shrinks = size[0] < flat.shape[-2] or size[1] < flat.shape[-1]
    return F.interpolate(flat, size, mode="bilinear", antialias=shrinks).reshape(*stack.shape[:-2], *size)


class ResampleSlicesd(Transform):
    """Resamples `image` within its slices: to pixels of `pixel_mm`, or else to `resize` pixels a side.

    With `label`, that follows, one-hot. The scan's own label stays on its grid, for scoring.
    """

    def __init__(self, pixel_mm: float | None, resize: int | None = None, label: bool = False) -> None:
        self.pixel_mm = pixel_mm
        self.resize = resize
        self.label = label

    def _size(self, grid: Grid) -> tuple[int, ...]:
        if self.resize or not self.pixel_mm:
            return (self.resize, self.resize) if self.resize else grid.shape[2:]
        return tuple(round(n * mm / self.pixel_mm) for n, mm in zip(grid.shape[2:], grid.pixel_mm, strict=True))

    def __call__(self, data: Sample) -> Sample:
        scan: Scan = data["scan"]
        size = self._size(scan.grid)
        if (count := data["image"].shape[:2].numel() * math.prod(size)) > MAX_VOXELS:
            raise InputError(f"{scan.path}: oversize: resampled, it has {count:,} voxels; the limit is {MAX_VOXELS:,}")
        sample = data | {"image": resize_slices(data["image"], size)}
        if self.label and scan.label:
            values = data["label"].unique()
            shares = torch.stack([resize_slices((data["label"] == value).float(), size) for value in values])
            sample["label"] = values[shares.max(0).indices]
        return sample


def _with_anatomy(sample: Sample) -> Sample:
    """The sample with the network's `anatomy`, if the inferer sent that along with `pred`."""
    meta = getattr(sample["pred"], "meta", {})
    return sample | {"anatomy": meta["anatomy"]} if "anatomy" in meta else sample


def _interpolation(count: int, start: int, length: int, restored: int, shrinks: bool) -> tuple[Tensor, slice]:
    """Of resizing `count` pixels to `restored`: the weights of `length` of them from `start`, and which they reach."""
    weights = F.interpolate(torch.eye(count)[None, None], (restored, count), mode="bilinear", antialias=shrinks)[0, 0]
    reached = weights[:, start : start + length].any(1).nonzero()
    place = slice(max(int(reached[0]) - 1, 0), min(int(reached[-1]) + 2, restored))
    return weights[place, start : start + length], place


class RestoreSlicesd(Transform):
    """Brings the probabilities in `pred` (classes, frames, slices, h, w) back to the scan's own pixels.

    If they are a crop, they stay one, of the rows and columns that are `within`. All else is background.
    """

    takes_crops = True

    def __call__(self, data: Sample) -> Sample:
        size, crop = data["scan"].grid.shape[2:], getattr(data["pred"], "meta", {}).get("crop")
        if crop is None:
            return _with_anatomy(data) | {"pred": resize_slices(data["pred"], size).cpu()}
        pred, seen = data["pred"].as_subclass(Tensor), data["image"].shape[-2:]
        axes = zip(seen, crop[:2], crop[2:], size, strict=True)
        (down, rows), (across, columns) = (_interpolation(*x, size[0] < seen[0] or size[1] < seen[1]) for x in axes)
        restored = pred.new_empty(*pred.shape[:3], len(down), len(across))
        for frame, own in zip(restored.unbind(1), pred.unbind(1), strict=True):
            frame[1:] = down @ own[1:] @ across.T
            frame[0] = 1 - down @ (1 - own[0]) @ across.T
        data |= _with_anatomy(data) | {"pred": restored, "within": (rows, columns)}  # in place, which frees the old one
        return data


class ToFileOrderd(Transform):
    """Sets `pred` to `mask` as the user's file holds it: its axes, and the values of `label_order`.

    With `probabilities` it is those instead, which MONAI Label's uncertainty scoring needs.
    """

    def __init__(self, label_order: LabelOrder | None = None, probabilities: bool = False) -> None:
        self.label_order = label_order
        self.probabilities = probabilities
        self.takes_crops = not probabilities

    def __call__(self, data: Sample) -> Sample:
        grid, anatomy = data["scan"].grid, data["anatomy"]
        if len(data["scan"].frames) < grid.shape[0]:  # some frames of a cine make no file
            return data
        meta = dict.fromkeys(("affine", "original_affine"), itk_affine(grid.header))  # MONAI Label saves with these
        if isinstance(data.get("image"), MetaTensor):  # or it would take this one's, which are not the file's
            data = data | {"image": data["image"].as_tensor()}
        if self.probabilities:
            classes = np.stack([grid.to_file(stack) for stack in data["probabilities"].numpy()])
            return data | {"pred": MetaTensor(classes), "image_meta_dict": meta}
        values = anatomy.structures.values_in(anatomy.in_order(self.label_order).structures)
        return data | {"pred": grid.to_file(values[data["mask"]])[None], "image_meta_dict": meta}
