"""What the shape of a volume curve says of the heartbeats in it. A curve is a ventricle's size in each frame."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.signal import find_peaks

from ..core.anatomy import CINE_FRAMES

STRAY_STEP = 1.5
STRAY_SHARE = 0.03  # of the largest volume
# A curve does not close if it ends this far from its start, in shares of its range and of its largest volume.
OPEN_RANGE, OPEN_VOLUME = 0.6, 0.04
# A fall counts as an ejection from these shares of the range and of the largest volume.
EJECTION_RANGE, EJECTION_VOLUME = 0.3, 0.05
PLAIN_STROKE = 0.25  # of the largest volume
STEEP = 0.7  # of the steepest step in the same direction
SHARP_TURN = 2.5  # times the sharpest turn within the curve


def strays(volumes: Sequence[float] | np.ndarray) -> np.ndarray:
    """Which frames of a beat are spikes: further from both neighbours than those are from the frames beyond them.

    A heart slows down before it turns, so a true peak or trough is never one.
    """
    if len(volumes) < CINE_FRAMES:
        return np.zeros(len(volumes), dtype=bool)
    into = np.subtract(volumes, np.roll(volumes, 1))
    out = np.roll(into, -1)
    beyond = np.maximum(np.abs(np.roll(into, 1)), np.abs(np.roll(out, -1)))
    return (into * out < 0) & (np.minimum(abs(into), abs(out)) > STRAY_STEP * beyond + STRAY_SHARE * max(volumes))


def without_strays(sizes: np.ndarray) -> np.ndarray:
    """Each spike takes the mean of the two frames beside it."""
    return np.where(strays(sizes), (np.roll(sizes, 1) + np.roll(sizes, -1)) / 2, sizes)


def stays_open(sizes: np.ndarray) -> bool:
    """Whether it ends far from where it began."""
    gap = abs(sizes[-1] - sizes[0])
    return gap > max(OPEN_RANGE * np.ptp(sizes), OPEN_VOLUME * sizes.max(), np.abs(np.diff(sizes)).max())


def cut_at_both_ends(sizes: np.ndarray) -> bool:
    """Whether it begins and ends at full speed, in opposite directions. Such a part of a beat may well close."""
    steps = np.diff(sizes)
    first, last = steps[0], steps[-1]
    if first * last >= 0:
        return False
    both_steep = all(abs(step) >= STEEP * (np.sign(step) * steps).max() for step in (first, last))
    return both_steep and abs(first - last) > SHARP_TURN * np.abs(np.diff(steps)).max()


def closes(sizes: np.ndarray) -> bool:
    return not stays_open(sizes) and not cut_at_both_ends(sizes)


def plainly_whole(sizes: np.ndarray) -> bool:
    return closes(sizes) and np.ptp(sizes) > PLAIN_STROKE * sizes.max()


def _least_ejection(sizes: np.ndarray) -> float:
    return max(EJECTION_RANGE * np.ptp(sizes), EJECTION_VOLUME * sizes.max())


def ejections(sizes: np.ndarray) -> int:
    """How often it falls, if its last frame is followed by its first."""
    from_fullest = np.append(np.roll(sizes, -sizes.argmax()), sizes.max())
    return len(find_peaks(-from_fullest, prominence=_least_ejection(sizes))[0])


def whole_beat(sizes: np.ndarray) -> range | None:
    """Of a curve with several beats, the first that is known to hold its ED and the ES that follows.

    The cine's first frame may lie anywhere in a beat, so it can be ED only if it is about as full as any later.
    """
    least = _least_ejection(sizes)
    peaks = find_peaks(sizes, prominence=least)[0].tolist()
    for start, stop in pairwise([0, *peaks, len(sizes)]):
        es = start + int(sizes[start:stop].argmin())
        ed = start + int(sizes[start : es + 1].argmax())
        ed_is_seen = ed > 0 or sizes[0] > sizes[es:].max() - least / 4
        if ed_is_seen and min(sizes[ed], sizes[stop - 1]) - sizes[es] > least:
            fuller = np.flatnonzero(sizes[es:stop] > sizes[ed])  # these lead up to the next ED
            return range(start, es + int(fuller[0]) if fuller.size else stop)
    return None
