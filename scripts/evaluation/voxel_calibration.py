"""Whether the uncertainty means something, among the pixels near the structures. Far away, all is easy background."""

import copy
import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

NEAR_MM = 10.0
RANKS = 4000
BINS = 15


def near_label(label: np.ndarray, spacing_mm: Sequence[float]) -> np.ndarray:
    """Pixels within 10 mm of what is labelled, in 3D."""
    if not label.any():
        return np.zeros(label.shape, dtype=bool)
    return ndimage.distance_transform_edt(label == 0, sampling=spacing_mm) <= NEAR_MM


class VoxelCalibration:
    """Keeps histograms, so that its memory does not grow with the number of pixels."""

    def __init__(self, classes: int) -> None:
        self.highest_entropy = math.log(classes)
        self.ranks = np.zeros((2, RANKS))  # right and wrong pixels, by entropy
        self.excess = np.zeros(BINS)  # confidence minus correctness, by confidence

    def add(self, wrong: np.ndarray, entropy: np.ndarray, confidence: np.ndarray) -> None:
        # By the square root, as most pixels have next to no entropy.
        rank = np.minimum(np.sqrt(entropy / self.highest_entropy) * RANKS, RANKS - 1).astype(int)
        self.ranks += np.bincount(wrong * RANKS + rank, minlength=2 * RANKS).reshape(2, RANKS)
        bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
        self.excess += np.bincount(bins, confidence - ~wrong, minlength=BINS)

    @classmethod
    def pooled(cls, parts: Sequence["VoxelCalibration"]) -> "VoxelCalibration":
        total = copy.copy(parts[0])
        total.ranks, total.excess = (np.sum([getattr(part, key) for part in parts], 0) for key in ("ranks", "excess"))
        return total

    def result(self) -> dict[str, float | None]:
        """`auroc`: how well entropy ranks wrong pixels above right ones. `ece`: the expected calibration error."""
        right, wrong = self.ranks
        pairs, pixels = right.sum() * wrong.sum(), self.ranks.sum()
        return {
            "auroc": float(wrong @ (right.cumsum() - right / 2) / pairs) if pairs else None,
            "ece": float(np.abs(self.excess).sum() / pixels) if pixels else None,
        }
