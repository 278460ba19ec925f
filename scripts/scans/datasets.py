"""Scans decoded and resampled once, and kept in memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from monai.data import Dataset
from tqdm import tqdm

from ..faults import input_fault
from .overlay import misplacement_mm
from .scan import Sample, Scan


def _kept(scan: Scan) -> Scan:
    """Without its voxels, which the sample has as the network takes them, after the one check that needs them."""
    if scan.label and (offset_mm := misplacement_mm(scan)):
        warning = f"it seems to lie off its scan: its outline fits the image's edges {offset_mm:.0f} mm away"
        scan = replace(scan, label=replace(scan.label, warnings=(*scan.label.warnings, warning)))
    return scan.without_voxels()


class LoadedScans(Dataset):
    """Transforms every entry at once. Bad files are gathered in `faults`, so that all can be named together."""

    def __init__(self, data: Sequence[Any], transform: Callable[[Sample], Sample]) -> None:
        loaded = []
        self.faults: list[str] = []
        for entry in tqdm(data, desc="Reading scans", unit="scan", leave=False, disable=None):
            try:
                sample = transform(entry)
            except Exception as error:
                if not (fault := input_fault(error)):
                    raise
                self.faults.append(str(fault))
            else:
                loaded.append(sample | {"scan": _kept(sample["scan"])})
        super().__init__(loaded)

    @property
    def scans(self) -> list[Scan]:
        return [sample["scan"] for sample in self.data]
