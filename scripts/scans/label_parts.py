"""Labels that are spread over several files: one for each structure, or for each frame of a DICOM cine."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.anatomy import Structures, heart_name
from ..core.faults import InputError
from .names import stem, without_label_words
from .reading import checked_grid, naming, open_file

NAMELESS = "gt.nii"  # what a label goes by whose files' names say only which structures they are


class Part(NamedTuple):
    path: Path
    structure: str | None = None  # all that it draws; with None, its values are those of the label order
    frame: int | None = None  # from 0; with None, it has all the scan's frames


@dataclass(frozen=True)
class LabelParts:
    parts: tuple[Part, ...]

    @property
    def files(self) -> list[Path]:
        return [part.path for part in self.parts]


def _structure_in(path: Path, structures: Structures) -> tuple[str, Path] | None:
    """The structure that a file or its folder is named after, and the label that it is then a part of."""

    def label(folder: Path, rest: str) -> Path:
        rest = without_label_words(rest)
        return folder / (f"{rest}_{NAMELESS}" if rest else NAMELESS)

    name = stem(path)
    words = list(re.finditer(r"[^\W_]+", name))
    spans = [(words[first].start(), words[end - 1].end()) for first, end in combinations(range(len(words) + 1), 2)]
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):  # `LV myocardium` is no LV
        if structures.value(name[start:end]) or heart_name(name[start:end]):
            return name[start:end], label(path.parent, name[: start - 1] + name[end:] if start else name[end + 1 :])
    if structures.value(path.parent.name) or heart_name(path.parent.name):
        return path.parent.name, label(path.parent.parent, name)
    return None


def _is_binary(path: Path) -> bool:
    try:
        with naming(path):
            checked_grid(opened := open_file(path))
            values = opened.read()
    except InputError:
        return False  # reading it as a scan or a label will name the fault
    return bool(np.isin(values, (0, values.max(initial=0))).all())


def find_structure_files(
    volumes: Sequence[Path], root: Path, structures: Structures
) -> tuple[dict[Path, LabelParts], list[Path]]:
    """The binary masks that are named after a structure, by the label that they make, and those of other organs."""
    groups = defaultdict(list)
    for path in volumes:
        if (found := _structure_in(path, structures)) and root in found[1].parents and _is_binary(path):
            groups[found[1]].append(Part(path, found[0]))
    used = {part.path for parts in groups.values() for part in parts}
    beside = (path for path in volumes if path not in used and path.with_name(NAMELESS) in groups)
    others = [path for path in beside if _is_binary(path)]  # as TotalSegmentator writes the atria and the aorta
    return {label: LabelParts(tuple(parts)) for label, parts in groups.items()}, others
