"""The default teacher: it labels whole volumes now and then, instead of every batch."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ... import parallel
from ...anatomy import anatomy_of
from ...faults import InputError
from ...inference.boxes import Box
from ...inference.masks import most_likely
from ...inference.parts import keep_largest
from ...inference.windows import Windows
from ...networks.stochastic import add_noise, entropy, monte_carlo
from ..trainer import SemiSupervisedTrainer
from .turns import TurnPool
from .uncertainty_forms import FORMS
from .volumes import Volume

SHORTEST_INTERVAL = 2


class TeacherLabels:
    """Every `interval` steps the teacher labels the next unlabelled volume, and the student draws from the latest.

    The teacher knows more than the student this way: it sees the window centred on the structures, from several sides,
    and its mask is cleaned up in 3D. Memory does not depend on the number of scans. Under `torchrun`
    each process labels other volumes, and draws from its own.

    Args:
        noise: on the teacher's input. Dropout is active in each of its views.
        lifetime: a label is dropped once it is older than this share of the steps done, so that a weak early
            teacher's labels go quickly. No more than `capacity` volumes are kept.
        interval: it shrinks, down to `SHORTEST_INTERVAL`, if the run would otherwise not reach every patient.
        anchor: a network that does not learn. Its probabilities are averaged with the teacher's, so where it is sure it
            holds the student back from drifting.
        form: one of `FORMS`. With no `uncertainty_mask` it has no effect.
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
        anchor: nn.Module | None = None,
        form: str = "entropy",
        uncertainty_mask: bool = True,
    ) -> None:
        if form not in FORMS:
            raise InputError(f"uncertainty_form is {form!r}; use {', '.join(FORMS)}")
        self.form = form if uncertainty_mask else "entropy"
        self.pool = pool
        self.teacher = teacher
        self.inferer = inferer
        self.interval = interval
        self.noise = noise
        self.lifetime = lifetime
        self.capacity = capacity
        self.anchor = anchor
        self.labels: list[dict[str, Any]] = []  # within the structures' box only, which keeps checkpoints small
        self.volumes: list[Volume] = []

    def __len__(self) -> int:
        return len(self.pool)

    def _volume(self, label: Mapping[str, Any], image: Tensor) -> Volume:
        mask, uncertainty = (Box(*label["box"]).paste(label[key], *image.shape[-2:]) for key in ("mask", "entropy"))
        return FORMS[self.form](image, mask, uncertainty)

    def _logits(self, slices: Tensor) -> Tensor:
        logits = self.teacher(add_noise(slices, self.noise))
        return logits if self.anchor is None else logits.log_softmax(1).logaddexp(self.anchor(slices).log_softmax(1))

    @torch.no_grad()
    def _label(self, image: Tensor) -> dict[str, Any]:
        anatomy = anatomy_of(self.teacher)
        with monte_carlo(self.teacher):
            probabilities, box = self.inferer.predict(image, self._logits, anatomy=anatomy)
        mask = torch.from_numpy(keep_largest(most_likely(probabilities), anatomy))
        return {"box": tuple(box), "mask": mask, "entropy": entropy(probabilities, 0).half().cpu()}

    def _interval(self, steps: int) -> int:
        if not self.pool.patients:
            return self.interval
        return min(self.interval, max(SHORTEST_INTERVAL, steps * parallel.size() // len(self.pool.patients)))

    def used(self, trainer: SemiSupervisedTrainer) -> dict[str, int]:
        turns = math.ceil(trainer.steps / self._interval(trainer.steps)) * parallel.size()
        return self.pool.used_in(turns, trainer.seed)

    def renew(self, trainer: SemiSupervisedTrainer) -> None:
        done, wait = divmod(trainer.state.iteration - 1, self._interval(trainer.steps))
        if wait or not len(self.pool):
            return
        index = self.pool.index_at(done * parallel.size() + parallel.rank(), trainer.seed)
        image = self.pool.image(index)
        label = {"index": index} | self._label(image.to(trainer.state.device).float())
        keep = min(1 + int(self.lifetime * done), self.capacity, len(self.pool))
        self.labels = [*self.labels, label][-keep:]
        self.volumes = [*self.volumes, self._volume(label, image)][-keep:]

    def state_dict(self) -> dict[str, Any]:
        return {"labels": parallel.gather(self.labels)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.labels = list(state["labels"][parallel.rank()])
        self.volumes = [self._volume(label, self.pool.image(label["index"])) for label in self.labels]
