"""Slices that show the same picture: one that was stored twice, or the frames of one slice saved as a stack."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from ..core.flags import Flag, Kind, in_frames

MIN_FRAMES = 8
ONE_SLICE_CORRELATION = 0.9
# Distances are the RMS difference of two slices that are scaled to unit variance.
IDENTICAL = 0.01
COPY_SHARE = 0.3  # of the usual distance between neighbours


def _correlations(volume: np.ndarray) -> np.ndarray:
    """(slices, slices) of (slices, rows, columns); NaN for a blank slice."""
    with np.errstate(all="ignore"):
        return np.corrcoef(volume[:, ::2, ::2].reshape(len(volume), -1))


def is_one_beating_slice(stack: np.ndarray) -> bool:
    """Frames of one slice share all but the heart with the first; slices along the body do not."""
    if len(stack) > 1 or stack.shape[1] < MIN_FRAMES:
        return False
    return bool(_correlations(stack[0])[0].min() > ONE_SLICE_CORRELATION)


def _copies(volume: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each slice that repeats an earlier one, after the first of those."""
    distances = np.sqrt(2 * (1 - _correlations(volume)))
    neighbours = distances.diagonal(1)
    neighbours = neighbours[neighbours > IDENTICAL]
    limit = max(IDENTICAL, COPY_SHARE * float(np.median(neighbours))) if neighbours.size else IDENTICAL
    for copy in range(1, len(volume)):
        if (originals := np.flatnonzero(distances[copy, :copy] <= limit)).size:
            yield int(originals[0]), copy


def repeated_slice_flags(stack: np.ndarray, stand_ins: Collection[int] = ()) -> Iterator[Flag]:
    """`stack` is (frames, slices, rows, columns) in the file's order. `stand_ins` are known to repeat a neighbour."""
    slices = [index for index in range(stack.shape[1]) if index not in stand_ins]
    if len(slices) < 2:
        return
    frames_by_pair = defaultdict(list)
    for frame, volume in enumerate(stack):
        for original, copy in _copies(volume[slices]):
            frames_by_pair[slices[original] + 1, slices[copy] + 1].append(frame)
    for (original, copy), frames in frames_by_pair.items():
        when = () if len(frames) == len(stack) else in_frames(frames)
        yield Flag(Kind.REPEATED_SLICE, "", (copy,), when, {"first_slice": original, "copy": copy})
