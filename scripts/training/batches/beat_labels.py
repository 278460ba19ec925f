"""From a teacher's probabilities to its labels, and to its doubt of each structure in each slice.

A slice alone does not show where a structure ends, nor that its label is wrong. So the frames of one beat are labelled
together, and their labels must fit what a heart does. Arrays are (frames, slices, rows, columns).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage, special
from torch import Tensor

from ...core.anatomy import HEART, Anatomy
from ...inference.extents import decide, gather_evidence
from ...inference.masks import draw_within, most_likely
from ...inference.parts import keep_largest
from ...inference.prediction import EVEN, SLICE_THRESHOLD
from ...measures.cardiac.chambers import apex_side
from .convexity import made_convex
from .descent import beyond_the_valve

DRAWN_FROM = 0.35  # the chance that a slice holds a structure. A teacher that misses its ends wears them away
DRIFT = (1, 7, 7)  # a cavity's edge may move outwards by three pixels as it empties, as the whole heart moves
MOST_OUTSIDE = 0.15  # of a cavity's pixels in a slice, besides `SPECK`
SPECK = 20  # pixels


class Labels(NamedTuple):
    mask: np.ndarray
    entropy: np.ndarray  # in nats: of whether the pixel's slice holds its structure
    telling: list[int]  # the slices on both sides of the valve, from which there is most to learn


def contradicted(lv: np.ndarray) -> np.ndarray:
    """The slices (slices,) whose cavity outgrows or leaves that of the fullest frame: one of the two is wrong."""
    areas = lv.sum((2, 3))
    fullest = np.median(areas - areas.mean(0), axis=1).argmax()  # a few wrong slices do not sway it
    outside = (lv & ~ndimage.maximum_filter(lv[fullest], DRIFT)).sum((2, 3))
    return (np.maximum(outside, areas - areas[fullest]) > MOST_OUTSIDE * areas + SPECK).any(0)


def past_the_apex(mask: np.ndarray) -> np.ndarray:
    """The background pixels where a structure would be if it went on for one more slice towards the apex.

    A teacher misses such small ends often, and is sure of it. Taught as background, they wear away.
    """
    before = ndimage.shift(mask, (0, apex_side(mask), 0, 0), order=0)
    ended = np.zeros(mask.shape, bool)
    for value in np.unique(mask[mask > 0]):
        ended |= (before == value) & ~(mask == value).any((2, 3), keepdims=True)
    return ended & (mask == 0)


def beat_labels(
    probabilities: Tensor,
    blank: np.ndarray,
    slice_mm: float | None,
    anatomy: Anatomy,
    clean: bool = True,
    convex: Sequence[str] = (),
) -> Labels:
    """Of frames of one beat, in any order. `probabilities` have the classes in front, and are changed.

    With a `slice_mm`, the RV ends at its descending valve. The `convex` ventricles are filled out to their hulls.
    Without `clean`, each pixel keeps its likeliest class.
    """
    plain = np.stack([keep_largest(frame, anatomy) for frame in most_likely(probabilities)])
    strays = torch.from_numpy(most_likely(probabilities) != plain)  # they would pass for a structure's end
    probabilities[1:, strays], probabilities[0, strays] = 0, 1
    extents = decide(gather_evidence(probabilities.unbind(1), blank), False, anatomy)
    usual = np.where(np.isin(anatomy.structures, anatomy.beating), DRAWN_FROM, EVEN)
    chances, present = extents.chances, extents.present(SLICE_THRESHOLD, usual)
    rv, lv = (anatomy.structures.value(name) * (name in anatomy.single_part) for name in ("RV", "LV"))
    telling = []
    if rv and lv and slice_mm:
        gone = beyond_the_valve(anatomy.structures.values_in(HEART)[plain], slice_mm)
        chances[gone, rv - 1] = present[gone, rv - 1] = 0
        telling = [int(edge + side) for edge in np.flatnonzero(np.diff(gone.any(0))) for side in (0, 1)]
    mask, guess, _ = draw_within(probabilities, chances, present, blank, anatomy)
    # What is drawn in doubt is nearly always there, so only what is left out is doubted.
    left_out = (special.entr(chances) + special.entr(1 - chances)) * ~present
    by_class = np.pad(left_out, ((0, 0), (0, 0), (1, 0))).astype(np.float16)
    entropy = np.take_along_axis(by_class, guess.reshape(*blank.shape, -1), 2).reshape(mask.shape)
    if lv:
        entropy[past_the_apex(mask)] = math.log(2)
        entropy[:, contradicted(mask == lv)] = math.log(anatomy.structures.classes)
    return Labels(made_convex(mask, convex, anatomy), entropy, telling) if clean else Labels(plain, entropy, [])
