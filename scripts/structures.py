"""The heart's structures, and the values that stand for them."""

import re
from collections.abc import Sequence

from .faults import InputError

STRUCTURES = ("RV", "MYO", "LV")
RV, MYO, LV = 1, 2, 3  # the network's classes, whatever the values in a user's files; 0 is background
CLASSES = len(STRUCTURES) + 1

LabelOrder = str | Sequence[str]


def parse_label_order(label_order: LabelOrder) -> tuple[str, ...]:
    """The structures that the values 1, 2, 3 stand for. fire hands `LV,MYO` over as a tuple."""
    text = ",".join(map(str, label_order)) if isinstance(label_order, list | tuple) else str(label_order)
    names = tuple(re.findall(r"\w+", text.upper()))
    if not names or len(set(names)) < len(names) or not set(names) <= set(STRUCTURES):
        raise InputError(f"label_order is {text!r}; name each of RV, MYO and LV at most once, as in LV,MYO,RV")
    return names


def class_of(structure: str) -> int:
    return STRUCTURES.index(structure) + 1
