"""A study's images, counted against those that its cines use. No rule for choosing can drop one unnoticed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ....core.flags import Flag, Kind
from .choosing import FEW_SLICES, SAME_PLACE_MM, STILL
from .cine import Cine
from .images import Image, Key, Other

NEARLY_PARALLEL = np.cos(np.radians(10))
NEXT_SLICE = 1.5  # times the spacing
UNEXPLAINED = "another take or a spare frame of a slice, or with no time to order it by"


def _count(images: int) -> str:
    return "1 image" if images == 1 else f"{images} images"


def _is_loss(image: Image, reason: str, cine: Cine) -> bool:
    """Whether an image that was left out would have given the cine another slice, or a still stack its frames."""
    own_series = image.title in cine.used
    stray_slice = FEW_SLICES in reason and STILL not in reason and not image.flow and not image.derived
    normal = cine.plane.normal
    if not (own_series or stray_slice) or abs(image.plane.normal @ normal) < NEARLY_PARALLEL:
        return False
    distance_mm = min(abs(normal @ (image.plane.centre - piece.plane.centre)) for piece in cine.slices)
    if distance_mm < SAME_PLACE_MM:
        return own_series and cine.shape[3] == 1
    return own_series or distance_mm < NEXT_SLICE * cine.spacing_mm


def _loss_flags(lost: Sequence[tuple[str, str]]) -> Iterator[Flag]:
    for (title, reason), count in Counter(lost).items():
        yield Flag(Kind.IMAGES_LEFT_OUT, values={"images": _count(count), "series": title, "cause": reason})


def account(
    cines: Sequence[Cine],
    images: Sequence[Image],
    others: Sequence[Other],
    unfit: Mapping[Key, str],
    not_chosen: Mapping[Key, str],
) -> list[Cine]:
    """The cines with all that the study leaves out, and with a flag for what they lack by it.

    Args:
        images, others: all that the study's files hold.
        unfit: why an image could be no part of a cine.
        not_chosen: why one that could be is not. An image with no reason is named all the same.
    """
    used = {key for cine in cines for part in (cine, *cine.views) for key in part.keys}
    stacks = [cine.keys for cine in cines]
    labels = {path for cine in cines for path in cine.segmentations}
    reasons = {**not_chosen, **unfit}
    unused = [(image, reasons.get(image.key, UNEXPLAINED)) for image in images if image.key not in used]
    others = [other for other in others if other.path not in labels]
    counts = Counter((image.title, reason) for image, reason in sorted(unused, key=lambda pair: pair[0].number))
    counts.update((other.title, other.reason) for other in others)
    left_out = tuple(f"{title} ({_count(count)}: {reason})" for (title, reason), count in counts.items())
    rest = {image.uid: image.title for image in images if not any(image.key in keys for keys in stacks)}
    accounted = []
    for cine in cines:
        lost = [(x.title, reason) for x, reason in unused if x.key not in unfit and _is_loss(x, reason, cine)]
        lost += [(other.title, other.reason) for other in others if other.is_mr_image and other.title in cine.used]
        flags = (*cine.flags, *_loss_flags(lost))
        total = len(used) + counts.total()
        accounted.append(replace(cine, flags=flags, left_out=left_out, unused=rest, study_images=total))
    return accounted
