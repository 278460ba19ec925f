"""Passes of a network over slices, from several sides."""

import math
from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

Network = Callable[[Tensor], Tensor]

# A transformer's answer on a doubtful slice depends on where its patches fall. These are within a window's margin.
SHIFTS = ((0, 0), (6, -6), (-4, -4), (-6, 4), (4, 6), (-2, 6), (2, -2), (6, 2), (-6, -2))
PIXELS_AT_ONCE = 2**18


class View:
    """Up to four quarter-turns, then their mirror images, each shifted by a few pixels. `upright` only shifts."""

    def __init__(self, number: int, upright: bool) -> None:
        self.turns = 0 if upright else (0, 2, 1, 3)[number % 4]
        self.mirror = [-1] if number % 8 >= 4 and not upright else []
        self.shift = SHIFTS[number % len(SHIFTS)]

    def of(self, slices: Tensor) -> Tensor:
        return slices.flip(self.mirror).rot90(self.turns, (-2, -1)).roll(self.shift, (-2, -1))

    def undone(self, seen: Tensor) -> Tensor:
        back = [-pixels for pixels in self.shift]
        return seen.roll(back, (-2, -1)).rot90(-self.turns, (-2, -1)).flip(self.mirror)


def _probabilities(slices: Tensor, network: Network) -> Tensor:
    batches = min(math.ceil(slices.numel() / PIXELS_AT_ONCE), len(slices))
    return torch.cat([network(batch).float().softmax(1) for batch in slices.contiguous().tensor_split(batches)])


def first_view(slices: Tensor, network: Network) -> Tensor:
    """Probabilities (classes, slices, height, width) of (slices, height, width) as they are."""
    return _probabilities(slices[:, None].float(), network).transpose(0, 1)


def mean_of_views(slices: Tensor, network: Network, numbers: range, upright: bool) -> Tensor:
    """The same from the views with these `numbers`."""
    views = [View(number, upright) for number in numbers]
    turned = [view.of(slices[:, None].float()) for view in views]
    if slices.shape[-2] == slices.shape[-1]:  # all views then have one shape, and can share a batch
        seen = list(_probabilities(torch.cat(turned), network).split(len(slices)))
    else:
        seen = [_probabilities(own, network) for own in turned]
    return (reduce(torch.add, map(View.undone, views, seen)) / len(views)).transpose(0, 1)
