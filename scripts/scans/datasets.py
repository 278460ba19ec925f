"""Scans that were all decoded and resampled once, before they are needed."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from monai.data import Dataset
from torch import Tensor

from ..core.faults import InputError
from .entries import checked_and_emptied, read_each
from .reading import read_scan
from .scan import Sample, Scan

log = logging.getLogger("uavit")


class LoadedScans(Dataset):
    """Transforms every entry at once. Bad files are gathered in `faults`, so that all can be named together."""

    def _keep(self, sample: Sample) -> Sample:
        return sample | {"scan": checked_and_emptied(sample["scan"])}

    def __init__(self, data: Sequence[Any], transform: Callable[[Sample], Sample]) -> None:
        loaded, self.faults = read_each(data, lambda entry: self._keep(transform(entry)))
        super().__init__(loaded)
        self.entries = list(data)  # in step with the samples if there is no fault

    @property
    def scans(self) -> list[Scan]:
        return [sample["scan"] for sample in self.data]

    def image(self, number: int, frame: int) -> Tensor:
        """Of scan `number`, one of the frames that it kept."""
        return self.data[number]["image"][frame].as_subclass(Tensor)


class HeldOutScans(LoadedScans):
    """Without the patients of whom `trained` holds a copy under another name."""

    def __init__(self, data: Sequence[Any], transform: Callable[[Sample], Sample], trained: LoadedScans) -> None:
        super().__init__(data, transform)
        taught = {digest for scan in trained.scans if scan.label for digest in scan.label.frame_digests}
        copies = {scan.subject for scan in self.scans if scan.label and taught.intersection(scan.label.frame_digests)}
        for subject in sorted(copies):
            log.warning("Warning: %s does not validate, as a copy of its scan is trained on.", subject)
        kept = [number for number, scan in enumerate(self.scans) if scan.subject not in copies]
        self.entries = [self.entries[number] for number in kept]
        self.data = [self.data[number] for number in kept]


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
