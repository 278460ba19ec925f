"""The default teacher: it labels whole volumes now and then, instead of every batch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...core import parallel
from ...core.anatomy import anatomy_of
from ...inference.boxes import Box
from ...inference.windows import Windows
from ...networks.stochastic import add_noise, monte_carlo
from ...scans.scan import Scan
from ..trainer import SemiSupervisedTrainer
from .beat_labels import beat_labels
from .convexity import convex_in_labels
from .descent import labels_show_descent
from .turns import TurnPool
from .volumes import Volume

SHORTEST_INTERVAL = 2


class TeacherLabels:
    """The teacher labels the unlabelled patients in turn, and the student draws from the latest.

    The teacher knows more than the student this way: it sees the window centred on the structures, from several sides,
    and its mask is cleaned up in 3D. Memory does not depend on the number of scans. Under `torchrun`
    each process labels other volumes, and draws from its own.

    Args:
        noise: on the teacher's input. Dropout is active in each of its views.
        lifetime: a label is dropped once it is older than this share of the steps done, so that a weak early
            teacher's labels go quickly. No more than `capacity` volumes are kept.
        interval: steps for each volume. It shrinks, down to `SHORTEST_INTERVAL`, if the run would otherwise not reach
            every patient.
        labeled: they decide whether the RV's base descends in the teacher's labels, and which ventricles are convex.
        clean: without it, the labels are the likeliest classes. The teacher's doubt is the same either way.
    """

    def __init__(
        self,
        pool: TurnPool,
        teacher: nn.Module,
        inferer: Windows,
        interval: int,
        noise: float,
        lifetime: float,
        capacity: int,
        labeled: Sequence[Scan] = (),
        clean: bool = True,
    ) -> None:
        self.clean = clean
        self.descends = labels_show_descent(labeled)
        self.convex = convex_in_labels(labeled) if clean else []
        self.pool = pool
        self.teacher = teacher
        self.inferer = inferer
        self.interval = interval
        self.noise = noise
        self.lifetime = lifetime
        self.capacity = capacity
        self.labels: list[dict[str, Any]] = []  # within the structures' box only, which keeps checkpoints small
        self.volumes: list[Volume] = []

    def __len__(self) -> int:
        return len(self.pool)

    def _volume(self, label: Mapping[str, Any], image: Tensor) -> Volume:
        mask, uncertainty = (Box(*label["box"]).paste(label[key], *image.shape[-2:]) for key in ("mask", "entropy"))
        return Volume(image, mask, uncertainty, telling=label.get("telling", ()))

    def _logits(self, slices: Tensor) -> Tensor:
        return self.teacher(add_noise(slices, self.noise))

    @torch.no_grad()
    def _label(self, beat: list[int], image: Tensor) -> Iterator[dict[str, Any]]:
        """`image` (frames, slices, rows, columns) holds the volumes that `beat` lists."""
        anatomy = anatomy_of(self.teacher)
        with monte_carlo(self.teacher):
            probabilities, box, _ = self.inferer.predict_alike(image, self._logits, anatomy)
        slice_mm = self.pool.slice_mm(beat[0]) if self.descends else None
        labels = beat_labels(probabilities, self.pool.blank(beat), slice_mm, anatomy, self.clean, self.convex)
        for index, mask, entropy in zip(beat, labels.mask, labels.entropy, strict=True):
            maps = {"mask": torch.tensor(mask), "entropy": torch.tensor(entropy)}
            yield {"index": index, "box": tuple(box), "telling": labels.telling, **maps}

    def _interval(self, steps: int) -> int:
        """Steps between two turns."""
        if not self.pool.patients:
            return self.interval
        to_reach_all = steps * parallel.size() // len(self.pool.patients)
        frames = self.pool.frames_a_turn
        return min(self.interval * frames, max(SHORTEST_INTERVAL * frames, to_reach_all))

    def used(self, trainer: SemiSupervisedTrainer) -> dict[str, int]:
        turns = math.ceil(trainer.steps / self._interval(trainer.steps)) * parallel.size()
        beats = [self.pool.beat_at(turn, trainer.seed) for turn in range(turns)] if self.pool.patients else []
        return {"patients": min(turns, len(self.pool.patients)), "volumes": len(set().union(*beats))}

    def renew(self, trainer: SemiSupervisedTrainer) -> None:
        done, wait = divmod(trainer.state.iteration - 1, self._interval(trainer.steps))
        if wait or not len(self.pool):
            return
        beat = self.pool.beat_at(done * parallel.size() + parallel.rank(), trainer.seed)
        images = list(map(self.pool.image, beat))
        labels = list(self._label(beat, torch.stack(images).to(trainer.state.device).float()))
        turns_kept = 1 + int(self.lifetime * done)
        keep = min(turns_kept * self.pool.frames_a_turn, self.capacity, len(self.pool))
        self.labels = [*self.labels, *labels][-keep:]
        self.volumes = [*self.volumes, *map(self._volume, labels, images)][-keep:]

    def state_dict(self) -> dict[str, Any]:
        return {"labels": parallel.gather(self.labels)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.labels = list(state["labels"][parallel.rank()])
        self.volumes = [self._volume(label, self.pool.image(label["index"])) for label in self.labels]
