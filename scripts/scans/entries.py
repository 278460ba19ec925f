"""Reading what was found: an entry's scan, with its label."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from ..core.anatomy import HEART, LabelOrder, parse_label_order
from ..core.faults import Fault, input_fault
from .labelling import Labelling
from .overlay import misplacement_mm
from .reading import read_scan, refuse_a_label
from .scan import Sample, Scan

T = TypeVar("T")


class EntryReader:
    """Needs neither torch nor MONAI.

    Args:
        label_order: names the values in the label's file. With None, no label is read.
        max_frames: of a cine with no label, keeps so many frames, evenly spread.
        ignore_value, complete_labels: see `Labelling`.
    """

    def __init__(
        self,
        label_order: LabelOrder | None = HEART,
        max_frames: int | None = None,
        ignore_value: int | None = None,
        complete_labels: bool = False,
    ) -> None:
        self.labelling = None
        if label_order is not None:
            self.labelling = Labelling(parse_label_order(label_order), ignore_value, complete_labels)
        self.max_frames = max_frames

    def read(self, entry: Sample) -> Scan:
        scan = read_scan(Path(entry["image"]), entry.get("source"))
        scan = replace(scan, **{key: entry[key] for key in ("name", "subject") if key in entry})
        scan = replace(scan, flags=(*scan.flags, *entry.get("flags", ())))
        if self.labelling and entry.get("label"):
            if "label_order" in entry:
                return self.labelling.attach_accepted(scan, Path(entry["label"]), entry["frames"], entry["label_order"])
            return self.labelling.attach(scan, Path(entry["label"]), entry.get("slices"), entry.get("label_source"))
        if not scan.source:
            refuse_a_label(scan)
        return scan.thinned(self.max_frames)


def checked_and_emptied(scan: Scan) -> Scan:
    """Without its voxels, after the one check that needs them."""
    if scan.label and (offset_mm := misplacement_mm(scan)):
        warning = f"it seems to lie off its scan: its outline fits the image's edges {offset_mm:.0f} mm away"
        scan = replace(scan, label=replace(scan.label, warnings=(*scan.label.warnings, warning)))
    return scan.without_voxels()


def read_each(entries: Sequence[Any], read: Callable[[Any], T]) -> tuple[list[T], list[Fault]]:
    """What `read` makes of the good entries, and the faults of the bad ones, so that all can be named together."""
    results, faults = [], []
    for entry in tqdm(entries, desc="Reading scans", unit="scan", leave=False, disable=None):
        try:
            results.append(read(entry))
        except Exception as error:
            if not (fault := input_fault(error)):
                raise
            faults.append(Fault.of(fault))
    return results, faults
