"""A copy of a scan that shows the same heart: turned, shifted and noisy."""

import numpy as np
from scipy import ndimage

TURN_DEGREES = 6.0
SHIFT_MM = (4.3, -5.6)
NOISE = 0.01  # of the bright end of the scan's range


def perturbed(voxels: np.ndarray, pixel_mm: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    """Every slice of `voxels` (frames, slices, rows, columns) turns about its middle."""
    cos, sin = np.cos(np.radians(TURN_DEGREES)), np.sin(np.radians(TURN_DEGREES))
    to_mm = np.diag(pixel_mm)
    matrix = np.linalg.inv(to_mm) @ [[cos, -sin], [sin, cos]] @ to_mm
    middle = (np.array(voxels.shape[2:]) - 1) / 2
    offset = middle - matrix @ middle + np.divide(SHIFT_MM, pixel_mm)
    copy = np.empty_like(voxels)
    for place in np.ndindex(voxels.shape[:2]):
        copy[place] = ndimage.affine_transform(voxels[place], matrix, offset, order=3, mode="nearest")
    noise_sd = NOISE * (np.percentile(voxels, 99.5) - voxels.min())
    return copy + noise_sd * rng.standard_normal(voxels.shape, dtype=np.float32)
