"""Predicting a stack of slices: find the structures, then predict a window around them, several times if in doubt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..core.anatomy import CINE_FRAMES, Anatomy, anatomy_of
from ..core.faults import InputError
from ..core.hardware import autocast
from .augmentations import Network, predict_augmented, predict_plain
from .boxes import MULTIPLE, Box, Crop
from .extents import Cycle, find_cycle, gather_evidence
from .masks import most_likely
from .parts import whole_organ

MARGIN = 6  # pixels between the structures and the edge of their window
SCOUT_DEPTHS = (0.3, 0.5)  # where the structures are looked for, from either end of the stack
IN_DOUBT = (0.03, 0.95)  # chances that a slice holds a structure
LEAST_STAKE = 0.02  # of a structure's volume
CINE_STAKE = 0.1
MOST_IN_DOUBT = 3  # slices of a frame
PASSES_IN_DOUBT = 4  # times the usual number
KEY_FRAMES = 4  # of a cine, which show which slices are worth predicting in the others
TRACE = 0.1  # the chance from which a slice is


@dataclass(frozen=True)
class Frame:
    """One frame's `probabilities` (classes, slices, height, width) within `box`: the mean of its passes so far."""

    volume: Tensor
    box: Box
    probabilities: Tensor
    network: Network
    upright: bool

    def add(self, passes: range, slices: Sequence[int]) -> None:
        """To slices that have had all earlier passes."""
        if passes and (indices := list(slices)):
            added = predict_augmented(self.box.cut(self.volume[indices]), self.network, passes, self.upright).cpu()
            self.probabilities[:, indices] = self.probabilities[:, indices].lerp(added, len(passes) / passes.stop)


def _in_doubt(frames: Sequence[Frame], least_stake: float) -> list[int]:
    """The slices on whose doubtful ends a structure's volume depends most. Frames that disagree are in doubt too."""
    chances, areas = (part.mean(0) for part in gather_evidence([frame.probabilities for frame in frames]))
    # The doubt 4 c (1 - c), times the share of the volume that the slice has if it holds the structure: area / c.
    stakes = 4 * (1 - chances) * areas / (areas.sum(0) + 1)
    stakes = np.where((IN_DOUBT[0] < chances) & (chances < IN_DOUBT[1]), stakes, 0).max(1)
    return [index for index in np.argsort(-stakes)[:MOST_IN_DOUBT].tolist() if stakes[index] >= least_stake]


def _with_a_trace(frames: Sequence[Frame]) -> list[int]:
    """The slices from the first to the last that may hold a structure in one of these frames. Else all of them."""
    chances = gather_evidence([frame.probabilities for frame in frames]).chances.max((0, 2))
    found = np.flatnonzero(chances >= TRACE)
    return list(range(found[0], found[-1] + 1) if found.size else range(len(chances)))


def _cycle(frames: Sequence[Frame], anatomy: Anatomy) -> Cycle:
    return find_cycle(gather_evidence([frame.probabilities for frame in frames]), True, anatomy)


def _found(probabilities: Tensor, seen: Box, anatomy: Anatomy) -> Box | None:
    found = Box.around(whole_organ(most_likely(probabilities), anatomy))
    return found and found._replace(top=found.top + seen.top, left=found.left + seen.left)


def _joined(frames: list[Frame]) -> Crop:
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
        views: how many augmented passes are averaged. With more than one, slices in doubt get four times as many. In
            a cine only the slices in doubt at the extremes get more than one, as the next frames are averaged too.
            Every frame has a pass of its own: with the encoder on key frames alone, peak rates are up to 9% too low.
    """

    def __init__(self, window: int | None, views: int = 1, precision: str = "fp32") -> None:
        if type(views) is not int or not 1 <= views <= 8:
            raise InputError(f"views is {views!r}; use a whole number from 1 to 8")
        if window is not None and (type(window) is not int or window < MULTIPLE or window % MULTIPLE):
            raise InputError(f"window is {window!r}; use a multiple of {MULTIPLE} pixels, such as 144")
        self.window = window
        self.views = views
        self.precision = precision

    def _locate(self, volume: Tensor, network: Network, anatomy: Anatomy) -> Box:
        whole = Box(0, 0, *volume.shape[-2:]).fitted(0, None)
        if not anatomy.joined or self.window is None:
            return whole
        inwards = [int(depth * len(volume)) for depth in SCOUT_DEPTHS]
        scouts = sorted({*inwards, *(len(volume) - 1 - index for index in inwards)})
        others = [index for index in range(len(volume)) if index not in scouts]
        for indices in filter(None, (scouts, others)):
            if found := _found(predict_plain(whole.cut(volume[indices]), network), whole, anatomy):
                return found.fitted(MARGIN, self.window)
        return Box(volume.shape[-2] // 2, volume.shape[-1] // 2, 0, 0).fitted(0, self.window)

    def _grown(self, box: Box, probabilities: Tensor, anatomy: Anatomy) -> Box:
        """Another box if the structures reach the edge of this one: the scouts missed a part of them."""
        if not anatomy.joined or self.window is None or not (found := _found(probabilities, box, anatomy)):
            return box
        top, left = found.top - box.top, found.left - box.left
        room = min(top, left, box.height - top - found.height, box.width - left - found.width)
        return box if room >= MARGIN // 2 else found.fitted(2 * MARGIN, self.window)

    def _first_passes(
        self, volumes: Sequence[Tensor], box: Box, network: Network, anatomy: Anatomy, slices: slice = slice(None)
    ) -> list[Frame]:
        """The structures stay in place from frame to frame, and so does their box. Other slices are background."""
        frames = []
        for volume in volumes:
            predicted = predict_plain(box.cut(volume[slices]), network)
            if (grown := self._grown(box, predicted, anatomy)) != box:
                box, predicted = grown, predict_plain(grown.cut(volume[slices]), network)
            probabilities = torch.zeros(len(predicted), len(volume), box.height, box.width)
            probabilities[0] = 1
            probabilities[:, slices] = predicted.cpu()
            frames.append(Frame(volume, box, probabilities, network, anatomy.upright))
        return frames

    def _first_passes_of_cine(self, image: Tensor, box: Box, network: Network, anatomy: Anatomy) -> list[Frame]:
        """A slice beyond an organ in the key frames and in the fullest ones is beyond it in all."""
        keys = list(range(0, len(image), math.ceil(len(image) / KEY_FRAMES)))
        others = [index for index in range(len(image)) if index not in keys]
        frames = self._first_passes([image[index] for index in keys], box, network, anatomy)
        held = _with_a_trace(frames)
        slices = slice(held[0], held[-1] + 1)
        frames += self._first_passes([image[index] for index in others], frames[-1].box, network, anatomy, slices)
        frames = [frames[place] for place in np.argsort(keys + others)]
        if skipped := [index for index in range(image.shape[1]) if index not in held]:
            fullest = _cycle(frames, anatomy).fullest
            for index in np.setdiff1d(fullest, keys):
                frames[index].add(range(1), skipped)
            late = np.setdiff1d(_with_a_trace(frames), held).tolist()
            for index in np.setdiff1d(others, fullest):
                frames[index].add(range(1), late)
        return frames

    def _settle_extremes(self, frames: Sequence[Frame], anatomy: Anatomy) -> None:
        """The frames of a plateau decide together which slices are in, so they share the passes of one in doubt."""
        cycle = _cycle(frames, anatomy)
        for plateau in {tuple(cycle.fullest), tuple(cycle.emptiest)}:
            doubted = _in_doubt([frames[frame] for frame in plateau], CINE_STAKE)
            for frame in plateau:
                frames[frame].add(range(1, math.ceil(PASSES_IN_DOUBT * self.views / len(plateau))), doubted)

    def predict_alike(self, image: Tensor, network: Network, anatomy: Anatomy) -> Crop:
        """Of frames (frames, slices, rows, columns), with the same passes over every slice."""
        with autocast(image.device, self.precision):
            frames = self._first_passes(image.unbind(), self._locate(image[0], network, anatomy), network, anatomy)
            for frame in frames:
                frame.add(range(1, self.views), range(image.shape[1]))
        return _joined(frames)

    @torch.no_grad()
    def predict_frames(self, image: Tensor, network: Network) -> Crop:
        """Of a scan (frames, slices, rows, columns)."""
        image, anatomy = image.as_subclass(Tensor), anatomy_of(network)
        is_cine = len(image) >= CINE_FRAMES
        with autocast(image.device, self.precision):  # around all passes, so that the weights are converted once
            box = self._locate(image[0], network, anatomy)
            if is_cine and anatomy.joined:
                frames = self._first_passes_of_cine(image, box, network, anatomy)
            else:
                frames = self._first_passes(image.unbind(), box, network, anatomy)
            if self.views > 1 and is_cine:
                self._settle_extremes(frames, anatomy)
            elif self.views > 1:
                for frame in frames:
                    frame.add(range(1, self.views), range(image.shape[1]))
                    frame.add(range(self.views, PASSES_IN_DOUBT * self.views), _in_doubt([frame], LEAST_STAKE))
        return _joined(frames)
