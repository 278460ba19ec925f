"""Drawing labelled and unlabelled slices for a step. All randomness is torch's, which the trainer seeds."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...core.anatomy import HEART, Structures
from ...inference.boxes import Box
from ..schedules import Schedule
from .batch import Batch
from .volumes import Source, Volume, VolumePool

ROOM = 1.75  # windows across a square, so that `transform` can turn and zoom it
RARE = 1 / 3  # a structure in fewer of the labelled slices is drawn until it is in about this share
MOST_FOR_RARE = 2 / 3  # of the labelled squares
TELLING_SHARE = 1 / 3  # of the squares from a volume that has such slices


def random_index(limit: int) -> int:
    return int(torch.randint(limit, ()))


class Sampler:
    """Cuts squares from the cached slices, and augments them as one batch on the device.

    Args:
        unlabeled_share: of the batch, over the run. While that rounds to no slice, one is added to the batch: it
            would teach less than the labelled slice whose place it took. With scans of one kind only, all are of that.
        window: the side of the network's input. Squares are `ROOM` times as wide. None takes whole slices, which must
            be squares of one size.
        near_heart: the share of squares centred within `jitter` pixels of the structures; the rest lie anywhere.
        near_ends: the share of labelled squares that are taken from where a structure begins or ends.
        blend_chance: that a labelled slice is mixed with up to as much of the next, as if it lay between the two.
        teacher_labels: the `unlabeled` volumes with a teacher's labels, which are then drawn in their place.
    """

    def __init__(
        self,
        labeled: VolumePool,
        unlabeled: Source,
        batch_size: int,
        unlabeled_share: Schedule,
        window: int | None,
        near_heart: float,
        jitter: int,
        transform: Callable[[Batch], Batch],
        near_ends: float = 0.0,
        blend_chance: float = 0.0,
        teacher_labels: Source | None = None,
    ) -> None:
        self.near_ends = near_ends
        self.blend_chance = blend_chance
        self.labeled = labeled
        self.unlabeled = teacher_labels or unlabeled
        self.batch_size = batch_size
        self.unlabeled_share = unlabeled_share
        self.side = round(ROOM * window) if window else None
        self.near_heart = near_heart
        self.jitter = jitter
        self.transform = transform
        self.structures = HEART
        self.rare: dict[str, list[tuple[int, int]]] = {}  # the volume and the slice of each place that shows one
        self.rare_share = 0.0

    def set_structures(self, structures: Structures) -> None:
        self.structures = structures
        self.labeled.set_structures(structures)
        places: dict[str, list[tuple[int, int]]] = {name: [] for name in structures}
        for number, volume in enumerate(self.labeled.volumes):
            assert volume.label is not None
            for value, name in enumerate(structures, 1):
                held = (volume.label == value).flatten(1).any(1)
                places[name] += [(number, index) for index in held.nonzero().flatten().tolist()]
        slices = sum(len(volume.image) for volume in self.labeled.volumes)
        self.rare = {name: shown for name, shown in places.items() if 0 < len(shown) < RARE * slices}
        self.rare_share = min(sum(RARE - len(shown) / slices for shown in self.rare.values()), MOST_FOR_RARE)

    def _place(self, source: Source) -> tuple[int, int]:
        """A volume's number, and one of its slices."""
        if source is self.labeled and self.rare and torch.rand(()) < self.rare_share:
            places = list(self.rare.values())[random_index(len(self.rare))]
            return places[random_index(len(places))]
        number = random_index(len(source.volumes))
        volume = source.volumes[number]
        if volume.telling and torch.rand(()) < TELLING_SHARE:
            return number, volume.telling[random_index(len(volume.telling))]
        if source is self.labeled and self.near_ends and torch.rand(()) < self.near_ends:
            return number, volume.ends[random_index(len(volume.ends))]
        return number, random_index(len(volume.image))

    def _box(self, volume: Volume, centred: bool) -> Box:
        rows, columns = volume.image.shape[-2:]
        if self.side is None:
            return Box(0, 0, rows, columns)
        if centred:
            row, column = (middle + random_index(2 * self.jitter + 1) - self.jitter for middle in volume.centre)
        else:
            row, column = random_index(rows), random_index(columns)
        return Box(row - self.side // 2, column - self.side // 2, self.side, self.side)

    @staticmethod
    def _cut(volume: Volume, index: int, box: Box) -> tuple[Tensor, ...]:
        return tuple(
            torch.zeros(box.height, box.width) if stack is None else box.cut(stack[index]).float()
            for stack in (volume.image, volume.label, volume.entropy)
        )

    def _counts(self, progress: float, labeled_only: bool) -> tuple[int, int]:
        """Of labelled and of unlabelled slices."""
        if not len(self.labeled):
            return 0, self.batch_size
        if labeled_only or not len(self.unlabeled):
            return self.batch_size, 0
        share = min(round(self.unlabeled_share(progress) * self.batch_size), self.batch_size - 1)
        return self.batch_size - share, max(share, 1)

    def draw(self, progress: float, device: torch.device, labeled_only: bool = False) -> Batch:
        labeled, unlabeled = self._counts(progress, labeled_only)
        squares, left_out = [], []
        for source in [self.labeled] * labeled + [self.unlabeled] * unlabeled:
            number, index = self._place(source)
            volume, centred = source.volumes[number], self.side is None or bool(torch.rand(()) < self.near_heart)
            box = self._box(volume, centred)
            image, *rest = self._cut(volume, index, box)
            if source is self.labeled and self.blend_chance and torch.rand(()) < self.blend_chance:
                other = index + 2 * random_index(2) - 1
                if volume.slices is None and 0 <= other < len(volume.image):
                    image = image.lerp(box.cut(volume.image[other]).float(), torch.rand(()) / 2)
            squares.append((image, *rest))
            left_out.append(volume.left_out)
        image, label, entropy = (torch.stack(stack).to(device) for stack in zip(*squares, strict=True))
        batch = Batch(image[:, None], label.long(), entropy, labeled, torch.tensor(left_out[:labeled]))
        batch.structures = self.structures
        batch = self.transform(batch)
        batch.mask = torch.ones_like(batch.entropy[labeled:]) if unlabeled else None
        return batch
