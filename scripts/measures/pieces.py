"""What no structure of one piece looks like, and what a slip of the hand leaves behind."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from ..core.anatomy import VENTRICLES, Anatomy
from ..core.flags import Flag, Kind
from ..inference.parts import largest_component

ISLAND_MM = 10
HOLE_MM2 = 10  # of background within a cavity's outline, in one slice


def _numbers(slices: np.ndarray) -> tuple[int, ...]:
    return tuple((np.flatnonzero(slices) + 1).tolist())


def _islands(region: np.ndarray, pixel_mm: Sequence[float]) -> tuple[int, ...]:
    """The slices with a part that lies far from the rest, as seen along the stack."""
    shadow = region.sum(axis=0) > 0
    main = largest_component(shadow)
    if np.array_equal(main, shadow):
        return ()
    near = ndimage.distance_transform_edt(~main, pixel_mm) <= ISLAND_MM
    joined = ndimage.binary_propagation(near & shadow, np.ones((3, 3)), mask=shadow)
    return _numbers(region[:, shadow & ~joined].sum(axis=1))


def _hollows(region: np.ndarray, mask: np.ndarray, pixel_mm: Sequence[float]) -> tuple[int, ...]:
    filled = ndimage.binary_fill_holes(region, ndimage.generate_binary_structure(2, 1)[None])
    return _numbers((filled & (mask == 0)).sum(axis=(1, 2)) * np.prod(pixel_mm) >= HOLE_MM2)


def piece_flags(mask: np.ndarray, spacing_mm: Sequence[float] | None, anatomy: Anatomy) -> Iterator[Flag]:
    """`mask` is (slices, rows, columns)."""
    pixel_mm = spacing_mm[1:] if spacing_mm else (1.0, 1.0)
    for name in anatomy.single_part:
        region = mask == anatomy.structures.value(name)
        for box in ndimage.find_objects(region.any(axis=0).view(np.uint8)):
            cropped = region[:, box[0], box[1]]
            if slices := _islands(cropped, pixel_mm):
                yield Flag(Kind.ISLAND, name, slices)
            if name in VENTRICLES and (slices := _hollows(cropped, mask[:, box[0], box[1]], pixel_mm)):
                yield Flag(Kind.HOLLOW, name, slices)
