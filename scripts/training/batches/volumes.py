"""The volumes that slices are drawn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import torch
from monai.data import Dataset
from torch import Tensor

from ...core.anatomy import HEART, IGNORED, Structures
from ...inference.boxes import Box
from ...scans.scan import Sample


@dataclass
class Volume:
    """One frame of a scan, in the network's pixels."""

    image: Tensor  # (slices, h, w)
    label: Tensor | None = None  # (slices, h, w)
    entropy: Tensor | None = None  # (slices, h, w)
    left_out: tuple[bool, ...] = ()  # for each class, whether its scan's label leaves it out
    slices: Sequence[int] | None = None  # which of the scan's slices these are, if not all
    telling: Sequence[int] = ()  # slices that are to be drawn more often

    def __post_init__(self) -> None:
        drawn = None if self.label is None else Box.around(((self.label > 0) & (self.label != IGNORED)).numpy())
        box = drawn or Box(0, 0, *self.image.shape[-2:])
        self.centre = (box.top + box.height // 2, box.left + box.width // 2)

    @cached_property
    def ends(self) -> list[int]:
        """The slices that hold other structures than a slice next to them, where none lies outside the stack."""
        assert self.label is not None
        shown = [set(piece.unique().tolist()) - {0, IGNORED} for piece in self.label]
        around = [set(), *shown, set()]
        return [n for n, held in enumerate(shown) if held != around[n] or held != around[n + 2]] or [0]


class Source(Protocol):
    volumes: list[Volume]

    def __len__(self) -> int: ...

    def renew(self, trainer: Any) -> None:
        """Called before each step."""


def _labelled_volumes(sample: Sample, structures: Structures) -> Iterator[Volume]:
    """Of each frame, the slices that have a label, with the values of `structures`."""
    scan = sample["scan"]
    labels = torch.from_numpy(scan.label.structures.values_in(structures)[sample["label"].numpy()])
    for frame, (image, label) in enumerate(zip(sample["image"].as_subclass(Tensor), labels, strict=True)):
        if not (labelled := scan.label.labelled_in(frame)):
            continue
        left_out = (False, *(not labelled.value(name) for name in structures))
        slices = (label != IGNORED).flatten(1).any(1).nonzero().flatten().tolist()
        if len(slices) == len(label):
            yield Volume(image, label, None, left_out)
        elif slices:
            yield Volume(image[slices], label[slices], None, left_out, slices)


class VolumePool:
    """Every labelled frame in a dataset, in memory."""

    def __init__(self, dataset: Dataset) -> None:
        self.labelled = [sample for sample in dataset.data if sample["scan"].label]
        self.set_structures(self.labelled[0]["scan"].label.structures if self.labelled else HEART)

    def set_structures(self, structures: Structures) -> None:
        """Give the labels a network's values."""
        self.volumes = [volume for sample in self.labelled for volume in _labelled_volumes(sample, structures)]

    def __len__(self) -> int:
        return len(self.volumes)

    def renew(self, trainer: Any) -> None:
        """A pool does not change."""
