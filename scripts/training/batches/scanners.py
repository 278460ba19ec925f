"""Augmentation that stands for scanners and sequences which the training scans lack."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.anatomy import HEART, LV, MYO, RV
from .augmentation import between, smooth_field
from .batch import Batch
from .sampling import random_index

# Each change maps one slice (1, 1, H, W) in 0..1, and its label (1, 1, H, W) with the heart's values, to another.


def _uniform(image: Tensor, low: float, high: float) -> Tensor:
    return between(image, low, high, 1.0, otherwise=0.0)


def _patches(image: Tensor, region: Tensor, knots: int) -> Tensor:
    """Soft-edged random patches within `region`, from 0 to 1."""
    field = smooth_field(image, 1, knots, image.shape[-1]) - _uniform(image, 0.0, 1.0)
    return F.avg_pool2d((3 * field).sigmoid() * region, 3, stride=1, padding=1)


def _mean(image: Tensor, region: Tensor) -> Tensor:
    return (image * region).sum() / region.sum().clamp_min(1)


def scar(image: Tensor, label: Tensor) -> Tensor:
    """Parts of the wall as bright as blood, or brighter, as after contrast."""
    lift = (_mean(image, label == LV) - _mean(image, label == MYO)).clamp_min(0) * _uniform(image, 0.3, 1.3)
    return image + lift * _patches(image, label == MYO, knots=8)


def dark_blood(image: Tensor, label: Tensor) -> Tensor:
    """Blood that flow or trabeculae darken towards the wall's intensity."""
    patches = _patches(image, (label == LV) | (label == RV), knots=8 + random_index(20)) * _uniform(image, 0.3, 0.9)
    return image - patches * (image - _mean(image, label == MYO)).clamp_min(0)


def tone_curve(image: Tensor, label: Tensor) -> Tensor:
    """A random rising curve through five points, whose black may be grey."""
    steps = (0.6 * torch.randn(5, device=image.device)).exp()
    steps[0] *= 0.2
    knots, place = steps.cumsum(0) / steps.sum(), image.clamp(0, 1) * 3.999
    return knots[place.long()].lerp(knots[place.long() + 1], place.frac())


def random_convolutions(image: Tensor, label: Tensor) -> Tensor:
    """A blend with the output of a shallow random network, at the slice's own mean and spread (GIN, Ouyang et al.)."""
    features = image - image.mean()
    for channels in (2, 2, 2, 1):
        side = 1 + 2 * random_index(2)
        kernel = torch.randn(channels, features.shape[1], side, side, device=image.device)
        features = F.conv2d(F.pad(features, [side // 2] * 4, mode="replicate"), kernel)
        features = F.leaky_relu(features + features.std() * torch.randn_like(features[..., :1, :1]), 0.2)
    features = (features - features.mean()) / (features.std() + 1e-6) * image.std() + image.mean()
    blend = image.lerp(features, _uniform(image, 0.1, 0.6))
    return (blend - blend.mean()) / (blend.std() + 1e-6) * image.std() + image.mean()


def ghost(image: Tensor, label: Tensor) -> Tensor:
    """A shifted copy, as from breathing or flow."""
    shifts = [random_index(side) for side in image.shape[-2:]]
    return image + _uniform(image, -0.15, 0.35) * image.roll(shifts, (-2, -1))


def band(image: Tensor, label: Tensor) -> Tensor:
    """A dark, curved band, where a balanced sequence is off resonance."""
    field = smooth_field(image, 1, 3, image.shape[-1]) / _uniform(image, 0.04, 0.15)
    return image * (1 - _uniform(image, 0.3, 0.8) * (-field.square()).exp())


def coarse_and_noisy(image: Tensor, label: Tensor) -> Tensor:
    """Pixels up to 2.4 times as large, each axis by itself, with Rician noise at that size."""
    size = [round(side / float(_uniform(image, 1.0, 2.4))) for side in image.shape[-2:]]
    small = F.interpolate(image, size, mode="bilinear", antialias=True)
    real, imaginary = torch.randn(2, *small.shape, device=image.device) * _uniform(image, 0.0, 0.08)
    return F.interpolate(torch.hypot(small + real, imaginary), image.shape[-2:], mode="bicubic")


CHANGES: dict[Callable[[Tensor, Tensor], Tensor], float] = {
    scar: 0.15,
    dark_blood: 0.2,
    tone_curve: 0.3,
    random_convolutions: 0.12,
    ghost: 0.1,
    band: 0.08,
    coarse_and_noisy: 0.2,
}


@dataclass(frozen=True)
class RandomScanner:
    """Makes each of `CHANGES` to each slice with its chance there, times `strength`."""

    strength: float = 1.0

    def __call__(self, batch: Batch) -> Batch:
        if not self.strength:
            return batch
        slices, as_heart = [], torch.from_numpy(batch.structures.values_in(HEART)).to(batch.label)
        for image, label in zip(batch.image.split(1), as_heart[batch.label][:, None].split(1), strict=True):
            for change, chance in CHANGES.items():
                if change is scar and "SCAR" in batch.structures:  # it would be taught as healthy wall
                    continue
                if torch.rand(()) < chance * self.strength:
                    image = change(image, label)
            slices.append(image.clamp(0, 1))
        return replace(batch, image=torch.cat(slices))
