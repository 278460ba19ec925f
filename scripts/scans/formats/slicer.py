"""3D Slicer's `.seg.nrrd` labels, whose segments have names and may lie in layers."""

import re
from pathlib import Path

import numpy as np

from ...core.anatomy import HEART, Structures, heart_name
from ...core.faults import InputError
from .nrrd import open_with_header
from .opened import Opened


def segment_value(name: str, nth: int, structures: Structures) -> int:
    """By the segment's whole name. One that nobody has named has the value `nth` in the label order."""
    usual = heart_name(name)
    synonyms = (value for value, other in enumerate(structures, 1) if usual and heart_name(other) == usual)
    if value := structures.value(name) or next(synonyms, 0):
        return value
    if usual in HEART:  # known, and not asked for
        return 0
    if re.fullmatch(r"(segment|label)?[ _]*\d*", name.lower()) and nth in structures.file_values:
        return structures.file_values.index(nth) + 1
    raise InputError(
        f"its segment {name!r} is none of {', '.join(structures)}; rename the segment, or name it in --label_order"
    )


def drawing_order(structures: Structures) -> list[int]:
    """Where segments overlap, the LV lies over the myocardium, that over the RV, and any other over those before it."""
    return [0, *map(structures.value, (*HEART, *structures))]


def open_segmentation(path: Path, structures: Structures) -> Opened | None:
    """A segmentation as one volume with the values of `structures`, or None for an NRRD that is not one.

    An unnamed segment goes by its value, or with several layers by its place in the list.
    """
    opened, header = open_with_header(path)
    numbers = sorted(int(match[1]) for key in header if (match := re.fullmatch(r"Segment(\d+)_Name", key)))
    if not numbers:
        return None
    shape = opened.header.get_data_shape()
    upwards = drawing_order(structures)
    segments = []
    for place, number in enumerate(numbers):
        name, stored = header[f"Segment{number}_Name"], int(header.get(f"Segment{number}_LabelValue", 1))
        layer = int(header.get(f"Segment{number}_Layer", place if len(shape) > 3 else 0))
        segments.append((segment_value(name, place + 1 if len(shape) > 3 else stored, structures), layer, stored))

    def read() -> np.ndarray:
        layers = opened.read().reshape(*shape[:3], -1)
        values = np.zeros(shape[:3], dtype=np.uint8)
        for value, layer, stored in sorted(segments, key=lambda segment: upwards.index(segment[0])):
            values[layers[..., layer] == stored] = value
        return values

    flat = opened.header.copy()
    flat.set_data_shape(shape[:3])
    return Opened(flat, read)
