"""The connected parts of a mask."""

import numpy as np
from scipy import ndimage

from ..anatomy import Anatomy


def largest_component(region: np.ndarray) -> np.ndarray:
    """The largest part of a boolean array; voxels that touch at a corner belong together."""
    parts, count = ndimage.label(region, np.ones((3,) * region.ndim))
    return region if count < 2 else parts == np.bincount(parts[region]).argmax()


def keep_largest(mask: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    """Keep the largest 3D component of what is one piece: of all the structures together, and within that of each."""
    kept = largest_component(mask > 0) if anatomy.joined else mask > 0
    clean = np.zeros_like(mask)
    for box in ndimage.find_objects(kept.astype(np.uint8)):
        for value, name in enumerate(anatomy.structures, 1):
            region = kept[box] & (mask[box] == value)
            clean[box][largest_component(region) if name in anatomy.single_part else region] = value
    return clean
