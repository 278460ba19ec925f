"""Predicting a stack of slices: find the structures, then look at them closely from several sides."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.anatomy import CINE_FRAMES, Anatomy, anatomy_of
from ..core.faults import InputError
from ..core.hardware import autocast
from .boxes import MULTIPLE, Box, Crop
from .extents import slice_chances
from .masks import most_likely
from .parts import whole_organ
from .views import Network, first_view, mean_of_views

MARGIN = 6  # pixels between the structures and the edge of their window
SCOUT_DEPTHS = (0.3, 0.5)  # where the structures are looked for, from either end of the stack
IN_DOUBT = (0.03, 0.95)  # chances that a slice holds a structure
LEAST_STAKE = 0.02  # of a structure's volume
HIGH_STAKE = 0.1  # in a cine, only such slices get the further views
MOST_IN_DOUBT = 3  # slices of a frame
VIEWS_IN_DOUBT = 4  # times the views of other slices
DOUBT_REACH = 2  # frames


@dataclass(frozen=True)
class Seen:
    """One frame's `probabilities` (classes, slices, height, width) within `box`: the mean of its views so far."""

    volume: Tensor
    box: Box
    probabilities: Tensor
    network: Network
    upright: bool

    def add(self, views: range, slices: Sequence[int]) -> None:
        """To slices that have had all earlier views."""
        if views and (indices := list(slices)):
            added = mean_of_views(self.box.cut(self.volume[indices]), self.network, views, self.upright).cpu()
            self.probabilities[:, indices] = self.probabilities[:, indices].lerp(added, len(views) / views.stop)

    def in_doubt(self, least_stake: float = LEAST_STAKE) -> list[int]:
        """The slices on whose doubtful ends a structure's volume depends most."""
        chances, areas = slice_chances(self.probabilities), self.probabilities[1:].sum((2, 3)).T
        # The doubt 4 c (1 - c), times the share of the volume that the slice has if it holds the structure: area / c.
        stakes = 4 * (1 - chances) * areas / (areas.sum(0) + 1)
        stakes = stakes.where((IN_DOUBT[0] < chances) & (chances < IN_DOUBT[1]), 0).amax(1)
        highest = stakes.topk(min(MOST_IN_DOUBT, len(stakes)))
        return highest.indices[highest.values >= least_stake].tolist()


def _extremes(frames: Sequence[Tensor], anatomy: Anatomy) -> list[int]:
    """The frames in which the LV is fullest and emptiest, or else the background is."""
    sizes = torch.stack([frame[anatomy.structures.value("LV")].sum() for frame in frames])
    return sorted({int(sizes.argmax()), int(sizes.argmin())})


def _around(frame: int, reach: int, count: int) -> list[int]:
    return [(frame + step) % count for step in range(-reach, reach + 1)]


def _found(probabilities: Tensor, seen: Box, anatomy: Anatomy) -> Box | None:
    found = Box.around(whole_organ(most_likely(probabilities), anatomy))
    return found and found._replace(top=found.top + seen.top, left=found.left + seen.left)


def _joined(frames: list[Seen]) -> Crop:
    """Each frame's probabilities within one box. `frames` is emptied, which frees its memory."""
    size, (classes, slices) = tuple(frames[0].volume.shape[1:]), frames[0].probabilities.shape[:2]
    kept = Box.covering([frame.box for frame in frames], *size)
    result = torch.empty(classes, len(frames), slices, kept.height, kept.width)
    for place in result.unbind(1):
        frame = frames.pop(0)
        within = frame.box._replace(top=frame.box.top - kept.top, left=frame.box.left - kept.left)
        place.copy_(frame.probabilities if frame.box == kept else Crop(frame.probabilities, within, kept[2:]).whole())
    return Crop(result, kept, size)


class Windows:
    """How a network looks at a scan.

    Args:
        window: the side in pixels of the windows that the network was trained on, or None for whole slices. The
            window is centred on the structures and grows if they do not fit. All outside it is background. Structures
            that are not one piece may lie anywhere, and are predicted on whole slices.
        views: how many views are averaged. With more than one, slices in doubt get four times as many. A cine's other
            slices get one, as the frames next to them are further views. Every frame has a pass of its own: with the
            encoder on key frames alone, peak rates come out up to 9% too low.
    """

    def __init__(self, window: int | None, views: int = 1, precision: str = "fp32") -> None:
        if type(views) is not int or not 1 <= views <= 8:
            raise InputError(f"views is {views!r}; use a whole number from 1 to 8")
        if window is not None and (type(window) is not int or window < MULTIPLE or window % MULTIPLE):
            raise InputError(f"window is {window!r}; use a multiple of {MULTIPLE} pixels, such as 144")
        self.window = window
        self.views = views
        self.precision = precision
        self.usual, self.further = range(1, views), range(views, VIEWS_IN_DOUBT * views)  # the views after the first

    def _locate(self, volume: Tensor, network: Network, anatomy: Anatomy) -> Box:
        whole = Box(0, 0, *volume.shape[-2:]).fitted(0, None)
        if not anatomy.joined or self.window is None:
            return whole
        inwards = [int(depth * len(volume)) for depth in SCOUT_DEPTHS]
        scouts = sorted({*inwards, *(len(volume) - 1 - index for index in inwards)})
        others = [index for index in range(len(volume)) if index not in scouts]
        for indices in filter(None, (scouts, others)):
            if found := _found(first_view(whole.cut(volume[indices]), network), whole, anatomy):
                return found.fitted(MARGIN, self.window)
        return Box(volume.shape[-2] // 2, volume.shape[-1] // 2, 0, 0).fitted(0, self.window)

    def _grown(self, box: Box, probabilities: Tensor, anatomy: Anatomy) -> Box:
        """Another box if the structures reach the edge of this one: the scouts missed a part of them."""
        if not anatomy.joined or self.window is None or not (found := _found(probabilities, box, anatomy)):
            return box
        top, left = found.top - box.top, found.left - box.left
        room = min(top, left, box.height - top - found.height, box.width - left - found.width)
        return box if room >= MARGIN // 2 else found.fitted(2 * MARGIN, self.window)

    def _first_looks(self, image: Tensor, network: Network, anatomy: Anatomy) -> list[Seen]:
        """The structures stay in place from frame to frame, so they are looked for once."""
        box, frames = self._locate(image[0], network, anatomy), []
        for volume in image:
            probabilities = first_view(box.cut(volume), network)
            if (grown := self._grown(box, probabilities, anatomy)) != box:
                box, probabilities = grown, first_view(grown.cut(volume), network)
            frames.append(Seen(volume, box, probabilities.cpu(), network, anatomy.upright))
        return frames

    def _look_again_in_cine(self, frames: Sequence[Seen], anatomy: Anatomy) -> None:
        """The measurements rest on the fullest and the emptiest frame, and on those beside them."""
        count, doubts = len(frames), [frame.in_doubt() for frame in frames]
        for extreme in _extremes([frame.probabilities for frame in frames], anatomy):
            # One view can be sure and wrong, so a slice is also doubted if it is so a little earlier or later.
            doubted = {index for near in _around(extreme, DOUBT_REACH, count) for index in doubts[near]}
            measured = [frames[near] for near in _around(extreme, 1, count)]
            for frame in measured:
                frame.add(self.usual, sorted(doubted))
            doubted &= {index for frame in measured for index in frame.in_doubt(HIGH_STAKE)}
            for frame in measured:
                frame.add(self.further, sorted(doubted))

    def predict_alike(self, image: Tensor, network: Network, anatomy: Anatomy) -> Crop:
        """Of frames (frames, slices, rows, columns), with the same views of every slice."""
        with autocast(image.device, self.precision):
            frames = self._first_looks(image, network, anatomy)
            for frame in frames:
                frame.add(self.usual, range(image.shape[1]))
        return _joined(frames)

    @torch.no_grad()
    def predict_frames(self, image: Tensor, network: Network) -> Crop:
        """Of a scan (frames, slices, rows, columns)."""
        image, anatomy = image.as_subclass(Tensor), anatomy_of(network)
        with autocast(image.device, self.precision):  # around all passes, so that the weights are converted once
            frames = self._first_looks(image, network, anatomy)
            if self.views > 1 and len(frames) >= CINE_FRAMES:
                self._look_again_in_cine(frames, anatomy)
            elif self.views > 1:
                for frame in frames:
                    frame.add(self.usual, range(image.shape[1]))
                    frame.add(self.further, frame.in_doubt())
        return _joined(frames)
