"""A slice of a mask as runs: the start, length and value of each, along the rows, with the background left out."""

from collections.abc import Sequence

import numpy as np

Patch = tuple[int, int, list[int]]  # a frame, a slice, and its runs


def to_runs(pixels: np.ndarray) -> list[int]:
    flat = pixels.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    runs = np.column_stack([starts, np.diff(starts, append=flat.size), flat[starts]])
    return runs[runs[:, 2] > 0].ravel().tolist()


def from_runs(runs: Sequence[int], shape: tuple[int, ...]) -> np.ndarray:
    pixels = np.zeros(shape, dtype=np.uint8)
    flat = pixels.ravel()
    for start, length, value in zip(runs[::3], runs[1::3], runs[2::3], strict=True):
        flat[start : start + length] = value
    return pixels


def differing(first: np.ndarray, second: np.ndarray) -> list[list[int]]:
    """The frame and slice of each place where two masks (frames, slices, rows, columns) differ."""
    return np.argwhere((first != second).any(axis=(2, 3))).tolist()


def patches_to(wanted: np.ndarray, mask: np.ndarray) -> list[Patch]:
    """The slices that turn `mask` into `wanted`."""
    return [(frame, index, to_runs(wanted[frame, index])) for frame, index in differing(wanted, mask)]


def patched(mask: np.ndarray, patches: Sequence[Patch]) -> np.ndarray:
    """A copy of `mask` with these slices. Of two for one place, the later holds."""
    mask = mask.copy()
    for (frame, index), runs in {(frame, index): runs for frame, index, runs in patches}.items():
        mask[frame, index] = from_runs(runs, mask.shape[2:])
    return mask
