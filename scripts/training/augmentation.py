"""Augmentation of whole batches on the device, with other random values for each slice."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from .batch import Batch
from .losses import one_hot


def _uniform(like: Tensor, limit: float, chance: float = 1.0) -> Tensor:
    """For each slice a value (N, 1, 1, 1) within +-limit, or with probability 1 - chance, zero."""
    value, draw = torch.rand(2, len(like), 1, 1, 1, device=like.device)
    return (2 * value - 1) * limit * (draw < chance)


def _smooth_field(like: Tensor, channels: int, knots: int, size: int) -> Tensor:
    coarse = torch.randn(len(like), channels, knots, knots, device=like.device)
    smooth = F.interpolate(coarse, size=(4 * knots, 4 * knots), mode="bicubic", align_corners=True)
    return F.interpolate(smooth, size=(size, size), mode="bilinear", align_corners=True)


@dataclass(frozen=True)
class RandomWarp:
    """Turns, mirrors, zooms and bends each square, and keeps the `size` pixels at its centre.

    Args:
        angle: the most that is added to a random quarter-turn, in radians; pi / 4 reaches every angle.
        zoom: the largest factor, in or out. `stretch` is a further one between the two axes.
        elastic: the largest standard deviation of a smooth displacement, in pixels.
    """

    size: int
    angle: float = 0.0
    zoom: float = 1.0
    stretch: float = 1.0
    elastic: float = 0.0

    def _grid(self, image: Tensor) -> Tensor:
        count, side = len(image), image.shape[-1]
        turn = torch.randint(4, (count,), device=image.device) * math.pi / 2 + _uniform(image, self.angle).flatten()
        mirror = torch.randint(2, (count,), device=image.device) * 2 - 1
        scale = _uniform(image, math.log(self.zoom)).exp().flatten() * self.size / side
        stretch = _uniform(image, math.log(self.stretch)).exp().flatten()
        x, y, zero = scale * stretch * mirror, scale / stretch, torch.zeros_like(turn)
        theta = torch.stack([x * turn.cos(), -y * turn.sin(), zero, x * turn.sin(), y * turn.cos(), zero], dim=1)
        grid = F.affine_grid(theta.view(count, 2, 3), [count, 1, self.size, self.size], align_corners=False)
        if self.elastic:
            bend = _smooth_field(image, 2, 5, self.size) * _uniform(image, self.elastic * 2 / side)
            grid = grid + bend.permute(0, 2, 3, 1)
        return grid

    def __call__(self, batch: Batch) -> Batch:
        layers = torch.cat([batch.image, batch.entropy[:, None], one_hot(batch.label)], dim=1)
        layers = F.grid_sample(layers, self._grid(batch.image), align_corners=False)
        return replace(batch, image=layers[:, :1], entropy=layers[:, 1], label=layers[:, 2:].max(1).indices)


@dataclass(frozen=True)
class RandomAppearance:
    """What differs between scanners. Each change is made to a slice with probability `chance`.

    Args:
        gamma, contrast: the largest factors, up or down.
        bias_field: the largest standard deviation of the log of a smooth gain.
        blur: the largest Gaussian sigma in pixels, which stands for a coarser acquisition. As often, it sharpens.
        noise: the largest standard deviation, on the 0..1 scale.
    """

    gamma: float
    contrast: float
    bias_field: float
    blur: float
    noise: float
    chance: float

    def _blurred(self, image: Tensor, sigma: Tensor) -> Tensor:
        reach = math.ceil(2.5 * self.blur)
        offsets = torch.arange(-reach, reach + 1, device=image.device)
        kernels = (-0.5 * (offsets / sigma.clamp_min(0.1)) ** 2).softmax(-1)  # (N, 1, 1, taps)
        slices = F.pad(image.transpose(0, 1), [reach] * 4, mode="replicate")  # as channels, each with its own kernel
        slices = F.conv2d(F.conv2d(slices, kernels, groups=len(image)), kernels.transpose(2, 3), groups=len(image))
        return slices.transpose(0, 1)

    def __call__(self, batch: Batch) -> Batch:
        image, chance = batch.image, self.chance
        image = image.clamp_min(0) ** _uniform(image, math.log(self.gamma), chance).exp()
        image = image * (_smooth_field(image, 1, 3, image.shape[-1]) * _uniform(image, self.bias_field, chance)).exp()
        image = image * _uniform(image, math.log(self.contrast), chance).exp()
        sigma = _uniform(image, self.blur, chance)
        image = image + (self._blurred(image, sigma.abs()) - image) * sigma.sign()
        image = image + torch.randn_like(image) * _uniform(image, self.noise, chance)
        return replace(batch, image=image.clamp(0, 1))
