"""Predicting a stack of slices: find the structures, then look at them closely from several sides."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from ..anatomy import CINE_FRAMES, Anatomy, anatomy_of
from ..faults import InputError
from ..hardware import autocast
from .boxes import MULTIPLE, Box, Crop
from .extents import slice_chances
from .masks import most_likely
from .parts import largest_component

Network = Callable[[Tensor], Tensor]

MARGIN = 6  # pixels between the structures and the edge of their window
SCOUT_DEPTHS = (0.3, 0.5)  # where the structures are looked for, from either end of the stack
# A transformer's answer on a doubtful slice depends on where its patches fall. These are within the margin.
SHIFTS = ((0, 0), (6, -6), (-4, -4), (-6, 4), (4, 6), (-2, 6), (2, -2), (6, 2), (-6, -2))
PIXELS_AT_ONCE = 2**19
IN_DOUBT = (0.03, 0.95)  # chances that a slice holds a structure
LEAST_STAKE = 0.02  # of a structure's volume
MOST_IN_DOUBT = 3  # slices of a frame
VIEWS_IN_DOUBT = 4  # times the views of other slices
DOUBT_REACH = 2  # frames


def _in_doubt(probabilities: Tensor) -> list[int]:
    """The indices of the slices on whose doubtful ends a structure's volume depends most."""
    chances, areas = slice_chances(probabilities), probabilities[1:].sum((2, 3)).T
    # The doubt 4 c (1 - c), times the share of the volume that the slice has if it holds the structure: area / c.
    stakes = 4 * (1 - chances) * areas / (areas.sum(0) + 1)
    stakes = stakes.where((IN_DOUBT[0] < chances) & (chances < IN_DOUBT[1]), 0).amax(1)
    highest = stakes.topk(min(MOST_IN_DOUBT, len(stakes)))
    return highest.indices[highest.values >= LEAST_STAKE].tolist()


def _second_looks(frames: Sequence[Tensor], anatomy: Anatomy, views: int) -> Iterator[tuple[list[int], range]]:
    """For each frame of a cine that was seen once: the slices to look at again, and in which views.

    The measurements rest on the fullest and the emptiest frame, and on those beside them. One view can be sure and
    wrong, so there a slice is also doubted if it is so a little earlier or later. The other frames take the views in
    turn, and the rules over time average them.
    """
    count, doubted = len(frames), list(map(_in_doubt, frames))
    sizes = torch.stack([frame[anatomy.structures.value("LV")].sum() for frame in frames])  # or else the background's
    measured = {(int(extreme) + step) % count for extreme in (sizes.argmax(), sizes.argmin()) for step in (-1, 0, 1)}
    for place in range(count):
        if place in measured:
            near = (doubted[(place + step) % count] for step in range(-DOUBT_REACH, DOUBT_REACH + 1))
            yield sorted(set().union(*near)), range(VIEWS_IN_DOUBT * views)
        else:
            first = place % VIEWS_IN_DOUBT * views
            yield doubted[place], range(first, first + views)


class Windows:
    """How a network looks at a scan.

    Args:
        window: the side in pixels of the windows that the network was trained on, or None for whole slices. The
            window is centred on the structures and grows if they do not fit. All outside it is background. Structures
            that are not one piece may lie anywhere, and are predicted on whole slices.
        views: how many views are averaged: up to four quarter-turns, then their mirror images, each shifted by a few
            pixels. Upright structures are only shifted. With more than one, slices in doubt get four times as many.
            A cine's other slices get one, as the frames next to them are further views: see `_second_looks`.
    """

    def __init__(self, window: int | None, views: int = 1, precision: str = "fp32") -> None:
        if type(views) is not int or not 1 <= views <= 8:
            raise InputError(f"views is {views!r}; use a whole number from 1 to 8")
        if window is not None and (type(window) is not int or window < MULTIPLE or window % MULTIPLE):
            raise InputError(f"window is {window!r}; use a multiple of {MULTIPLE} pixels, such as 144")
        self.window = window
        self.views = views
        self.precision = precision

    def _view(self, slices: Tensor, network: Network, view: int = 0, upright: bool = False) -> Tensor:
        """Probabilities (classes, slices, h, w) from one pass over the slices, put back as they were."""
        turns = 0 if upright else (0, 2, 1, 3)[view % 4]
        mirror = [-1] if view % 8 >= 4 and not upright else []
        down, right = SHIFTS[view % len(SHIFTS)]
        seen = slices[:, None].flip(mirror).rot90(turns, (-2, -1)).roll((down, right), (-2, -1)).contiguous()
        with autocast(slices.device, self.precision):
            logits = torch.cat([network(part) for part in seen.split(max(1, PIXELS_AT_ONCE // seen[0].numel()))])
        probabilities = logits.float().softmax(1)
        return probabilities.roll((-down, -right), (-2, -1)).rot90(-turns, (-2, -1)).flip(mirror).transpose(0, 1)

    @staticmethod
    def _found(probabilities: Tensor, seen: Box) -> Box | None:
        found = Box.around(largest_component(most_likely(probabilities) > 0))
        return found and found._replace(top=found.top + seen.top, left=found.left + seen.left)

    def _locate(self, volume: Tensor, network: Network) -> Box:
        whole = Box(0, 0, *volume.shape[-2:]).fitted(0, None)
        inwards = [int(depth * len(volume)) for depth in SCOUT_DEPTHS]
        scouts = sorted({*inwards, *(len(volume) - 1 - index for index in inwards)})
        others = [index for index in range(len(volume)) if index not in scouts]
        for indices in filter(None, (scouts, others)):
            if found := self._found(self._view(whole.cut(volume[indices]), network), whole):
                return found.fitted(MARGIN, self.window)
        return Box(volume.shape[-2] // 2, volume.shape[-1] // 2, 0, 0).fitted(0, self.window)

    def _sum(self, slices: Tensor, network: Network, views: range, upright: bool) -> Tensor | int:
        return sum(self._view(slices, network, view, upright) for view in views)

    def predict(
        self,
        volume: Tensor,
        network: Network,
        box: Box | None = None,
        anatomy: Anatomy | None = None,
        views: int | None = None,
    ) -> tuple[Tensor, Box]:
        """Probabilities (classes, slices, height, width) within a box around the structures, and that box."""
        anatomy = anatomy or anatomy_of(network)
        windowed = anatomy.joined and self.window is not None
        box = box or (self._locate(volume, network) if windowed else Box(0, 0, *volume.shape[-2:]).fitted(0, None))
        first = self._view(box.cut(volume), network)
        if windowed and (found := self._found(first, box)):
            top, left = found.top - box.top, found.left - box.left
            if min(top, left, box.height - top - found.height, box.width - left - found.width) < MARGIN // 2:
                box = found.fitted(2 * MARGIN, self.window)  # the scouts missed a part of it
                first = self._view(box.cut(volume), network)
        views = views or self.views
        return (first + self._sum(box.cut(volume), network, range(1, views), anatomy.upright)) / views, box

    def _look_again(self, image: Tensor, windows: list[tuple[Tensor, Box]], seen: int, network: Network) -> None:
        """Average further views into the slices in doubt, which have had the first `seen`."""
        anatomy, frames = anatomy_of(network), [window for window, _ in windows]
        if len(frames) >= CINE_FRAMES:
            looks = _second_looks(frames, anatomy, self.views)
        else:
            looks = ((_in_doubt(own), range(VIEWS_IN_DOUBT * seen)) for own in frames)
        for volume, (window, box), (doubted, views) in zip(image, windows, looks, strict=True):
            if doubted:
                known = 0 if views.start else seen
                added = self._sum(box.cut(volume[doubted].float()), network, views[known:], anatomy.upright)
                window[:, doubted] = (known * window[:, doubted] + torch.as_tensor(added).cpu()) / len(views)

    @torch.no_grad()
    def predict_frames(self, image: Tensor, network: Network) -> Crop:
        """Of a scan (frames, slices, rows, columns). The structures stay in place from frame to frame."""
        image, views = image.as_subclass(Tensor), 1 if len(image) >= CINE_FRAMES else self.views
        box, windows = None, []
        for volume in image:
            window, box = self.predict(volume.float(), network, box, views=views)
            windows.append((window.cpu(), box))
        if self.views > 1:
            self._look_again(image, windows, views, network)
        kept = Box.covering([box for _, box in windows], *image.shape[2:])
        result = torch.empty(len(window), *image.shape[:2], kept.height, kept.width)
        for frame in result.unbind(1):
            window, box = windows.pop(0)
            box = box._replace(top=box.top - kept.top, left=box.left - kept.left)
            frame.copy_(Crop(window, box, kept[2:]).whole())
        return Crop(result, kept, tuple(image.shape[2:]))
