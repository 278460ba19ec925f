"""Passes of a network over slices, from several sides."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..hardware import autocast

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


class Look:
    """The frames (frames, slices, height, width) of some slices, in some views.

    A Segmenter's encoder takes most of its time, and its tokens change slowly through a beat. So a frame may borrow
    those of key frames, while the decoder draws its outlines from its own pixels.
    """

    def __init__(self, image: Tensor, network: Network, views: range, upright: bool, precision: str) -> None:
        self.image = image
        self.network: Any = network
        self.precision = precision
        self.views = [View(number, upright) for number in views]
        self.tokens: dict[int, list[tuple[Tensor, Tensor]]] = {}

    def _batches(self, frame: int) -> list[Tensor]:
        """(N, 1, height, width), by view and then by slice."""
        slices = self.image[frame, :, None].float()
        seen = [view.of(slices) for view in self.views]
        if slices.shape[-2] == slices.shape[-1]:  # or else a quarter-turn changes the shape
            seen = [torch.cat(seen)]
        at_once = max(1, PIXELS_AT_ONCE // slices[0].numel())
        return [batch.contiguous() for stack in seen for batch in stack.tensor_split(-(-len(stack) // at_once))]

    def _tokens(self, frame: int) -> list[tuple[Tensor, Tensor]]:
        if frame not in self.tokens:
            self.tokens[frame] = list(map(self.network.encode, self._batches(frame)))
        return self.tokens[frame]

    def _logits(self, frame: int, keys: Sequence[int]) -> list[Tensor]:
        if not keys or not hasattr(self.network, "encode"):
            return list(map(self.network, self._batches(frame)))
        count = len(self.image)
        since, until = min((frame - key) % count for key in keys), min((key - frame) % count for key in keys)
        share = since / (since + until or 1)
        before, after = self._tokens((frame - since) % count), self._tokens((frame + until) % count)
        return [
            self.network.decode(batch, *(first.lerp(second, share) for first, second in zip(*ends, strict=True)))
            for batch, *ends in zip(self._batches(frame), before, after, strict=True)
        ]

    def mean(self, frame: int = 0, keys: Sequence[int] = ()) -> Tensor:
        """Probabilities (classes, slices, height, width). The frames are a loop; with no `keys`, each is its own."""
        with autocast(self.image.device, self.precision):
            logits = self._logits(frame, keys)
        seen = [piece for batch in logits for piece in batch.float().softmax(1)]
        slices = self.image.shape[1]
        parts = (view.undone(torch.stack(seen[n * slices : (n + 1) * slices], 1)) for n, view in enumerate(self.views))
        return sum(parts, start=torch.zeros(())) / len(self.views)
