"""The connected parts of a mask."""

import numpy as np
from scipy import ndimage

from ..core.anatomy import Anatomy

TOUCHING = (1, 5, 5)  # within two pixels, in one slice


def largest_component(region: np.ndarray, counted: np.ndarray | None = None) -> np.ndarray:
    """The part of a boolean array with the most voxels, or the most of those that are `counted`, if it has any.

    Voxels that touch at a corner belong together.
    """
    parts, count = ndimage.label(region, np.ones((3,) * region.ndim))
    if count < 2:
        return region
    voters = region if counted is None or not (region & counted).any() else region & counted
    return parts == np.bincount(parts[voters]).argmax()


def whole_organ(mask: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    """The one part that all the structures make together. One that only lies against another has no say in which."""
    return largest_component(mask > 0, ~np.isin(mask, list(map(anatomy.structures.value, anatomy.lies_against))))


def keep_largest(mask: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    """Keep one 3D component of what is one piece: of all the structures together, and within that of each.

    Of a structure that lies against another, it is the component with the longest border there.
    """
    kept = whole_organ(mask, anatomy) if anatomy.joined else mask > 0
    clean = np.zeros_like(mask)
    for box in ndimage.find_objects(kept.astype(np.uint8)):
        for name in sorted(anatomy.structures, key=anatomy.lies_against.__contains__):
            value, neighbour = map(anatomy.structures.value, (name, anatomy.lies_against.get(name, "")))
            region = kept[box] & (mask[box] == value)
            if name in anatomy.single_part:
                near = ndimage.maximum_filter(clean[box] == neighbour, TOUCHING) if neighbour else None
                region = largest_component(region, near)
            clean[box][region] = value
    return clean
