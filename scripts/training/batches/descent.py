"""The heart's base moves towards its apex as it empties. A few labels cannot teach that, so the teacher is told.

Arrays are (frames, slices, rows, columns).
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ...core.anatomy import HEART, IGNORED, LV, RV
from ...inference.extents import beats
from ...measures.cardiac.chambers import apex_side
from ...scans.scan import Scan

# The tricuspid valve moves by at least this, times the share of its volume that the LV has ejected.
DESCENT_MM = 30.0
MOST_DESCENT_MM = 11.0  # a healthy valve moves 17 mm or more
LEAST_AGREEING = 1 / 3  # of the labelled beats; a stack that stops short of the base cannot show the descent


def beyond_the_valve(heart: np.ndarray, slice_mm: float) -> np.ndarray:
    """The slices (frames, slices) that the RV has left: what looks like it there is the atrium, or an artery.

    `heart` has the values of `HEART`. The valves start where the fullest frame's LV ends. If it is not clear which end
    is the base, no slice is left.
    """
    areas = (heart == LV).sum((2, 3))
    volumes = areas.sum(1)
    held, places = np.flatnonzero(areas[volumes.argmax()]), np.arange(areas.shape[1])
    towards_apex = apex_side(heart)
    if len(held) < 3 or not towards_apex:
        return np.zeros(areas.shape, bool)
    depths_mm = ((held[-1] - places if towards_apex < 0 else places - held[0]) + 0.5) * slice_mm
    descents_mm = np.minimum(DESCENT_MM * (1 - volumes / volumes.max()), MOST_DESCENT_MM)[:, None]
    return (depths_mm < descents_mm) & (descents_mm > slice_mm / 2)


def labels_show_descent(scans: Iterable[Scan]) -> bool:
    """Whether enough labelled beats have no RV beyond the valve. Some labs draw it on into its outflow tract."""
    subjects = defaultdict(list)
    for scan in scans:
        if scan.label and not scan.label.partial:
            subjects[scan.subject].append(scan)
    agree = []
    for beat in ([group[index] for index in indices] for group in subjects.values() for indices in beats(group)):
        labels = [scan.label for scan in beat if scan.label]
        heart = np.concatenate([label.structures.values_in(HEART)[label.values] for label in labels])
        gone = beyond_the_valve(heart * (heart != IGNORED), beat[0].grid.slice_mm)
        if gone.any() and (heart == RV).any((1, 2, 3)).all():
            agree.append(not (heart[gone] == RV).any())
    return bool(agree) and sum(agree) >= LEAST_AGREEING * len(agree)
