"""Most labs draw a ventricle around its papillary muscles and trabeculae. A teacher cuts them out, and wears it away.

Arrays are (frames, slices, rows, columns).
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from ...core.anatomy import Anatomy
from ...inference.parts import largest_component
from ...scans.scan import Scan

MOST_GAINED = 0.03  # of a labelled ventricle's voxels, if it counts as convex


def _hull(region: np.ndarray) -> np.ndarray:
    """A slice's region, with the convex hull of its largest part."""
    points, hull = np.argwhere(largest_component(region)), region.copy()
    with suppress(QhullError):  # they lie in a line
        sides = ConvexHull(points).equations
        rows, columns = np.ogrid[tuple(map(slice, points.min(0), points.max(0) + 1))]
        hull[rows, columns] |= np.all([down * rows + across * columns + gap < 1e-6 for down, across, gap in sides], 0)
    return hull


def made_convex(mask: np.ndarray, names: Sequence[str], anatomy: Anatomy) -> np.ndarray:
    """Each of these ventricles takes what lies within its hull from the background, and from a wall of its own."""
    mask = mask.copy()
    for name in names:
        value, wall = map(anatomy.structures.value, (name, anatomy.walls.get(name, "")))
        for place in np.argwhere((mask == value).any((2, 3))):
            pixels = mask[tuple(place)]
            pixels[_hull(pixels == value) & np.isin(pixels, (0, wall))] = value
    return mask


def convex_in_labels(scans: Iterable[Scan]) -> list[str]:
    """The ventricles that these labels draw convex. Some labs give the papillary muscles to the wall."""
    drawn, hulled = Counter[str](), Counter[str]()
    for label in (scan.label for scan in scans if scan.label):
        anatomy = Anatomy.usual(label.structures)
        convex = made_convex(label.values, anatomy.ventricles, anatomy)
        for name in anatomy.ventricles:
            drawn[name] += int((label.values == label.structures.value(name)).sum())
            hulled[name] += int((convex == label.structures.value(name)).sum())
    return [name for name in drawn if 0 < hulled[name] <= (1 + MOST_GAINED) * drawn[name]]
