"""Augmentation of whole batches on the device, with other random values for each slice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.anatomy import CONTRACTS
from .batch import Batch
from .sampling import random_index


def between(
    like: Tensor, low: float | Tensor, high: float | Tensor, chance: float | Tensor, otherwise: float
) -> Tensor:
    """For each slice a value (N, 1, 1, 1): with probability `chance` a uniform one, or else `otherwise`."""
    value, draw = torch.rand(2, len(like), 1, 1, 1, device=like.device)
    return torch.where(draw < chance, low + (high - low) * value, otherwise)


def _uniform(like: Tensor, limit: float | Tensor, chance: float | Tensor = 1.0) -> Tensor:
    return between(like, -limit, limit, chance, otherwise=0.0)


def smooth_field(like: Tensor, channels: int, knots: int, size: int) -> Tensor:
    coarse = torch.randn(len(like), channels, knots, knots, device=like.device)
    smooth = F.interpolate(coarse, size=(4 * knots, 4 * knots), mode="bicubic", align_corners=True)
    return F.interpolate(smooth, size=(size, size), mode="bilinear", align_corners=True)


def blurred(image: Tensor, sigma: Tensor, largest: float) -> Tensor:
    """Each slice by a Gaussian of its own `sigma` (N, 1, 1, 1), in pixels."""
    reach = math.ceil(2.5 * largest)
    offsets = torch.arange(-reach, reach + 1, device=image.device)
    kernels = (-0.5 * (offsets / sigma.clamp_min(0.1)) ** 2).softmax(-1)  # (N, 1, 1, taps)
    slices = F.pad(image.transpose(0, 1), [reach] * 4, mode="replicate")  # as channels, each with its own kernel
    slices = F.conv2d(F.conv2d(slices, kernels, groups=len(image)), kernels.transpose(2, 3), groups=len(image))
    return slices.transpose(0, 1)


def contracted(grid: Tensor, cavity: Tensor, factor: Tensor) -> Tensor:
    """A sampling grid (N, h, w, 2) that scales the radius of each `cavity` (N, side, side) by `factor` (N, 1, 1, 1).

    All tissue around the cavity keeps its area, as muscle does, so the wall thickens as the cavity shrinks.
    """
    side, area = cavity.shape[-1], cavity.sum((1, 2)).view(-1, 1, 1, 1)
    axis = (torch.arange(side, device=grid.device) + 0.5) * 2 / side - 1
    centre = torch.stack([cavity.sum(1) @ axis, cavity.sum(2) @ axis], dim=1)[:, None, None] / area.clamp_min(1)
    offset = grid - centre
    # The cavity's radius over each point's distance from its centre, squared.
    nearness = area / math.pi * (2 / side) ** 2 / offset.square().sum(-1, keepdim=True).clamp_min(1e-9)
    outside = (1 + nearness * (1 - factor**2)).clamp_min(0).sqrt()
    return centre + offset * torch.where(nearness * factor**2 > 1, 1 / factor, outside)


@dataclass(frozen=True)
class RandomWarp:
    """Turns, mirrors, zooms and bends each square, and keeps the `size` pixels at its centre, or all of them.

    Args:
        angle: the most that is added to a random quarter-turn, in radians; pi / 4 reaches every angle.
        zoom: the largest factor, in or out. `stretch` is a further one between the two axes.
        elastic: the largest standard deviation of a smooth displacement, in pixels.
        cavity: the range of a factor on the LV's radius, for a share `cavity_chance` of the squares. It makes
            systolic and hypertrophic hearts of the few that are labelled. With no LV there is none.
        upright: leaves out the quarter-turns and the mirroring, and turns by a third of `angle`.
    """

    size: int | None
    angle: float = 0.0
    zoom: float = 1.0
    stretch: float = 1.0
    elastic: float = 0.0
    cavity: Sequence[float] = (1.0, 1.0)
    cavity_chance: float = 0.0
    upright: bool = False

    def _grid(self, image: Tensor) -> Tensor:
        count, side = len(image), image.shape[-1]
        size = self.size or side
        quarters = torch.randint(1 if self.upright else 4, (count,), device=image.device)
        turn = quarters * math.pi / 2 + _uniform(image, self.angle / 3 if self.upright else self.angle).flatten()
        mirror = torch.randint(int(self.upright), 2, (count,), device=image.device) * 2 - 1
        scale = _uniform(image, math.log(self.zoom)).exp().flatten() * size / side
        stretch = _uniform(image, math.log(self.stretch)).exp().flatten()
        x, y, zero = scale * stretch * mirror, scale / stretch, torch.zeros_like(turn)
        theta = torch.stack([x * turn.cos(), -y * turn.sin(), zero, x * turn.sin(), y * turn.cos(), zero], dim=1)
        grid = F.affine_grid(theta.view(count, 2, 3), [count, 1, size, size], align_corners=False)
        if self.elastic:
            bend = smooth_field(image, 2, 5, size) * _uniform(image, self.elastic * 2 / side)
            grid = grid + bend.permute(0, 2, 3, 1)
        return grid

    def __call__(self, batch: Batch) -> Batch:
        grid = self._grid(batch.image)
        if self.cavity_chance and (cavity := batch.structures.value(CONTRACTS)):
            low, high = self.cavity
            factor = between(grid, low, high, self.cavity_chance, otherwise=1.0)
            grid = contracted(grid, (batch.label == cavity).float(), factor)
        values = F.pad(batch.label.byte().flatten(), (1, 0)).bincount().nonzero().flatten()  # 0 for what lies outside
        shares = (batch.label.byte()[:, None] == values.byte()[:, None, None]).float()
        image, entropy, shares = (
            F.grid_sample(layer, grid, align_corners=False) for layer in (batch.image, batch.entropy[:, None], shares)
        )
        return replace(batch, image=image, entropy=entropy[:, 0], label=values[shares.max(1).indices])


@dataclass(frozen=True)
class RandomAppearance:
    """What differs between scanners. Each change is made to a slice with probability `chance`.

    Args:
        gamma, contrast: the largest factors, up or down.
        bias_field: the largest standard deviation of the log of a smooth gain.
        blur: the largest Gaussian sigma in pixels, which stands for a coarser acquisition. As often, it sharpens.
        noise: the largest standard deviation, on the 0..1 scale.
        unlabeled_strength: a factor on the size and the chance of every change, for the unlabelled slices.
        strong_views: without it, those are changed no more than the others.
    """

    gamma: float
    contrast: float
    bias_field: float
    blur: float
    noise: float
    chance: float
    unlabeled_strength: float = 1.0
    strong_views: bool = True

    @property
    def _strength(self) -> float:
        return self.unlabeled_strength if self.strong_views else 1.0

    def __call__(self, batch: Batch) -> Batch:
        image = batch.image
        strength = image.new_ones(len(image), 1, 1, 1)
        strength[batch.labeled :] = self._strength

        def draw(limit: float) -> Tensor:
            return _uniform(batch.image, limit * strength, self.chance * strength)

        image = image.clamp_min(0) ** draw(math.log(self.gamma)).exp()
        image = image * (smooth_field(image, 1, 3, image.shape[-1]) * draw(self.bias_field)).exp()
        image = image * draw(math.log(self.contrast)).exp()
        sigma = draw(self.blur)
        image = image + (blurred(image, sigma.abs(), self.blur * max(1, self._strength)) - image) * sigma.sign()
        image = image + torch.randn_like(image) * draw(self.noise)
        return replace(batch, image=image.clamp(0, 1))


@dataclass(frozen=True)
class CutMix:
    """With probability `chance`, an unlabelled slice takes a rectangle of another slice, with its label and entropy.

    Args:
        sides: the range of the rectangle's sides, as shares of the slice's.
    """

    chance: float
    sides: Sequence[float] = (0.25, 0.7)
    enabled: bool = True

    def _span(self, length: int) -> slice:
        side = int(length * torch.empty(()).uniform_(*self.sides))
        start = random_index(length - side + 1)
        return slice(start, start + side)

    def __call__(self, batch: Batch) -> Batch:
        if not (self.enabled and self.chance and batch.unlabeled):
            return batch
        layers = {name: getattr(batch, name).clone() for name in ("image", "label", "entropy")}
        # Pasted, a label that leaves a structure out would teach it as background.
        partial = (
            [] if batch.left_out is None or not batch.labeled else batch.left_out.any(1).nonzero().flatten().tolist()
        )
        for target in range(batch.labeled, len(batch.image)):
            donors = [index for index in range(len(batch.image)) if index != target and index not in partial]
            if donors and torch.rand(()) < self.chance:
                donor = donors[random_index(len(donors))]
                rows, columns = map(self._span, batch.image.shape[-2:])
                for name, layer in layers.items():
                    layer[target, ..., rows, columns] = getattr(batch, name)[donor, ..., rows, columns]
        return replace(batch, **layers)
