"""From probabilities to a mask and its uncertainty."""

import numpy as np
import torch
from monai.transforms import Transform
from scipy import special
from torch import Tensor

from ..anatomy import Anatomy
from ..faults import parse_bool
from ..measures.beat import WHOLE_BEAT
from ..measures.frames import Ends
from ..networks.stochastic import entropy
from ..scans.scan import Sample
from .extents import decide
from .parts import keep_largest
from .prediction import uncropped

FAINTEST = 0.05  # a structure whose likeliest pixel is under this has no shape worth drawing
CERTAIN = 0.05  # the stack transformer learns from smoothed labels, and so never answers 0 or 1
NEIGHBOURS_SHARE = 0.5
DENSE_FRAMES = 30  # with fewer the neighbours count less, or they would blunt end-systole
STRAY_SHARE = 0.25  # of a slice's mask: how much further a frame may be from its neighbours than they from each other


def most_likely(probabilities: Tensor) -> np.ndarray:
    """The class along the first axis. On a CPU `max` finds it many times faster than `argmax`."""
    return probabilities.max(0).indices.byte().cpu().numpy()


def _weighted(probabilities: Tensor, weights: Tensor) -> Tensor:
    """Probabilities (classes, slices, h, w) with each structure's times `weights` (slices, structures)."""
    structures = probabilities[1:] * weights.T[..., None, None]
    structures /= structures.sum(0).clamp_min(1)
    return torch.cat([1 - structures.sum(0, keepdim=True), structures]).clamp_min_(0)


def _if_present(probabilities: Tensor, decided: Tensor) -> Tensor:
    """Each pixel's probabilities, given that its slice holds each `decided` structure, whose likeliest is certain."""
    return _weighted(probabilities, 1 / probabilities[1:].amax((2, 3)).T.clamp_min(FAINTEST).where(decided, 1))


def _chance(log_odds: np.ndarray, held: np.ndarray) -> np.ndarray:
    """That each slice holds each structure: as likely as those around it, and even where it was overruled."""
    chance = np.clip((special.expit(log_odds) - CERTAIN) / (1 - 2 * CERTAIN), 0, 1)
    between = np.minimum(np.maximum.accumulate(chance, 1), np.maximum.accumulate(chance[:, ::-1], 1)[:, ::-1])
    return np.where(held, np.maximum(between, 0.5), np.minimum(chance, 0.5))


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


def _fill_lapses(masks: np.ndarray, held: np.ndarray) -> None:
    """Where a cine's slice holds a structure and no pixel of it was drawn, draw it as in the nearest frame."""
    for index, structure in np.ndindex(held.shape[1:]):
        regions = masks[:, index] == structure + 1
        if not (drawn := np.flatnonzero(regions.any((1, 2)))).size:
            continue
        for frame in np.setdiff1d(np.flatnonzero(held[:, index, structure]), drawn):
            masks[frame, index][regions[drawn[np.abs(drawn - frame).argmin()]]] = structure + 1


class Maskd(Transform):
    """Adds `mask` and `uncertainty` (frames, slices, rows, columns), and keeps `pred` as `probabilities`.

    With `clean_up`, each structure is drawn in the slices that are `held` to contain it and in no other. The scan's
    own frames decide that, unless it was decided with the subject's other scans. `pred` is then changed in place, as a
    cine's may fill most of the memory, `ends` says how sure each decision is, and `guess` has what was left out.
    """

    takes_crops = True

    def __init__(self, clean_up: object = True) -> None:
        self.clean_up = parse_bool("clean_up", clean_up)

    def _mask(self, probabilities: Tensor, blank: np.ndarray, anatomy: Anatomy) -> np.ndarray:
        mask = most_likely(probabilities)
        mask[blank] = 0
        if self.clean_up and not blank.all():  # a blank slice must not cut a structure in two
            mask[~blank] = keep_largest(mask[~blank], anatomy)
        return mask

    def _within_ends(self, data: Sample) -> Sample:
        evidence, probabilities, anatomy, blank = data["evidence"], data["pred"], data["anatomy"], data["scan"].blank
        single = np.array([name in anatomy.single_part for name in anatomy.structures])
        held = data["held"] if "held" in data else decide(evidence["presence"], evidence["areas"], True, anatomy)
        held = held & ~blank[..., None]
        chance = np.where(single, _chance(evidence["presence"], held), 1) * ~blank[..., None]
        if whole_beat := len(held) >= WHOLE_BEAT:
            _calm(probabilities)
        masks, voxels = np.empty(probabilities.shape[1:], np.uint8), np.empty(held.shape, int)
        guess = np.empty_like(masks)
        for n, frame in enumerate(probabilities.unbind(1)):
            possible = _if_present(frame, torch.from_numpy(single))
            guess[n] = most_likely(possible) * ~blank[n, :, None, None]
            masks[n] = self._mask(_weighted(possible, torch.from_numpy(held[n])), blank[n], anatomy)
            voxels[n] = (possible[1:] > 0.5).sum((2, 3)).T.numpy()
            frame.copy_(_weighted(possible, torch.from_numpy(chance[n]).float()))
        if whole_beat:
            _fill_lapses(masks, held & single)
        return {"mask": masks, "guess": guess * (masks == 0), "ends": Ends(chance, voxels, evidence["depth_cm"])}

    def __call__(self, data: Sample) -> Sample:
        frames = data["pred"].unbind(1)
        if self.clean_up and "evidence" in data:
            drawn = self._within_ends(data)
        else:
            pairs = zip(frames, data["scan"].blank, strict=True)
            drawn = {"mask": np.stack([self._mask(frame, blank, data["anatomy"]) for frame, blank in pairs])}
        drawn["uncertainty"] = np.stack([entropy(frame, 0).clamp_min(0).numpy() for frame in frames])
        for key in drawn.keys() - {"ends"} if "within" in data else ():
            drawn[key] = uncropped(drawn[key], data["within"], data["scan"].grid.shape[2:])
        return data | drawn | {"probabilities": data["pred"]}
