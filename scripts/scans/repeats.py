"""Slices that show the same picture: one that was stored twice, frames saved as slices, or two stacks in one file."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from ..core.flags import Flag, Kind, in_frames

MIN_FRAMES = 8
ONE_SLICE_CORRELATION = 0.9
# Distances are the RMS difference of two slices that are scaled to unit variance.
IDENTICAL = 0.01
COPY_SHARE = 0.3  # of the usual distance between neighbours
# On 388 real stacks, SEAM's ratio is at most 1.25 and AGAIN's at least 1.05. On cines saved as one stack, they are at
# least 1.97 and at most 0.31.
LEAST_SLICES = 6
SEAM = 1.6  # times the largest distance within a run
AGAIN = 0.7  # of the distance between neighbours
TWO_CONTRASTS = 6.0  # times the spread within each
TWO_STACKS = 10  # slices; fewer differ so by chance
SWAPPED = 0.5  # of the distance between frames
OTHER_CONTRAST = 1.0  # a correlation of 0.5
FADING = 0.85  # of the brightness of the frame before


def _correlations(volume: np.ndarray) -> np.ndarray:
    """(slices, slices) of (slices, rows, columns); NaN for a blank slice."""
    with np.errstate(all="ignore"):
        return np.corrcoef(volume[:, ::2, ::2].reshape(len(volume), -1))


def is_one_beating_slice(stack: np.ndarray) -> bool:
    """Frames of one slice share all but the heart with the first; slices along the body do not."""
    if len(stack) > 1 or stack.shape[1] < MIN_FRAMES:
        return False
    return bool(_correlations(stack[0])[0].min() > ONE_SLICE_CORRELATION)


def _distances(volume: np.ndarray) -> np.ndarray:
    return np.sqrt(2 * (1 - _correlations(volume)))


def _two_contrasts(volume: np.ndarray) -> float:
    """How far apart two halves of the slices are in their intensities, over the spread within each."""
    levels = np.percentile(volume[:, ::2, ::2], (10, 50, 90), axis=(1, 2)).T
    if len(volume) % 2 or len(volume) < TWO_STACKS or not np.ptp(levels, axis=1).all():
        return 0.0
    ratios = []
    for halves in (levels.reshape(2, -1, 3), levels.reshape(-1, 2, 3).swapaxes(0, 1)):  # one by one, or in turn
        first, second = means = halves.mean(axis=1)
        ratios.append(np.linalg.norm(first - second) / (np.linalg.norm(halves - means[:, None], axis=2).max() + 1e-30))
    return float(max(ratios))


def _along_the_slices(volume: np.ndarray) -> str | None:
    """In one stack, a slice is most like its neighbours, and about as like each of them."""
    if (count := len(volume)) < LEAST_SLICES:
        return None
    distances = _distances(volume)
    neighbours = distances.diagonal(1)
    if not np.median(neighbours) > IDENTICAL:
        return None
    periods = [period for period in range(2, count // 2 + 1) if count % period == 0]
    for period in reversed(periods):
        between, within = neighbours[period - 1 :: period], np.delete(neighbours, np.s_[period - 1 :: period])
        if between.min() > SEAM * within.max() and within.max() > IDENTICAL:
            return f"its {count} slices are {count // period} runs of {period} that are alike"
    period = min(periods, key=lambda period: distances.diagonal(period).mean(), default=1)
    if distances.diagonal(period).mean() < AGAIN * neighbours.mean():
        return f"its {count} slices repeat every {period}"
    return f"half of its {count} slices have another contrast" if _two_contrasts(volume) > TWO_CONTRASTS else None


def _along_the_frames(stack: np.ndarray) -> str | None:
    """The frames of a cine have one contrast, and differ less than its slices do."""
    middle = stack[:, stack.shape[1] // 2]
    in_time, brightness = _distances(middle).diagonal(1), np.abs(middle).mean(axis=(1, 2))
    has_both_axes = len(stack) > 2 and stack.shape[1] >= MIN_FRAMES
    if has_both_axes and np.median(_distances(stack[0]).diagonal(1)) < SWAPPED * in_time.min():
        return "its slices differ less than its frames, as if time were the third axis; save it as the fourth"
    fades = (brightness[1:] < FADING * brightness[:-1]).all() and brightness.all()
    others_are_alike = len(stack) == 2 or ((in_time > IDENTICAL) & (in_time < OTHER_CONTRAST)).any()
    if fades or (in_time.max() > OTHER_CONTRAST and others_are_alike):
        return "its frames differ in contrast, as echoes, channels or phase images do; save the cine alone"
    return None


def several_stacks_flags(stack: np.ndarray, as_stored: np.ndarray) -> Iterator[Flag]:
    """`stack` is (frames, slices, rows, columns). `as_stored` has the file's axes."""
    volumes = [stack[0]]
    if as_stored.ndim == 3 and as_stored.shape[2] != stack.shape[1]:  # so many slices may have been taken for rows
        volumes.append(np.abs(as_stored.T))
    if cause := next(filter(None, map(_along_the_slices, volumes)), None):
        cause += ", as when frames or echoes lie along the slices; save one stack, with time as the fourth axis"
    elif len(stack) > 1:
        cause = _along_the_frames(stack)
    if cause:
        yield Flag(Kind.SEVERAL_STACKS, values={"cause": cause})


def _copies(volume: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each slice that repeats an earlier one, after the first of those."""
    distances = _distances(volume)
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
