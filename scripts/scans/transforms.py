"""Reading and preparing a scan, as MONAI's dictionary transforms."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from monai.transforms import Transform

from .entries import EntryReader
from .preparing import resample, resize_slices, scale_intensity
from .scan import Sample


class LoadScand(EntryReader, Transform):
    """Reads an entry as `scan`, with its voxels as `image` and any label as `label`."""

    def __call__(self, data: Sample) -> Sample:
        scan = data["scan"] if "scan" in data else self.read(data)
        sample = data | {"name": scan.name, "subject": scan.subject}
        sample |= {"scan": scan, "image": torch.from_numpy(scan.voxels)}
        if scan.label:
            sample["label"] = torch.from_numpy(scan.label.values)
        return sample


@dataclass
class ScaleIntensityd(Transform):
    """`scale_intensity` of `image`."""

    percentiles: Sequence[float]
    floor: float | None = None

    def __call__(self, data: Sample) -> Sample:
        return data | {"image": scale_intensity(data["image"], self.percentiles, self.floor)}


@dataclass
class ResampleSlicesd(Transform):
    """`resample` of `image`. With `label`, that follows, one-hot; the scan's own stays on its grid, for scoring."""

    pixel_mm: float | None
    resize: int | None = None
    label: bool = False

    def __call__(self, data: Sample) -> Sample:
        sample = data | {"image": resample(data["image"], data["scan"], self.pixel_mm, self.resize)}
        if self.label and data["scan"].label:
            values, size = data["label"].unique(), sample["image"].shape[2:]
            shares = torch.stack([resize_slices((data["label"] == value).float(), size) for value in values])
            sample["label"] = values[shares.max(0).indices]
        return sample
