"""A slice of a mask as runs: the start, length and value of each, along the rows, with the background left out."""

from collections.abc import Sequence

import numpy as np

Patch = tuple[int, int, list[int]]  # a frame, a slice of the stack, and its runs


def to_runs(pixels: np.ndarray) -> list[int]:
    flat = pixels.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    runs = np.column_stack([starts, np.diff(starts, append=flat.size), flat[starts]])
    return runs[runs[:, 2] > 0].ravel().tolist()


def from_runs(runs: Sequence[int], shape: tuple[int, ...]) -> np.ndarray:
    pixels = np.zeros(shape, dtype=np.uint8)
    for start, length, value in np.reshape(runs, (-1, 3)).astype(int):
        pixels.flat[start : start + length] = value
    return pixels


def patches_to(wanted: np.ndarray, mask: np.ndarray) -> list[Patch]:
    """The slices that turn `mask` into `wanted`. Both are (frames, slices, rows, columns)."""
    places = np.argwhere((wanted != mask).any(axis=(2, 3))).tolist()
    return [(frame, index, to_runs(wanted[frame, index])) for frame, index in places]


def patched(mask: np.ndarray, patches: Sequence[Patch]) -> np.ndarray:
    """A copy of `mask` with these slices."""
    mask = mask.copy()
    for frame, index, runs in patches:
        mask[frame, index] = from_runs(runs, mask.shape[2:])
    return mask
