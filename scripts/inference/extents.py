"""How much of each slice belongs to each structure, decided for a subject's whole beat at once.

A structure in one piece fills one unbroken run of slices. A ventricle also has no waist, and its run only shrinks from
end-diastole to end-systole and grows after it. Nothing here knows which end is the base.

Arrays are (frames, slices, structures) unless they say otherwise.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special
from scipy.optimize import isotonic_regression
from torch import Tensor

from ..core.anatomy import CINE_FRAMES, ENCLOSED, HEART, VENTRICLES, Anatomy, Structures
from ..scans.names import phase_of
from ..scans.scan import Scan

CERTAIN = 0.98
SUREST = 0.998
# A slice of the heart starts to count at the first chance, and counts whole from the second.
RAMP = (0.35, 0.95)
DEEP = 0.5  # a slice with this share of its longer side on its shorter side is deep within the structure
WAIST = 0.6  # of the areas on both sides of it; in ACDC's labels the narrowest slice of a ventricle has 0.65
PASSAGE = 0.05  # of a beat: the standard deviation of the time over which a slice enters or leaves
FAINT_SHARE = 0.08


class Evidence(NamedTuple):
    """What each slice's own pixels say."""

    chances: np.ndarray  # that it holds a structure; NaN in a blank slice
    areas: np.ndarray  # the sum of its probabilities, in pixels


class Extents(NamedTuple):
    chances: np.ndarray  # that a slice holds a structure
    shares: np.ndarray  # of the slice, from 0 to 1, that count towards its volume; it is drawn where that is above 0


def slice_chances(probabilities: Tensor) -> Tensor:
    """From (classes, slices, rows, columns) to the chance (slices, structures) that a slice holds a structure.

    It is the mean probability of the structure's pixels, each weighted by its fourth power so that the soft outline
    hardly counts. Half a pixel of background is added, against a lone bright one.
    """
    own = probabilities[1:]
    weights = own.square().square()
    return ((weights * own).sum((2, 3)) / (weights.sum((2, 3)) + 0.5 * own.amax((2, 3)) ** 4 + 1e-12)).T


def gather_evidence(probabilities: Tensor, blank: np.ndarray) -> Evidence:
    """From `probabilities` (classes, frames, slices, rows, columns) and `blank` (frames, slices)."""
    frames = probabilities.as_subclass(Tensor).cpu().unbind(1)
    chances = np.stack([slice_chances(frame).numpy() for frame in frames])
    areas = np.stack([frame[1:].sum((2, 3)).T.numpy() for frame in frames])
    return Evidence(np.where(blank[..., None], np.nan, chances), areas)


def _ramp(chances: np.ndarray) -> np.ndarray:
    return np.interp(chances, RAMP, (0, 1))


def _gains(evidence: Evidence) -> np.ndarray:
    """Factors (frames, 1, structures) that make a structure's usual slice certain, if the structure is there at all.

    Weights from few labels, or a poor scan, are unsure of every slice. That is no reason to count them all in part.
    """
    chances = np.nan_to_num(evidence.chances)
    usual = np.quantile(chances, 0.5, axis=1, keepdims=True, weights=evidence.areas + 1e-6, method="inverted_cdf")
    wanted = np.interp(usual, (RAMP[0], 0.55), (RAMP[0], CERTAIN))
    return np.where(usual > RAMP[0], wanted / usual.clip(RAMP[0]), 1).clip(1)


def _highest_around(values: np.ndarray) -> np.ndarray:
    """For each slice, the highest value that is reached on both sides of it. Both sides include the slice."""
    return np.minimum(np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1])


def in_one_run(chances: np.ndarray, areas: np.ndarray | None = None) -> np.ndarray:
    """One structure's `chances` by slice, made to fall from its middle outwards.

    A slice deep within the structure is as sure as those on both sides of it. Further out, no slice is surer than the
    one before it. With `areas`, what lies beyond a waist is doubted too: the waist is a valve.
    """
    found = _ramp(chances)
    before, after = found.cumsum() - found, found.sum() - found.cumsum()
    deep = np.minimum(before, after) > DEEP * np.maximum(before, after)
    run = np.where(deep, _highest_around(chances), chances)
    passable = np.ones_like(run)
    if areas is not None:
        passable[~deep] = ((areas + 1) / (WAIST * _highest_around(areas) + 1))[~deep] ** 2
    middle = np.flatnonzero(np.maximum(before, after) <= found.sum() / 2 + 1e-6)
    for side in (slice(middle[0], None), slice(middle[-1], None, -1)):
        reached = np.concatenate([[1], passable[side][:-1]])
        run[side] = np.minimum.accumulate(np.minimum(run[side], reached))
    return run


def _within_frame(chances: np.ndarray, areas: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    """Of one frame's slices that are not blank; all three arrays are (slices, structures)."""
    column = {name: anatomy.structures.value(name) - 1 for name in anatomy.single_part}
    runs = np.ones_like(chances)
    for name, own in column.items():
        outline = areas[:, own]
        if ENCLOSED.get(name) in column:  # a cavity that closes within its wall is no valve
            outline = outline + areas[:, column[ENCLOSED[name]]] / 2
        runs[:, own] = in_one_run(chances[:, own], outline if name in VENTRICLES else None)
    for cavity, wall in ENCLOSED.items():
        if cavity in column and wall in column:  # the wall of an atrium goes with it
            overruled = np.clip(chances - runs, 0, 1)[:, column[cavity]]
            runs[:, column[wall]] = in_one_run(np.minimum(chances[:, column[wall]], 1 - overruled))
    return runs


def _filling(chances: np.ndarray, areas: np.ndarray, structures: Structures) -> np.ndarray:
    """How full the heart is in each frame, by the slices that hold a cavity throughout: no end slice sways it."""
    for cavity in (structures.value(name) - 1 for name in VENTRICLES if name in structures):
        core = np.median(chances[..., cavity], axis=0) > 0.5
        if core.any():
            steady = chances[..., cavity].min(0) > 0.5
            return areas[:, steady if steady.any() else core, cavity].sum(1)
    return np.zeros(len(areas))


def once_a_beat(chances: np.ndarray, turn: int) -> np.ndarray:
    """The nearest chances, in log-odds, that fall up to frame `turn` and then rise. `chances` is one slice's."""
    log_odds = special.logit(chances.clip(1 - SUREST, SUREST))
    log_odds[: turn + 1] = isotonic_regression(log_odds[: turn + 1], increasing=False).x
    rising = isotonic_regression(log_odds[turn:]).x
    log_odds[turn + 1 :] = rising[1:].clip(log_odds[turn], log_odds[0])
    return special.expit(log_odds)


def _gradual(shares: np.ndarray, fullest: int, emptiest: int) -> np.ndarray:
    """A cine's `shares`, smoothed in time. Those of the fullest and the emptiest frame stay as they are."""
    smooth = ndimage.gaussian_filter1d(shares, PASSAGE * len(shares), axis=0, mode="wrap")
    entered = (smooth - smooth[emptiest]) / np.maximum(smooth[fullest] - smooth[emptiest], 1e-6)
    entered = np.interp(entered, (FAINT_SHARE, 1 - FAINT_SHARE), (0, 1))
    return shares[emptiest] + entered * (shares[fullest] - shares[emptiest])


def decide(evidence: Evidence, in_time: bool, anatomy: Anatomy) -> Extents:
    """Frames that are not `in_time`, in the order of the beat, are taken from the fullest to the emptiest.

    Only the heart's slices count in part. A structure that may be in several parts may be in any slice.
    """
    structures, blank = anatomy.structures, np.isnan(evidence.chances[..., 0])
    chances = np.full(evidence.chances.shape, 0.5)  # a blank slice says nothing either way
    gains = np.where(np.isin(structures, anatomy.single_part), _gains(evidence), 1)
    relative = np.minimum(evidence.chances * gains, 1)
    for frame in np.flatnonzero(~blank.all(axis=1)):
        shown = (frame, ~blank[frame])
        chances[shown] = _within_frame(relative[shown], evidence.areas[shown], anatomy)
    areas, is_cine = evidence.areas, in_time and len(chances) >= CINE_FRAMES
    if is_cine:  # a frame that stands alone is outvoted by its neighbours
        chances, areas = (ndimage.median_filter(values, (3, 1, 1), mode="wrap") for values in (chances, areas))
    filling = _filling(chances, areas, structures)
    order = np.roll(np.arange(len(filling)), -filling.argmax()) if in_time else np.argsort(-filling, kind="stable")
    turn = int(filling[order].argmin())
    heart = [structures.value(name) - 1 for name in anatomy.single_part if name in HEART]
    if heart and filling.any():
        in_order = np.apply_along_axis(once_a_beat, 0, chances[order][..., heart], turn)
        chances[..., heart] = in_order[order.argsort()]
    for cavity, wall in ENCLOSED.items():
        if cavity in anatomy.single_part and wall in structures:
            both = [structures.value(cavity) - 1, structures.value(wall) - 1]
            chances[..., both[1]] = chances[..., both].max(-1)
    shares = (chances >= 0.5).astype(float)
    shares[..., heart] = _ramp(chances[..., heart])
    if is_cine and filling.any():
        shares[..., heart] = _gradual(shares[..., heart], order[0], order[turn])
    return Extents(chances / gains * ~blank[..., None], shares.round(2) * ~blank[..., None])


def beat_of(scan: Scan) -> Hashable:
    """The same for those of a subject's scans that show one beat: single frames on one grid."""
    if len(scan.frames) > 1:
        return id(scan)
    return scan.grid.shape, scan.grid.slice_mm, scan.grid.corners().round().tobytes()


def decide_together(scans: Sequence[Scan], evidence: Sequence[Evidence], anatomy: Anatomy) -> list[Extents]:
    """`decide` for each scan of one subject."""
    beats = defaultdict(list)
    for number, scan in enumerate(scans):
        beats[beat_of(scan)].append(number)
    extents: dict[int, Extents] = {}
    for numbers in beats.values():
        phases = {number: phase_of(scans[number].name) for number in numbers}
        numbered = all(isinstance(phase, int) for phase in phases.values())
        if numbered:
            numbers.sort(key=lambda number: int(phases[number] or 0))
        joined = Evidence(*map(np.concatenate, zip(*(evidence[number] for number in numbers), strict=True)))
        chances, shares = decide(joined, numbered or len(numbers) == 1, anatomy)
        parts = map(Extents, np.split(chances, len(numbers)), np.split(shares, len(numbers)))
        extents |= zip(numbers, parts, strict=True)
    return [extents[number] for number in range(len(scans))]
