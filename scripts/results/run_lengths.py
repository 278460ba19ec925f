"""A slice of a mask as runs: the start, length and value of each, along the rows, with the background left out."""

from collections.abc import Sequence

import numpy as np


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
