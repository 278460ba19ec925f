"""Scans that were all decoded and resampled once, before they are needed."""

from collections.abc import Callable, Sequence
from typing import Any

from monai.data import Dataset
from torch import Tensor

from ..core.faults import InputError
from .entries import checked_and_emptied, read_each
from .reading import read_scan
from .scan import Sample, Scan


class LoadedScans(Dataset):
    """Transforms every entry at once. Bad files are gathered in `faults`, so that all can be named together."""

    def _keep(self, sample: Sample) -> Sample:
        return sample | {"scan": checked_and_emptied(sample["scan"])}

    def __init__(self, data: Sequence[Any], transform: Callable[[Sample], Sample]) -> None:
        loaded, self.faults = read_each(data, lambda entry: self._keep(transform(entry)))
        super().__init__(loaded)

    @property
    def scans(self) -> list[Scan]:
        return [sample["scan"] for sample in self.data]

    def image(self, number: int, frame: int) -> Tensor:
        """Of scan `number`, one of the frames that it kept."""
        return self.data[number]["image"][frame].as_subclass(Tensor)


class CheckedScans(LoadedScans):
    """Keeps no voxels, and reads a frame again when it is asked for. Memory does not grow with the scans' number."""

    def __init__(self, data: Sequence[Any], transform: Callable[[Sample], Sample]) -> None:
        super().__init__(data, transform)
        self.prepare = transform

    def _keep(self, sample: Sample) -> Sample:
        return {"scan": sample["scan"].without_voxels()}

    def image(self, number: int, frame: int) -> Tensor:
        known: Scan = self.data[number]["scan"]
        scan = read_scan(known.path, known.source)
        if scan.digest != known.digest:
            raise InputError("it has changed since the run began", known.path)
        return self.prepare({"scan": scan.keeping([known.frames[frame]])})["image"][0].as_subclass(Tensor)
