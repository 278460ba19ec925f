"""The data check: what a folder holds, and what is wrong in it."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..core.anatomy import HEART, LabelOrder
from ..core.faults import raise_faults
from .entries import EntryReader, checked_and_emptied, read_each
from .findings import describe_labels, warn_of_mistakes
from .label_orders import default_label_order
from .long_axes import read_views
from .scan import Scan
from .splits import split_scans

log = logging.getLogger("uavit")


def _spread(values: Sequence[str]) -> str:
    counts = Counter(values).most_common()
    rest = f", and {len(counts) - 4} more kinds" if len(counts) > 4 else ""
    return ", ".join(f"{value} ({count})" for value, count in counts[:4]) + rest


def check_scans(
    dataset_dir: str | Path | None,
    datalist: str | Path | None = None,
    labeled_patients: int | None = None,
    label_order: LabelOrder | None = None,
    ignore_value: int | None = None,
    complete_labels: bool = False,
    series: object = None,
) -> None:
    """Read every scan and label that training would, say what was found, and raise every fault."""
    label_order = default_label_order(dataset_dir, HEART) if label_order is None else label_order
    reader = EntryReader(label_order, ignore_value=ignore_value, complete_labels=complete_labels)
    split = split_scans(dataset_dir, datalist, labeled_patients, series=series, label_order=label_order)
    parts = {
        "labelled": split.labeled,
        "unlabelled": split.unlabeled,
        "validation": split.validation,
        "test": split.test,
    }
    scans: list[Scan] = []
    faults = list(split.faults)
    for name, entries in parts.items():
        read, unread = read_each(entries, lambda entry: checked_and_emptied(reader.read(entry)))
        log.info("%s: %d subjects, %d scans", name.capitalize(), len({e["subject"] for e in entries}), len(entries))
        scans += read
        faults += [*unread, *(fault for entry in entries for fault in read_views(entry)[1])]
    if grids := [scan.grid for scan in scans]:
        sizes = [" x ".join(f"{mm:.3g}" for mm in g.spacing_mm[::-1]) if g.spacing_mm else "unknown" for g in grids]
        log.info("Shapes: %s", _spread([" x ".join(map(str, grid.file_shape)) for grid in grids]))
        log.info("Voxel sizes in mm: %s", _spread(sizes))
    for line in describe_labels(scans):
        log.info("%s", line)
    warn_of_mistakes(scans)
    raise_faults(faults)
    log.info("No faults.")
