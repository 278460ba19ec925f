"""Scans decoded and resampled once, and kept in memory."""

from collections.abc import Callable, Sequence

from monai.data import Dataset
from tqdm import tqdm

from ..faults import input_fault
from .source import Case


class LoadedScans(Dataset):
    """Transforms every case at once. Bad files are gathered in `faults`, so that all can be named together."""

    def __init__(self, data: Sequence[Case], transform: Callable[[Case], Case]) -> None:
        loaded = []
        self.faults: list[str] = []
        for case in tqdm(data, desc="Reading scans", unit="scan", leave=False, disable=None):
            try:
                loaded.append(transform(case))
            except Exception as error:
                if not (fault := input_fault(error)):
                    raise
                self.faults.append(str(fault))
        super().__init__(loaded)
