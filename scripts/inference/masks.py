"""From probabilities to a mask and its uncertainty."""

from typing import Any

import numpy as np
from monai.transforms import Transform
from scipy import ndimage
from torch import Tensor

from ..networks.stochastic import entropy
from ..settings import switch
from ..structures import CLASSES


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
        for mask, blank in zip(masks, data["blank"], strict=True):
            mask[blank] = 0
            if self.clean_up and not blank.all():  # a blank slice must not cut the heart in two
                mask[~blank] = keep_largest(mask[~blank])
        uncertainty = np.stack([entropy(frame, 0).clamp_min(0).numpy() for frame in frames])
        return data | {"mask": masks, "uncertainty": uncertainty, "probabilities": data["pred"]}
