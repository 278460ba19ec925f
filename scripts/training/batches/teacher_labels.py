"""The default teacher: it labels whole volumes now and then, instead of every batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from ... import parallel
from ...anatomy import anatomy_of
from ...inference.inferer import Box, WindowInferer
from ...inference.masks import keep_largest, most_likely
from ...networks.stochastic import add_noise, entropy, monte_carlo
from ..trainer import SemiSupervisedTrainer
from .volumes import Volume, VolumePool


class TeacherLabels:
    """Every `interval` steps the teacher labels the next unlabelled volume, and the student draws from the latest.

    The teacher knows more than the student this way: it sees the window centred on the structures, from several sides,
    and its mask is cleaned up in 3D. Work and memory per step do not depend on the number of scans. Under `torchrun`
    each process labels other volumes, and draws from its own.

    Args:
        noise: on the teacher's input. Dropout is active in each of its views.
        lifetime: a label is dropped once it is older than this share of the steps done, so that a weak early
            teacher's labels go quickly. No more than `capacity` volumes are kept.
    """

    def __init__(
        self,
        pool: VolumePool,
        teacher: nn.Module,
        inferer: WindowInferer,
        interval: int,
        noise: float,
        lifetime: float,
        capacity: int,
    ) -> None:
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

    def _volume(self, label: Mapping[str, Any]) -> Volume:
        image, box = self.pool.volumes[label["index"]].image, Box(*label["box"])
        mask, uncertainty = (box.paste(label[key], *image.shape[-2:]) for key in ("mask", "entropy"))
        return Volume(image, mask, uncertainty)

    @torch.no_grad()
    def _label(self, index: int, device: torch.device) -> dict[str, Any]:
        image = self.pool.volumes[index].image.to(device).float()
        anatomy = anatomy_of(self.teacher)
        with monte_carlo(self.teacher):
            probabilities, box = self.inferer.predict(
                image, lambda slices: self.teacher(add_noise(slices, self.noise)), anatomy=anatomy
            )
        mask = torch.from_numpy(keep_largest(most_likely(probabilities), anatomy))
        return {"index": index, "box": tuple(box), "mask": mask, "entropy": entropy(probabilities, 0).half().cpu()}

    def renew(self, trainer: SemiSupervisedTrainer) -> None:
        done, wait = divmod(trainer.state.iteration - 1, self.interval)
        if wait or not len(self.pool):
            return
        cycle, place = divmod(done * parallel.size() + parallel.rank(), len(self.pool))
        index = int(np.random.default_rng([trainer.seed, cycle]).permutation(len(self.pool))[place])
        label = self._label(index, trainer.state.device)
        keep = min(1 + int(self.lifetime * done), self.capacity, len(self.pool))
        self.labels = [*self.labels, label][-keep:]
        self.volumes = [*self.volumes, self._volume(label)][-keep:]

    def state_dict(self) -> dict[str, Any]:
        return {"labels": parallel.gather(self.labels)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.labels = list(state["labels"][parallel.rank()])
        self.volumes = [self._volume(label) for label in self.labels]
