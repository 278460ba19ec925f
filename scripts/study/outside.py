"""Masks that another program has written."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..core.anatomy import HEART, LabelOrder, Structures, parse_label_order
from ..core.faults import InputError
from ..scans.heart_shapes import contradicts_order
from ..scans.labels import read_label
from .replay import Masks

SAME_DICE, OTHER_DICE = 0.5, 0.1


def _mistaken(drawn: np.ndarray, mask: np.ndarray, structures: Structures) -> Sequence[tuple[str, str]]:
    """Each structure of `drawn` that is nowhere near itself in `mask`, with the other structure that it lies on."""
    pairs = np.bincount((drawn.astype(int) * structures.classes + mask).ravel(), minlength=structures.classes**2)
    overlap = pairs.reshape(structures.classes, -1)
    dice = (2 * overlap / np.maximum(overlap.sum(1)[:, None] + overlap.sum(0), 1))[1:, 1:]
    odd = (n for n, row in enumerate(dice) if row.max() > SAME_DICE and row[n] < OTHER_DICE)
    return [(structures[n], structures[dice[n].argmax()]) for n in odd]


def read_frame(path: Path, masks: Masks, frame: int, structures: Structures, order: LabelOrder | None) -> np.ndarray:
    """One frame's mask with the values of `own`, from a file that has those of `order`.

    A stated order is believed against the mask that it replaces, which may be the one that is wrong, but not against
    the shape of a heart.
    """
    stated = structures if order is None else parse_label_order(order)
    values = stated.values_in(structures)
    if not values[1 : stated.classes].any():
        raise InputError(f"label_order is {','.join(stated)}, but these masks hold {', '.join(structures)}")
    grid = masks.automatic.grid.one_frame()
    [drawn] = grid.numbered(values[read_label(path, grid, stated).values])
    mistaken = _mistaken(drawn, masks.mask[frame], structures)
    heart = structures.values_in(HEART)[drawn[None]]
    misshapen = len(structures.among(HEART)) == len(HEART) and contradicts_order(heart)
    if mistaken and (order is None or misshapen):
        cause = ", and ".join(f"its {name} lies on the {other}" for name, other in mistaken)
    elif misshapen and not contradicts_order(Structures(reversed(HEART)).values_in(HEART)[heart]):
        cause = "its myocardium surrounds the RV, and not the LV"
    else:
        return drawn
    raise InputError(
        f"{path}: its values are not in the order {','.join(stated)}: {cause}. Name them from 1 on with --label_order; "
        "ACDC's is RV,MYO,LV, and M&Ms' is LV,MYO,RV"
    )
