"""Passes of a network over slices that are turned, mirrored and shifted."""

import math
from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

Network = Callable[[Tensor], Tensor]

# A transformer's answer on a doubtful slice depends on where its patches fall. These are within a window's margin.
SHIFTS = ((0, 0), (6, -6), (-4, -4), (-6, 4), (4, 6), (-2, 6), (2, -2), (6, 2), (-6, -2))
PIXELS_AT_ONCE = 2**18


class Augmentation:
    """Up to four quarter-turns, then their mirror images, each shifted by a few pixels. `upright` only shifts."""

    def __init__(self, number: int, upright: bool) -> None:
        self.turns = 0 if upright else (0, 2, 1, 3)[number % 4]
        self.mirror = [-1] if number % 8 >= 4 and not upright else []
        self.shift = SHIFTS[number % len(SHIFTS)]

    def apply(self, slices: Tensor) -> Tensor:
        return slices.flip(self.mirror).rot90(self.turns, (-2, -1)).roll(self.shift, (-2, -1))

    def undo(self, probabilities: Tensor) -> Tensor:
        back = [-pixels for pixels in self.shift]
        return probabilities.roll(back, (-2, -1)).rot90(-self.turns, (-2, -1)).flip(self.mirror)


def _probabilities(slices: Tensor, network: Network) -> Tensor:
    batches = min(math.ceil(slices.numel() / PIXELS_AT_ONCE), len(slices))
    return torch.cat([network(batch).float().softmax(1) for batch in slices.contiguous().tensor_split(batches)])


def predict_plain(slices: Tensor, network: Network) -> Tensor:
    """Probabilities (classes, slices, height, width) of (slices, height, width) as they are."""
    return _probabilities(slices[:, None].float(), network).transpose(0, 1)


def predict_augmented(slices: Tensor, network: Network, numbers: range, upright: bool) -> Tensor:
    """The same as the mean over the augmentations with these `numbers`. Number 0 changes nothing."""
    augmentations = [Augmentation(number, upright) for number in numbers]
    copies = [augmentation.apply(slices[:, None].float()) for augmentation in augmentations]
    if slices.shape[-2] == slices.shape[-1]:  # all copies then have one shape, and can share a batch
        predicted = list(_probabilities(torch.cat(copies), network).split(len(slices)))
    else:
        predicted = [_probabilities(copy, network) for copy in copies]
    return (reduce(torch.add, map(Augmentation.undo, augmentations, predicted)) / len(numbers)).transpose(0, 1)
