"""The data check: what a folder holds, and what is wrong or doubtful in it."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..faults import raise_faults
from ..structures import LV, MYO, RV, LabelOrder
from .datasets import LoadedScans
from .source import Case
from .splits import split_scans
from .transforms import LoadScand

log = logging.getLogger("uavit")


def _enclosed(label: np.ndarray, value: int) -> float:
    """The share of a structure's border, within its slices, that is myocardium."""
    region = label == value
    border = ndimage.binary_dilation(region, axes=(-2, -1)) & ~region
    return float((label[border] == MYO).mean()) if border.any() else 0.0


def contradicts_order(label: np.ndarray) -> bool:
    """Whether the myocardium fails to surround the LV. The RV touches it along the septum only."""
    if not (label == MYO).any():
        return False
    label = np.pad(label[ndimage.find_objects((label > 0).view(np.uint8))[0]], [(0, 0), (0, 0), (1, 1), (1, 1)])
    if not (label == LV).any():
        return _enclosed(label, RV) > 0.8
    return _enclosed(label, LV) < max(0.6, _enclosed(label, RV))


def warn_of_doubts(cases: Sequence[Case]) -> None:
    """Log what is no fault but may be a mistake. `cases` have been through `LoadScand`."""
    by_voxels = defaultdict(list)
    for case in cases:
        by_voxels[case["digest"]].append(case["path"])
        for flag in case["flags"]:
            log.warning("Warning: %s: %s", case["path"], flag)
    for paths in by_voxels.values():
        if len(paths) > 1:
            log.warning("Warning: the same scan under %d names: %s", len(paths), ", ".join(paths))
    if odd := [case["label_path"] for case in cases if "label" in case and contradicts_order(case["label"].numpy())]:
        log.warning(
            "Warning: in %d labels, such as %s, the myocardium does not surround the LV. Check label_order: "
            "ACDC's is RV,MYO,LV and M&Ms' is LV,MYO,RV.",
            len(odd),
            odd[0],
        )


def _spread(values: Sequence[str]) -> str:
    counts = Counter(values).most_common()
    rest = f", and {len(counts) - 4} more kinds" if len(counts) > 4 else ""
    return ", ".join(f"{value} ({count})" for value, count in counts[:4]) + rest


def check_scans(dataset_dir: object, datalist: object, labeled_patients: object, label_order: LabelOrder) -> None:
    """Read every scan and label that training would, say what was found, and raise every fault."""
    split = split_scans(dataset_dir, datalist, labeled_patients)
    load = LoadScand(label_order)
    parts = {
        "labelled": split.labeled,
        "unlabelled": split.unlabeled,
        "validation": split.validation,
        "test": split.test,
    }
    cases: list[Case] = []
    faults = list(split.faults)
    for name, members in parts.items():
        dataset = LoadedScans(members, lambda case: load(case) | {"image": None})
        log.info("%s: %d subjects, %d scans", name.capitalize(), len({c["subject"] for c in members}), len(members))
        cases += dataset.data
        faults += dataset.faults
    if grids := [case["grid"] for case in cases]:
        sizes = [" x ".join(f"{mm:.3g}" for mm in g.spacing_mm[::-1]) if g.spacing_mm else "unknown" for g in grids]
        log.info("Shapes: %s", _spread([" x ".join(map(str, grid.file_shape)) for grid in grids]))
        log.info("Voxel sizes in mm: %s", _spread(sizes))
    warn_of_doubts(cases)
    raise_faults(faults)
    log.info("No faults.")
