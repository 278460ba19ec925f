"""Whether a label lies on what it outlines, judged by the image's edges."""

import numpy as np
from scipy import fft, ndimage

from ..core.anatomy import IGNORED
from .scan import Scan

SLICES = 5
FAR_MM = 8.0
CLEAR = 2.0  # how many times better the edges must fit elsewhere


def _directions(image: np.ndarray) -> np.ndarray:
    """The direction of each pixel's edge as a complex number, the same from dark to bright as from bright to dark."""
    down, across = (ndimage.gaussian_filter(image, 1.0, order=order, axes=(1, 2)) for order in ((1, 0), (0, 1)))
    return (across + 1j * down) ** 2


def misplacement_mm(scan: Scan) -> float:
    """How far the label's first frame would have to move to follow the image's edges, or 0 if it does."""
    assert scan.label is not None
    values = scan.label.values[0] * (scan.label.values[0] != IGNORED)
    if not (areas := np.count_nonzero(values, axis=(1, 2))).any():
        return 0.0
    largest = np.argsort(-areas)[: min(SLICES, np.count_nonzero(areas))]
    values, edges = values[largest], _directions(scan.voxels[0, largest])
    edges /= np.abs(edges) + np.percentile(np.abs(edges), 75) + 1e-30  # a faint edge counts nearly as a strong one
    outlines = sum(_directions((values == value).astype(np.float32)) for value in np.unique(values)[1:])
    fits = fft.ifft2((fft.fft2(edges) * fft.fft2(outlines).conj()).sum(0)).real
    axes = (fft.fftfreq(n, 1 / (n * mm)) for n, mm in zip(fits.shape, scan.grid.pixel_mm, strict=True))
    distances = np.hypot(*np.meshgrid(*axes, indexing="ij"))
    here = fits[distances <= 2 * max(scan.grid.pixel_mm)].max()
    moved = distances.flat[fits.argmax()]
    width_mm = np.sqrt(areas.max() * np.prod(scan.grid.pixel_mm))
    # One small outline also fits some far vessel or loop of bowel, which a cavity within its wall does not.
    may_be_chance = len(np.unique(values)) == 2 and moved > width_mm
    return float(moved) if moved > FAR_MM and fits.max() > (CLEAR**2 if may_be_chance else CLEAR) * here else 0.0
