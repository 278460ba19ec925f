"""The RV's free wall is thin in most hearts. From a few labels, a network takes a thick one for part of the cavity."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...core.anatomy import HEART
from .augmentation import between, blurred, smooth_field
from .batch import Batch

THIN_WALL = 6.0  # pixels. Beside so thin a wall of the LV, the RV's hardly shows
THICKEST = 5.0  # pixels
ONE_SIGMA_IN = 0.16  # what a Gaussian blur leaves of a straight edge, one sigma from it
EDGE_SIGMA = 0.7  # pixels


def _total(values: Tensor) -> Tensor:
    return values.sum((1, 2, 3), keepdim=True)


def _radius(region: Tensor) -> Tensor:
    return (_total(region) / math.pi).sqrt()


def _softened(region: Tensor) -> Tensor:
    return blurred(region.float(), torch.full_like(_radius(region), EDGE_SIGMA), EDGE_SIGMA)


@dataclass(frozen=True)
class RandomFreeWall:
    """With probability `chance`, gives the RV's outer edge the grey of the LV's wall, and labels it as background.

    The two walls thicken together. A thick free wall beside any LV would teach the network to cut out trabeculae.
    """

    chance: float

    def __call__(self, batch: Batch) -> Batch:
        values = list(map(batch.structures.value, HEART))
        if not (self.chance and all(values)):
            return batch
        image, label = batch.image, batch.label[:, None]
        rv, wall, lv = (label == value for value in values)
        beyond_thin = _radius(wall | lv) - _radius(lv) - THIN_WALL
        thickness = (between(image, 0.0, 1.0, self.chance, otherwise=0.0) * beyond_thin).clamp(0, THICKEST)
        uneven = (0.5 * smooth_field(image, 1, 8, image.shape[-1])).exp()
        painted = rv & (blurred((label == 0).float(), thickness, THICKEST) > ONE_SIGMA_IN * uneven)
        cover = _softened(painted) / torch.where(rv, _softened(rv), 1)  # no bright rim is left outside
        grey = _total(image * wall) / _total(wall).clamp_min(1)
        darker = image.minimum(image.lerp(grey, between(image, 0.7, 1.0, 1.0, otherwise=1.0)))
        return replace(batch, image=image.lerp(darker, cover), label=label.masked_fill(painted, 0)[:, 0])
