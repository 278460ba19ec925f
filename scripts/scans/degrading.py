"""Spoiling a scan as a poor acquisition would."""

import numpy as np
from scipy import ndimage

KINDS = ("noise", "blur", "ghost")


def degraded(voxels: np.ndarray, kind: str, strength: float, rng: np.random.Generator) -> np.ndarray:
    """`voxels` are (frames, slices, rows, columns); `strength` runs from 0, no change, to 1, barely readable."""
    if kind == "noise":
        sd = 0.3 * strength * np.percentile(voxels, 99.5)
        return np.hypot(voxels + rng.normal(0, sd, voxels.shape), rng.normal(0, sd, voxels.shape))  # Rician
    if kind == "blur":
        return ndimage.gaussian_filter(voxels, 5 * strength, axes=(2, 3))
    return voxels + 0.9 * strength * np.roll(voxels, voxels.shape[2] // 5, axis=2)  # a ghost, as from breathing
