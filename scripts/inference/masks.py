"""From probabilities to a mask."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..core.anatomy import CINE_FRAMES, Anatomy
from .parts import keep_largest
from .prediction import Ends

FAINTEST = 0.05  # a structure whose likeliest pixel is under this has no shape worth drawing
CLEARLY_SEEN = 0.5
NEIGHBOURS_SHARE = 0.5
DENSE_FRAMES = 30  # with fewer the neighbours count less, or they would blunt end-systole
STRAY_SHARE = 0.25  # of a slice's mask: how much further a frame may be from its neighbours than they from each other


class Drawn(NamedTuple):
    mask: np.ndarray  # (frames, slices, rows, columns)
    guess: np.ndarray  # where that is empty, what would be there but for doubt or the clean-up
    ends: Ends


def most_likely(probabilities: Tensor) -> np.ndarray:
    """The class along the first axis. On a CPU `max` finds it many times faster than `argmax`."""
    return probabilities.max(0).indices.byte().cpu().numpy()


def _weighted(probabilities: Tensor, weights: np.ndarray) -> Tensor:
    """Probabilities (classes, slices, h, w) with each structure's times `weights` (slices, structures)."""
    structures = probabilities[1:] * torch.from_numpy(weights).float().T[..., None, None]
    structures /= structures.sum(0).clamp_min(1)
    return torch.cat([1 - structures.sum(0, keepdim=True), structures]).clamp_min_(0)


def _calm(probabilities: Tensor) -> None:
    """Average each frame of (classes, frames, ...) with the two next to it, or replace it where it stands alone."""
    frames = probabilities.unbind(1)
    share = NEIGHBOURS_SHARE * min(1, len(frames) / DENSE_FRAMES) ** 2
    first, before = frames[0].clone(), frames[-1].clone()
    for frame, after in zip(frames, [*frames[1:], first], strict=True):
        between = (before + after) / 2
        apart, astray = ((a - b)[1:].abs().sum((0, 2, 3)) for a, b in ((before, after), (frame, between)))
        stray = astray > apart + STRAY_SHARE * between[1:].sum((0, 2, 3))
        before = torch.where(stray[:, None, None], between, frame)
        frame.copy_(before.lerp(between, share))


def _borrow_outlines(probabilities: Tensor, present: np.ndarray) -> None:
    """In a cine, a structure that is in a slice and is hardly seen there takes its shape from the nearest frame."""
    frames = len(present)
    peaks = probabilities[1:].amax((3, 4)).permute(1, 2, 0).numpy()
    for index, column in np.ndindex(present.shape[1:]):
        seen = np.flatnonzero(peaks[:, index, column] >= CLEARLY_SEEN)
        if not seen.size:
            continue
        layer = probabilities[column + 1, :, index]
        for frame in np.setdiff1d(np.flatnonzero(present[:, index, column]), seen):
            steps = np.abs(seen - frame)
            layer[frame] = layer[seen[np.minimum(steps, frames - steps).argmin()]]


def _one_piece(mask: np.ndarray, blank: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    """A blank slice must not cut a structure in two."""
    mask[blank] = 0
    if not blank.all():
        mask[~blank] = keep_largest(mask[~blank], anatomy)
    return mask


def draw_within(
    probabilities: Tensor, chances: np.ndarray, present: np.ndarray, blank: np.ndarray, anatomy: Anatomy
) -> Drawn:
    """Draw each structure where it is `present` (frames, slices, structures), and in no other slice.

    `probabilities` (classes, frames, slices, rows, columns) are changed in place, as a cine's may fill most of the
    memory: they then include the `chances` of whole slices.
    """
    single = np.isin(anatomy.structures, anatomy.single_part)
    if len(blank) >= CINE_FRAMES:
        _borrow_outlines(probabilities, present & single)  # first, or a slice of one frame would be calmed away
        _calm(probabilities)
    masks, guesses = np.empty((2, *probabilities.shape[1:]), np.uint8)
    voxels = np.empty(present.shape, int)
    for n, frame in enumerate(probabilities.unbind(1)):
        # Given that a slice holds a structure, its likeliest pixel is certain.
        if_present = np.where(single, 1 / frame[1:].amax((2, 3)).T.clamp_min(FAINTEST).numpy(), 1)
        masks[n] = _one_piece(most_likely(_weighted(frame, if_present * present[n])), blank[n], anatomy)
        guesses[n] = most_likely(_weighted(frame, if_present)) * ~blank[n, :, None, None] * (masks[n] == 0)
        voxels[n] = [np.bincount(pixels.ravel(), minlength=len(frame))[1:] for pixels in guesses[n]]
        frame.copy_(_weighted(frame, if_present * chances[n]))
    return Drawn(masks, guesses, Ends(chances, voxels))
