"""Which slices hold each structure, decided for a subject's whole beat at once.

A structure in one piece fills one unbroken run of slices. A ventricle also has no waist, and its run only shrinks from
the fullest frame to the emptiest and grows after it. Nothing here knows which end is the base.

Arrays are (frames, slices, structures) unless they say otherwise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special
from scipy.optimize import isotonic_regression
from torch import Tensor

from ..core.anatomy import CINE_FRAMES, Anatomy
from ..scans.names import phase_of
from ..scans.scan import Scan
from .prediction import EVEN, Extents

CERTAIN = 0.98
SUREST = 0.998
# A structure whose usual slice has under the first chance is not there. From the second, it certainly is.
THERE_AT_ALL = (0.35, 0.55)
DEEP = 0.5  # a slice with this share of its longer side on its shorter side is deep within the structure
WAIST = 0.6  # of the areas on both sides of it; in ACDC's labels the narrowest slice of a ventricle has 0.65
WIDE = 0.6  # of the largest area. An atrium is so wide; what is narrower beyond a waist is the apex
NARROW = 0.3  # of a structure's largest area. So narrow a slice is at the apex, and not beyond a valve
PLATEAU = 0.01  # of the largest volume. Noise may make any frame that is so near an extreme the extreme
PLATEAU_WEIGHT = 5  # against other frames, which have had one pass where a plateau's have had about so many


class Evidence(NamedTuple):
    """What each slice's own pixels say."""

    chances: np.ndarray  # that it holds a structure; NaN in a blank slice
    areas: np.ndarray  # the sum of its probabilities, in pixels


class Cycle(NamedTuple):
    """The frames of a beat, by their indices."""

    order: np.ndarray  # from the fullest frame on
    turn: int  # the emptiest frame's place in that order
    fullest: np.ndarray  # in a cine, with the frames around it that are nearly as full
    emptiest: np.ndarray


def slice_chances(probabilities: Tensor) -> Tensor:
    """From (classes, slices, rows, columns) to the chance (slices, structures) that a slice holds a structure.

    It is the mean probability of the structure's pixels, each weighted by its fourth power so that the soft outline
    hardly counts. Half a pixel of background is added, against a lone bright one.
    """
    structures = probabilities[1:]
    weights = structures.square().square()
    return ((weights * structures).sum((2, 3)) / (weights.sum((2, 3)) + 0.5 * weights.amax((2, 3)) + 1e-12)).T


def gather_evidence(frames: Sequence[Tensor], blank: np.ndarray | bool = False) -> Evidence:
    """From each frame's probabilities (classes, slices, rows, columns), and `blank` (frames, slices)."""
    chances = np.stack([slice_chances(frame).numpy() for frame in frames])
    areas = np.stack([frame[1:].sum((2, 3)).T.numpy() for frame in frames])
    return Evidence(np.where(np.expand_dims(blank, -1), np.nan, chances), areas)


def _columns(anatomy: Anatomy, names: Sequence[str]) -> list[int]:
    return [anatomy.structures.value(name) - 1 for name in names]


def _gains(evidence: Evidence) -> np.ndarray:
    """Factors (frames, 1, structures) that make a structure's usual slice certain, if the structure is there at all.

    Weights from a short run, or a poor scan, are unsure of every slice. That is no reason to leave them all out.
    """
    chances, least = np.nan_to_num(evidence.chances), THERE_AT_ALL[0]
    usual = np.quantile(chances, 0.5, axis=1, keepdims=True, weights=evidence.areas + 1e-6, method="inverted_cdf")
    return (np.interp(usual, THERE_AT_ALL, (least, CERTAIN)) / usual.clip(least)).clip(1)


def _highest_around(values: np.ndarray) -> np.ndarray:
    """For each slice, the highest value that is reached on both sides of it. Both sides include the slice."""
    return np.minimum(np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1])


def in_one_run(chances: np.ndarray, areas: np.ndarray | None = None) -> np.ndarray:
    """One structure's `chances` by slice, made to fall from its middle outwards.

    A slice deep within the structure is as sure as those on both sides of it. Further out, no slice is surer than the
    one before it. With `areas`, what lies beyond a waist is doubted too: the waist is a valve.
    """
    found = np.interp(chances, (THERE_AT_ALL[0], CERTAIN), (0, 1))  # so that the middle is among the sure slices
    before, after = found.cumsum() - found, found.sum() - found.cumsum()
    deep = np.minimum(before, after) > DEEP * np.maximum(before, after)
    run = np.where(deep, _highest_around(chances), chances)
    passable = np.ones_like(run)
    if areas is not None:
        widest_beyond = np.where(before < after, np.maximum.accumulate(areas), np.maximum.accumulate(areas[::-1])[::-1])
        at_valve = ~deep & (widest_beyond >= WIDE * areas.max())
        passable[at_valve] = ((areas + 1) / (WAIST * _highest_around(areas) + 1))[at_valve] ** 2
    middle = np.flatnonzero(np.maximum(before, after) <= found.sum() / 2 + 1e-6)
    for side in (slice(middle[0], None), slice(middle[-1], None, -1)):
        reached = np.concatenate([[1], passable[side][:-1]])
        run[side] = np.minimum.accumulate(np.minimum(run[side], reached))
    return run


def _within_frame(chances: np.ndarray, areas: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    """Of one frame's slices that are not blank; all three arrays are (slices, structures)."""
    runs, ventricles = chances.copy(), _columns(anatomy, anatomy.ventricles)
    for column in _columns(anatomy, anatomy.single_part):
        runs[:, column] = in_one_run(chances[:, column], areas[:, column] if column in ventricles else None)
    for cavity, wall in (_columns(anatomy, pair) for pair in anatomy.walls.items()):
        overruled = np.clip(chances - runs, 0, 1)[:, cavity]  # the wall of an atrium goes with it
        runs[:, wall] = np.minimum(runs[:, wall], 1 - overruled)
    return runs


def find_cycle(evidence: Evidence, in_time: bool, anatomy: Anatomy) -> Cycle:
    """By the first ventricle, or with none by all structures. Frames that are not `in_time` are ordered by size."""
    steady = np.nan_to_num(evidence.chances).min(0)  # an end slice that comes and goes has no say
    sizes = (evidence.areas * steady)[..., _columns(anatomy, anatomy.ventricles[:1] or anatomy.structures)].sum((1, 2))
    is_cine = in_time and len(sizes) >= CINE_FRAMES
    if is_cine:  # a frame that stands alone is outvoted by its neighbours
        sizes = ndimage.median_filter(sizes, 3, mode="wrap")
    order = np.roll(np.arange(len(sizes)), -sizes.argmax()) if in_time else np.argsort(-sizes, kind="stable")
    sizes = sizes[order]
    turn = int(sizes.argmin())
    if not is_cine:
        return Cycle(order, turn, order[:1], order[turn : turn + 1])
    near = min(PLATEAU * sizes.max(), np.ptp(sizes) / 4)
    full, empty = sizes >= sizes.max() - near, sizes <= sizes.min() + near
    # Each plateau is unbroken. The fullest reaches from its first frame after the turn to its last one before it.
    full = np.roll(_highest_around(np.roll(full, -turn)), turn)
    return Cycle(order, turn, order[full], order[_highest_around(empty)])


def once_a_beat(chances: np.ndarray, turn: int, weights: np.ndarray) -> np.ndarray:
    """The nearest chances, in log-odds, that fall up to frame `turn` and then rise. `chances` is one slice's."""
    log_odds = special.logit(chances.clip(1 - SUREST, SUREST))
    log_odds[: turn + 1] = isotonic_regression(log_odds[: turn + 1], weights=weights[: turn + 1], increasing=False).x
    rising = isotonic_regression(log_odds[turn:], weights=weights[turn:]).x
    log_odds[turn + 1 :] = rising[1:].clip(log_odds[turn], log_odds[0])
    return special.expit(log_odds)


def _pooled(chances: np.ndarray, cycle: Cycle) -> np.ndarray:
    """A plateau's frames share their chances, so that no volume jumps if the extreme moves along it."""
    pooled = chances.copy()
    for plateau in (cycle.fullest, cycle.emptiest):
        pooled[plateau] = chances[plateau].mean(0)
    return pooled


def _through_the_beat(chances: np.ndarray, cycle: Cycle) -> np.ndarray:
    weights = np.where(np.isin(cycle.order, [*cycle.fullest, *cycle.emptiest]), PLATEAU_WEIGHT, 1.0)
    in_order = np.apply_along_axis(once_a_beat, 0, _pooled(chances, cycle)[cycle.order], cycle.turn, weights)
    return _pooled(in_order[cycle.order.argsort()], cycle)


def decide(evidence: Evidence, in_time: bool, anatomy: Anatomy) -> Extents:
    """`in_time`: the frames are in the order of the beat."""
    blank = np.isnan(evidence.chances[..., 0])
    gains = np.where(np.isin(anatomy.structures, anatomy.single_part), _gains(evidence), 1)
    relative = np.minimum(evidence.chances * gains, 1)
    chances = np.full(relative.shape, EVEN)  # a blank slice says nothing either way
    for frame in np.flatnonzero(~blank.all(axis=1)):
        shown = (frame, ~blank[frame])
        chances[shown] = _within_frame(relative[shown], evidence.areas[shown], anatomy)
    beating = np.isin(anatomy.structures, anatomy.beating)
    highest, strict = np.zeros_like(chances), np.zeros(chances.shape, bool)  # a lone frame is taken for the fullest
    if beating.any() and len(chances) > 1:
        cycle = find_cycle(evidence, in_time, anatomy)
        # A slice may lie in a ventricle for just the one frame in which that is longest.
        highest[cycle.fullest] = (chances * beating * ~blank[..., None])[cycle.fullest].max(0)
        chances[..., beating] = _through_the_beat(chances[..., beating], cycle)
        wide = evidence.areas >= NARROW * evidence.chances * evidence.areas.max(1, keepdims=True)
        strict[:] = beating & wide[cycle.emptiest].any(0)  # alike in every frame, or a slice could enter twice
        strict[cycle.fullest] = False
    scores = np.maximum(chances, highest)
    for cavity, wall in (_columns(anatomy, pair) for pair in anatomy.walls.items()):
        for values in (chances, scores):
            values[..., wall] = values[..., [cavity, wall]].max(-1)
        strict[..., wall] = strict[..., cavity]
    return Extents(chances / gains * ~blank[..., None], scores * ~blank[..., None], strict)


def same_beat(first: Scan, second: Scan) -> bool:
    """Whether two of a subject's scans show one beat, as single frames on one grid do."""
    return first is second or (len(first.frames) == len(second.frames) == 1 and first.grid.same_as(second.grid))


def beats(scans: Sequence[Scan]) -> list[list[int]]:
    """The indices of one subject's scans, by the beat that they show."""
    groups: list[list[int]] = []
    for index, scan in enumerate(scans):
        if group := next((group for group in groups if same_beat(scans[group[0]], scan)), None):
            group.append(index)
        else:
            groups.append([index])
    return groups


def decide_together(scans: Sequence[Scan], evidence: Sequence[Evidence], anatomy: Anatomy) -> list[Extents]:
    """`decide` for each scan of one subject."""
    extents: dict[int, Extents] = {}
    for indices in beats(scans):
        phases = {index: phase_of(scans[index].name) for index in indices}
        numbered = all(isinstance(phase, int) for phase in phases.values())
        if numbered:
            indices.sort(key=lambda index: int(phases[index] or 0))
        joined = Evidence(*map(np.concatenate, zip(*(evidence[index] for index in indices), strict=True)))
        decided = decide(joined, numbered or len(indices) == 1, anatomy)
        extents |= zip(indices, map(Extents, *(np.split(part, len(indices)) for part in decided)), strict=True)
    return [extents[index] for index in range(len(scans))]
