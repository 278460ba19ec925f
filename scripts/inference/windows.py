"""Predicting a stack of slices: find the structures, then look at them closely from several sides."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..anatomy import CINE_FRAMES, Anatomy, anatomy_of
from ..faults import InputError
from .boxes import MULTIPLE, Box, Crop
from .extents import slice_chances
from .looks import Look, Network
from .masks import most_likely
from .parts import whole_organ

MARGIN = 6  # pixels between the structures and the edge of their window
SCOUT_DEPTHS = (0.3, 0.5)  # where the structures are looked for, from either end of the stack
IN_DOUBT = (0.03, 0.95)  # chances that a slice holds a structure
LEAST_STAKE = 0.02  # of a structure's volume
MOST_IN_DOUBT = 3  # slices of a frame
VIEWS_IN_DOUBT = 4  # times the views of other slices
DOUBT_REACH = 2  # frames
KEY_STEP = 3  # frames
FEWEST_KEYS = 7


def _in_doubt(probabilities: Tensor) -> list[int]:
    """The indices of the slices on whose doubtful ends a structure's volume depends most."""
    chances, areas = slice_chances(probabilities), probabilities[1:].sum((2, 3)).T
    # The doubt 4 c (1 - c), times the share of the volume that the slice has if it holds the structure: area / c.
    stakes = 4 * (1 - chances) * areas / (areas.sum(0) + 1)
    stakes = stakes.where((IN_DOUBT[0] < chances) & (chances < IN_DOUBT[1]), 0).amax(1)
    highest = stakes.topk(min(MOST_IN_DOUBT, len(stakes)))
    return highest.indices[highest.values >= LEAST_STAKE].tolist()


def _extremes(frames: dict[int, Tensor], anatomy: Anatomy) -> list[int]:
    """The frames in which the LV is fullest and emptiest, or else the background is."""
    sizes = {place: float(frame[anatomy.structures.value("LV")].sum()) for place, frame in frames.items()}
    return sorted({max(sizes, key=sizes.__getitem__), min(sizes, key=sizes.__getitem__)})


def _around(frame: int, reach: int, count: int) -> list[int]:
    return [(frame + step) % count for step in range(-reach, reach + 1)]


def _found(probabilities: Tensor, seen: Box, anatomy: Anatomy) -> Box | None:
    found = Box.around(whole_organ(most_likely(probabilities), anatomy))
    return found and found._replace(top=found.top + seen.top, left=found.left + seen.left)


def _joined(frames: list[Tensor], boxes: Sequence[Box], size: tuple[int, ...]) -> Crop:
    """Each frame's probabilities within one box. `frames` is emptied, which frees its memory."""
    kept = Box.covering(boxes, *size)
    classes, slices = frames[0].shape[:2]
    result = torch.empty(classes, len(frames), slices, kept.height, kept.width)
    for frame, box in zip(result.unbind(1), boxes, strict=True):
        within = box._replace(top=box.top - kept.top, left=box.left - kept.left)
        window = frames.pop(0).cpu()
        frame.copy_(window if box == kept else Crop(window, within, kept[2:]).whole())
    return Crop(result, kept, size)


class Windows:
    """How a network looks at a scan.

    Args:
        window: the side in pixels of the windows that the network was trained on, or None for whole slices. The
            window is centred on the structures and grows if they do not fit. All outside it is background. Structures
            that are not one piece may lie anywhere, and are predicted on whole slices.
        views: how many views are averaged. With more than one, slices in doubt get four times as many. A cine's other
            slices get one, as the frames next to them are further views.
        key_frames: whether most of a cine's frames borrow their tokens from others, as a `Look` can.
    """

    def __init__(self, window: int | None, views: int = 1, precision: str = "fp32", key_frames: bool = True) -> None:
        if type(views) is not int or not 1 <= views <= 8:
            raise InputError(f"views is {views!r}; use a whole number from 1 to 8")
        if window is not None and (type(window) is not int or window < MULTIPLE or window % MULTIPLE):
            raise InputError(f"window is {window!r}; use a multiple of {MULTIPLE} pixels, such as 144")
        self.window = window
        self.views = views
        self.precision = precision
        self.key_frames = key_frames
        self.usual, self.further = range(1, views), range(views, VIEWS_IN_DOUBT * views)  # the views after the first

    def _look(self, image: Tensor, network: Network, anatomy: Anatomy, views: range = range(1)) -> Look:
        return Look(image, network, views, anatomy.upright, self.precision)

    def _locate(self, volume: Tensor, network: Network, anatomy: Anatomy) -> Box:
        whole = Box(0, 0, *volume.shape[-2:]).fitted(0, None)
        if not anatomy.joined or self.window is None:
            return whole
        inwards = [int(depth * len(volume)) for depth in SCOUT_DEPTHS]
        scouts = sorted({*inwards, *(len(volume) - 1 - index for index in inwards)})
        others = [index for index in range(len(volume)) if index not in scouts]
        for indices in filter(None, (scouts, others)):
            if found := _found(self._look(whole.cut(volume[None, indices]), network, anatomy).mean(), whole, anatomy):
                return found.fitted(MARGIN, self.window)
        return Box(volume.shape[-2] // 2, volume.shape[-1] // 2, 0, 0).fitted(0, self.window)

    def _grown(self, box: Box, probabilities: Tensor, anatomy: Anatomy) -> Box:
        """Another box if the structures reach the edge of this one: the scouts missed a part of them."""
        if not anatomy.joined or self.window is None or not (found := _found(probabilities, box, anatomy)):
            return box
        top, left = found.top - box.top, found.left - box.left
        room = min(top, left, box.height - top - found.height, box.width - left - found.width)
        return box if room >= MARGIN // 2 else found.fitted(2 * MARGIN, self.window)

    def _add_views(self, seen: Tensor, volume: Tensor, network: Network, anatomy: Anatomy, views: range) -> Tensor:
        """`seen` is the mean of all earlier views of `volume` (slices, height, width)."""
        return seen.lerp(self._look(volume[None], network, anatomy, views).mean(), len(views) / views.stop)

    def _volumes(self, image: Tensor, network: Network, anatomy: Anatomy, look_again: bool) -> Crop:
        """Of frames that are predicted one by one. The structures stay in place, so they are looked for once."""
        box, frames, boxes = self._locate(image[0], network, anatomy), [], []
        for volume in image:
            seen = self._look(box.cut(volume[None]), network, anatomy).mean()
            if (grown := self._grown(box, seen, anatomy)) != box:
                box, seen = grown, self._look(grown.cut(volume[None]), network, anatomy).mean()
            if self.views > 1:
                seen = self._add_views(seen, box.cut(volume), network, anatomy, self.usual)
            if self.views > 1 and look_again and (doubted := _in_doubt(seen)):
                slices = box.cut(volume[doubted])
                seen[:, doubted] = self._add_views(seen[:, doubted], slices, network, anatomy, self.further)
            frames.append(seen)
            boxes.append(box)
        return _joined(frames, boxes, tuple(image.shape[2:]))

    def _look_again(self, frames: dict[int, Tensor], image: Tensor, network: Network, anatomy: Anatomy) -> None:
        """Add views to the doubtful slices of a cine's fullest and emptiest frame, and of the frames beside them."""
        count, doubts = len(frames), {place: _in_doubt(frame) for place, frame in frames.items()}
        for extreme in _extremes(frames, anatomy):
            # One view can be sure and wrong, so a slice is also doubted if it is so a little earlier or later.
            doubted = sorted({index for near in _around(extreme, DOUBT_REACH, count) for index in doubts[near]})
            measured = _around(extreme, 1, count)
            for views in (self.usual, self.further):
                if not doubted:
                    break
                for place in measured:
                    seen, slices = frames[place][:, doubted], image[place, doubted]
                    frames[place][:, doubted] = self._add_views(seen, slices, network, anatomy, views)
                doubted = sorted({index for place in measured for index in _in_doubt(frames[place])} & set(doubted))

    def _cine(self, image: Tensor, network: Network, anatomy: Anatomy) -> Crop:
        """The measurements rest on the fullest and the emptiest frame, so those get most of the work."""
        count, box = len(image), self._locate(image[0], network, anatomy)
        spread = max(FEWEST_KEYS, math.ceil(count / KEY_STEP)) if self.key_frames else count
        keys = np.linspace(0, count, spread, endpoint=False).round().astype(int).tolist()
        look = self._look(box.cut(image), network, anatomy)
        frames = {key: look.mean(key, keys) for key in keys}
        largest = min(frames.values(), key=lambda frame: float(frame[0].sum()))
        if (grown := self._grown(box, largest, anatomy)) != box:
            box, look = grown, self._look(grown.cut(image), network, anatomy)
            frames = {key: look.mean(key, keys) for key in keys}
        # Each extreme is followed from its key frame until the frames on both sides of it are key frames too.
        while added := {near for own in _extremes(frames, anatomy) for near in _around(own, 1, count)} - set(frames):
            frames |= {key: look.mean(key, [key]) for key in added}
        keys = list(frames)
        frames |= {place: look.mean(place, keys) for place in range(count) if place not in keys}
        if self.views > 1:
            self._look_again(frames, look.image, network, anatomy)
        return _joined([frames.pop(place) for place in range(count)], [box] * count, tuple(image.shape[2:]))

    def predict_alike(self, image: Tensor, network: Network, anatomy: Anatomy) -> Crop:
        """Of frames (frames, slices, rows, columns), with the same views of every slice."""
        return self._volumes(image, network, anatomy, look_again=False)

    @torch.no_grad()
    def predict_frames(self, image: Tensor, network: Network) -> Crop:
        """Of a scan (frames, slices, rows, columns)."""
        image, anatomy = image.as_subclass(Tensor), anatomy_of(network)
        if len(image) >= CINE_FRAMES:
            return self._cine(image, network, anatomy)
        return self._volumes(image, network, anatomy, look_again=True)
