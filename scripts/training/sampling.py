"""Drawing labelled and unlabelled slices for a step. All randomness is torch's, which the trainer seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from monai.data import Dataset
from torch import Tensor

from ..inference.inferer import Box
from ..scans.grid import USUAL_SLICE_MM
from ..structures import CLASSES
from .batch import Batch, Origin
from .schedules import Schedule


@dataclass
class Volume:
    """One frame of a scan, in the network's pixels."""

    image: Tensor  # (slices, h, w)
    label: Tensor | None = None  # (slices, h, w)
    entropy: Tensor | None = None  # (slices, h, w)
    left_out: tuple[bool, ...] = (False,) * CLASSES  # the classes that its scan's label lacks
    spacing_mm: float = USUAL_SLICE_MM
    slices: Sequence[int] | None = None  # which of the scan's slices these are, if not all

    def __post_init__(self) -> None:
        heart = None if self.label is None else Box.around(self.label.numpy() > 0)
        box = heart or Box(0, 0, *self.image.shape[-2:])
        self.centre = (box.top + box.height // 2, box.left + box.width // 2)
        self.positions_mm = self.spacing_mm * torch.tensor(self.slices or range(len(self.image)))


class Source(Protocol):
    volumes: list[Volume]

    def __len__(self) -> int: ...

    def renew(self, trainer: Any) -> None:
        """Called before each step."""


class VolumePool:
    """Every frame of every scan in a dataset."""

    def __init__(self, dataset: Dataset) -> None:
        self.volumes: list[Volume] = []
        for case in dataset.data:
            images = case["image"].as_subclass(Tensor)
            if "label" not in case:
                self.volumes += map(Volume, images)
                continue
            slices = case.get("slices", slice(None))
            left_out = tuple(not (case["label"] == value).any() for value in range(CLASSES))
            self.volumes += [
                Volume(x[slices], y[slices], None, left_out, case["grid"].slice_mm, case.get("slices"))
                for x, y in zip(images, case["label"], strict=True)
            ]

    def __len__(self) -> int:
        return len(self.volumes)

    def renew(self, trainer: Any) -> None:
        """A pool does not change."""


def below(limit: int) -> int:
    return int(torch.randint(limit, ()))


class Sampler:
    """Cuts squares from the cached slices, and augments them as one batch on the device.

    Args:
        unlabeled_share: of the batch, over the run. At least one slice of each kind is drawn; with no unlabelled
            scans the whole batch is labelled.
        side: of the squares, which leave room for the turning and zooming of `transform`. None takes whole
            slices, which must be squares of one size.
        near_heart: the share of squares centred within `jitter` pixels of the heart; the rest lie anywhere.
    """

    def __init__(
        self,
        labeled: Source,
        unlabeled: Source,
        batch_size: int,
        unlabeled_share: Schedule,
        side: int | None,
        near_heart: float,
        jitter: int,
        transform: Callable[[Batch], Batch],
    ) -> None:
        self.labeled = labeled
        self.unlabeled = unlabeled
        self.batch_size = batch_size
        self.unlabeled_share = unlabeled_share
        self.side = side
        self.near_heart = near_heart
        self.jitter = jitter
        self.transform = transform

    def _box(self, volume: Volume, at_heart: bool) -> Box:
        rows, columns = volume.image.shape[-2:]
        if self.side is None:
            return Box(0, 0, rows, columns)
        if at_heart:
            row, column = (middle + below(2 * self.jitter + 1) - self.jitter for middle in volume.centre)
        else:
            row, column = below(rows), below(columns)
        return Box(row - self.side // 2, column - self.side // 2, self.side, self.side)

    @staticmethod
    def _cut(volume: Volume, index: int, box: Box) -> tuple[Tensor, ...]:
        return tuple(
            torch.zeros(box.height, box.width) if stack is None else box.cut(stack[index]).float()
            for stack in (volume.image, volume.label, volume.entropy)
        )

    def draw(self, progress: float, device: torch.device, labeled_only: bool = False) -> Batch:
        unlabeled = 0
        if len(self.unlabeled) and not labeled_only:
            unlabeled = min(max(1, round(self.unlabeled_share(progress) * self.batch_size)), self.batch_size - 1)
        labeled = self.batch_size - unlabeled
        squares, left_out, origins = [], [], []
        for source in [self.labeled] * labeled + [self.unlabeled] * unlabeled:
            volume = source.volumes[number := below(len(source.volumes))]
            index, at_heart = below(len(volume.image)), self.side is None or bool(torch.rand(()) < self.near_heart)
            squares.append(self._cut(volume, index, self._box(volume, at_heart)))
            origins.append(Origin(number, index, at_heart))
            left_out.append(volume.left_out)
        image, label, entropy = (torch.stack(stack).to(device) for stack in zip(*squares, strict=True))
        batch = Batch(image[:, None], label.long(), entropy, labeled, torch.tensor(left_out[:labeled]))
        batch.origins = tuple(origins[:labeled])
        return self.transform(batch)
