"""The forms in which the teacher's uncertainty reaches the student. Each makes a `Volume` of what the teacher saw."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from .volumes import Volume

REACH = 3  # pixels by which an outline may move from one slice to the next
UNSUPPORTED = 1.0  # nats; above every tau of the default recipe
SMALL_AREA = 200  # pixels; without it, a speck would make its slice the most doubted


def unlike_neighbours(mask: Tensor) -> Tensor:
    """The pixels of (slices, h, w) whose class is nearby in neither of the slices next to theirs."""
    unlike = torch.zeros_like(mask, dtype=torch.bool)
    for value in mask.unique() if len(mask) > 2 else ():
        near = F.max_pool2d((mask == value).float(), 2 * REACH + 1, stride=1, padding=REACH).bool()
        near = torch.cat([near[1:2], near, near[-2:-1]])
        unlike |= (mask == value) & ~near[:-2] & ~near[2:]
    return unlike


def _by_neighbours(image: Tensor, mask: Tensor, entropy: Tensor) -> Volume:
    return Volume(image, mask, unlike_neighbours(mask).to(entropy) * UNSUPPORTED)


def _by_slices(image: Tensor, mask: Tensor, entropy: Tensor) -> Volume:
    doubts = entropy.float().sum((1, 2)) / ((mask > 0).sum((1, 2)) + SMALL_AREA)
    return Volume(image, mask, torch.zeros_like(entropy), doubts=doubts.tolist())


FORMS: dict[str, Callable[[Tensor, Tensor, Tensor], Volume]] = {
    "entropy": Volume,
    "neighbours": _by_neighbours,
    "slices": _by_slices,
}
