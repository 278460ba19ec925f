"""Predicting a stack of slices: find the structures, then look at them closely from several sides."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn import functional as F

from ..anatomy import CINE_FRAMES, Anatomy, anatomy_of
from ..faults import InputError
from ..hardware import autocast
from .extents import slice_chances
from .masks import most_likely
from .parts import largest_component

Network = Callable[[Tensor], Tensor]

MULTIPLE = 16  # every network needs sides that are a multiple of this
MARGIN = 6  # pixels between the structures and the edge of their window
MAX_GROWTH = 1.4  # in windows: the most that structures span. An untrained network's guess can be larger
SCOUT_DEPTHS = (0.3, 0.5)  # where the structures are looked for, from either end of the stack
# A transformer's answer on a doubtful slice depends on where its patches fall. These are within the margin.
SHIFTS = ((0, 0), (6, -6), (-4, -4), (-6, 4), (4, 6), (-2, 6), (2, -2), (6, 2), (-6, -2))
PIXELS_AT_ONCE = 2**19
IN_DOUBT = (0.03, 0.95)  # chances that a slice holds a structure
LEAST_STAKE = 0.02  # of a structure's volume
MOST_IN_DOUBT = 3  # slices of a frame
VIEWS_IN_DOUBT = 4  # times the views of other slices


class Box(NamedTuple):
    """A rectangle of pixels, which may reach outside the image."""

    top: int
    left: int
    height: int
    width: int

    @classmethod
    def around(cls, region: np.ndarray) -> "Box | None":
        """The tightest box around a boolean (slices, rows, columns), or None if that is empty."""
        rows, columns = np.nonzero(region.any(axis=0))
        if not rows.size:
            return None
        return cls(int(rows.min()), int(columns.min()), int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1)

    @classmethod
    def covering(cls, boxes: Sequence["Box"], rows: int, columns: int) -> "Box":
        """The part of an image that they span."""
        corners, ends = np.array(boxes)[:, :2], np.array(boxes)[:, :2] + np.array(boxes)[:, 2:]
        low, high = corners.min(0).clip(0, [rows - 1, columns - 1]), ends.max(0).clip(1, [rows, columns])
        return cls(*low.tolist(), *(high - low).tolist())

    def fitted(self, margin: int, window: int | None) -> "Box":
        """A box with the same centre that a network can take: one with a margin, and no smaller than `window`."""
        sides = [side + 2 * margin for side in self[2:]]
        if window is not None:
            sides = [min(max(side, window), int(MAX_GROWTH * window)) for side in sides]
        height, width = (math.ceil(side / MULTIPLE) * MULTIPLE for side in sides)
        return Box(self.top - (height - self.height) // 2, self.left - (width - self.width) // 2, height, width)

    def cut(self, image: Tensor) -> Tensor:
        """This box of the last two axes, with zeros outside the image."""
        rows, columns = image.shape[-2:]
        if not (-self.height < self.top < rows and -self.width < self.left < columns):
            return image.new_zeros(*image.shape[:-2], self.height, self.width)
        return F.pad(image, (-self.left, self.left + self.width - columns, -self.top, self.top + self.height - rows))

    def paste(self, window: Tensor, rows: int, columns: int) -> Tensor:
        return Box(-self.top, -self.left, rows, columns).cut(window)


def _in_doubt(probabilities: Tensor) -> Tensor:
    """The indices of the slices on whose doubtful ends a structure's volume depends most."""
    chances, areas = slice_chances(probabilities), probabilities[1:].sum((2, 3)).T
    # The doubt 4 c (1 - c), times the share of the volume that the slice has if it holds the structure: area / c.
    stakes = 4 * (1 - chances) * areas / (areas.sum(0) + 1)
    stakes = stakes.where((IN_DOUBT[0] < chances) & (chances < IN_DOUBT[1]), 0).amax(1)
    highest = stakes.topk(min(MOST_IN_DOUBT, len(stakes)))
    return highest.indices[highest.values >= LEAST_STAKE]


class WindowInferer(Inferer):
    """Maps scans (N, frames, slices, h, w) to probabilities (N, classes, frames, slices, h, w).

    The network's `anatomy` goes along in the result's `meta`, as MONAI Label passes on nothing else.

    Args:
        window: the side in pixels of the windows that the network was trained on, or None for whole slices. The
            window is centred on the structures and grows if they do not fit. All outside it is background. Structures
            that are not one piece may lie anywhere, and are predicted on whole slices.
        views: how many views are averaged: up to four quarter-turns, then their mirror images, each shifted by a few
            pixels. Upright structures are only shifted. With more than one, slices in doubt get four times as many,
            and a cine's other slices get one, as the frames next to them are further views.
    """

    takes_crops = True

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
        turns, mirror = (0, []) if upright else ((0, 2, 1, 3)[view % 4], [-1] * (view // 4 % 2))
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

    def _averaged(self, mean: Tensor, slices: Tensor, network: Network, views: range, upright: bool) -> Tensor:
        """With further `views`, from the `mean` of those before them."""
        return sum((self._view(slices, network, view, upright) for view in views), mean * views.start) / views.stop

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
        return self._averaged(first, box.cut(volume), network, range(1, views or self.views), anatomy.upright), box

    def _frame(self, volume: Tensor, network: Network, box: Box | None, in_cine: bool) -> tuple[Tensor, Box]:
        anatomy, views = anatomy_of(network), 1 if in_cine else self.views
        window, box = self.predict(volume, network, box, anatomy, views)
        doubted = _in_doubt(window)
        if self.views > 1 and len(doubted):
            further = range(views, VIEWS_IN_DOUBT * self.views)
            slices = box.cut(volume[doubted])
            window[:, doubted] = self._averaged(window[:, doubted], slices, network, further, anatomy.upright)
        return window.cpu(), box

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: Network, *args: Any, crop: bool = False, **kwargs: Any) -> Tensor:
        """With `crop`, the probabilities are only those within the box that `meta` has as `crop`."""
        for module in network.modules() if isinstance(network, nn.Module) else ():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()  # MONAI Label turns on all of training mode, to get dropout
        count, frames, slices, rows, columns = inputs.shape
        anatomy = anatomy_of(network)
        windows: list[tuple[Tensor, Box]] = []
        for scan in inputs.as_subclass(Tensor):
            box = None  # the structures stay in place from frame to frame
            for volume in scan:
                window, box = self._frame(volume.float(), network, box, in_cine=frames >= CINE_FRAMES)
                windows.append((window, box))
        kept = Box.covering([box for _, box in windows], rows, columns) if crop else Box(0, 0, rows, columns)
        result = torch.empty(count, anatomy.structures.classes, frames, slices, kept.height, kept.width)
        for number, frame in np.ndindex(count, frames):
            window, box = windows.pop(0)
            box = box._replace(top=box.top - kept.top, left=box.left - kept.left)
            result[number, 1:, frame] = box.paste(window[1:], kept.height, kept.width)
            result[number, 0, frame] = 1 - box.paste(1 - window[0], kept.height, kept.width)
        return MetaTensor(result, meta={"anatomy": anatomy} | ({"crop": kept} if crop else {}))
