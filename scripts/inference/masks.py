"""From probabilities to a mask and its uncertainty."""

from typing import Any

import numpy as np
from monai.transforms import Transform
from scipy import ndimage
from torch import Tensor

from ..networks.stochastic import entropy
from ..settings import switch
from ..structures import CLASSES, RV

# Both were set on ACDC's validation patients; docs/methods.md has the rule.
BASE_DOUBT = 0.025
BASE_RATIO = 3
MIN_SLICES = 4  # of the RV, to tell its base from its apex


def largest_component(region: np.ndarray) -> np.ndarray:
    """The largest part of a boolean array; voxels that touch at a corner belong together."""
    parts, count = ndimage.label(region, np.ones((3,) * region.ndim))
    return region if count < 2 else parts == np.bincount(parts[region]).argmax()


def keep_largest(mask: np.ndarray) -> np.ndarray:
    """Keep the largest 3D component of the heart, and within it of each structure."""
    heart = largest_component(mask > 0)
    clean = np.zeros_like(mask)
    for box in ndimage.find_objects(heart.astype(np.uint8)):
        for value in range(1, CLASSES):
            clean[box][largest_component(heart[box] & (mask[box] == value))] = value
    return clean


def _doubt(region: np.ndarray, probability: np.ndarray) -> float:
    """How improbable the inner half of a 2D region is. Its edge is always in doubt."""
    depth = ndimage.distance_transform_edt(region)
    return 1 - float(probability[depth >= np.median(depth[region])].mean())


def trim_base(mask: np.ndarray, rv_probability: np.ndarray) -> np.ndarray:
    """Remove the RV from its last slice at the base if the network is in doubt there, and not in the slice before.

    Past the valves the atrium and the outflow tract look much like the ventricle, and in a single slice only that
    doubt tells them apart. The base is the end at which the heart is wider.
    """
    ventricle = mask == RV
    slices = np.flatnonzero(ventricle.any((1, 2)))
    if len(slices) < MIN_SLICES:
        return mask
    areas, half = np.count_nonzero(mask[slices], axis=(1, 2)), len(slices) // 2
    last, before = slices[:2] if areas[:half].sum() > areas[-half:].sum() else slices[:-3:-1]
    doubt, usual = (_doubt(ventricle[index], rv_probability[index]) for index in (last, before))
    trimmed = mask.copy()
    if doubt > max(BASE_DOUBT, BASE_RATIO * usual):
        trimmed[last][ventricle[last]] = 0
    return trimmed


def most_likely(probabilities: Tensor) -> np.ndarray:
    """The class along the first axis. On a CPU `max` finds it many times faster than `argmax`."""
    return probabilities.max(0).indices.byte().cpu().numpy()


class Maskd(Transform):
    """Adds `mask` and `uncertainty` (frames, slices, rows, columns), and keeps `pred` as `probabilities`."""

    def __init__(self, clean_up: object = True) -> None:
        self.clean_up = switch("clean_up", clean_up)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        frames = data["pred"].unbind(1)
        masks = np.stack([most_likely(frame) for frame in frames])
        for mask, frame, blank in zip(masks, frames, data["blank"], strict=True):
            mask[blank] = 0
            if self.clean_up and not blank.all():  # a blank slice must not cut the heart in two
                mask[~blank] = trim_base(keep_largest(mask[~blank]), frame[RV].numpy()[~blank])
        uncertainty = np.stack([entropy(frame, 0).clamp_min(0).numpy() for frame in frames])
        return data | {"mask": masks, "uncertainty": uncertainty, "probabilities": data["pred"]}
