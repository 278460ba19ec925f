"""From a network's probabilities to a `Prediction` on the scan's own grid. It needs torch, and nothing of MONAI."""

import numpy as np

from ..core.anatomy import Anatomy, LabelOrder
from ..networks.stochastic import entropy
from ..scans.scan import Scan
from .boxes import Crop
from .extents import Extents, decide, gather_evidence
from .masks import draw_within, most_likely
from .prediction import Prediction, uncropped


def make_prediction(
    scan: Scan,
    crop: Crop,
    anatomy: Anatomy,
    clean_up: bool = True,
    extents: Extents | None = None,
    label_order: LabelOrder | None = None,
) -> Prediction:
    """`crop` is on the network's pixels.

    Args:
        extents: as they were decided with the subject's other scans. Without them, the scan's own frames decide.
        label_order: the values of `file_mask`, if they are not the model's.
    """
    if clean_up and extents is None:
        extents = decide(gather_evidence(crop.probabilities, scan.blank), True, anatomy)
    probabilities, box, size = crop.resized(scan.grid.shape[2:])
    within = (slice(box.top, box.top + box.height), slice(box.left, box.left + box.width))
    if clean_up and extents:
        mask, guess, ends = draw_within(probabilities, extents, scan.blank, anatomy)
    else:
        mask, guess, ends = most_likely(probabilities) * ~scan.blank[..., None, None], None, None
    mask = uncropped(mask, within, size)
    uncertainty = np.stack([entropy(frame, 0).clamp_min(0).numpy() for frame in probabilities.unbind(1)])
    order = anatomy.in_order(label_order).structures
    is_whole_file = len(scan.frames) == scan.grid.shape[0]
    return Prediction(
        scan=scan,
        anatomy=anatomy,
        mask=mask,
        cropped=probabilities.numpy(),
        uncertainty=uncropped(uncertainty, within, size),
        ends=ends,
        guess=None if guess is None else uncropped(guess, within, size),
        file_mask=scan.grid.to_file(order.to_file(anatomy.structures.values_in(order)[mask]))
        if is_whole_file
        else None,
        within=within,
    )
