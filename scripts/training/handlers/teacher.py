"""The mean teacher and its uncertainty mask, as handlers of the trainer (section 2.1)."""

import copy

import torch
from ignite.engine import Events
from monai.engines import IterationEvents
from torch import Tensor, nn

from ...core.events import StepEvents
from ...networks.stochastic import add_noise, entropy, monte_carlo
from ..schedules import Schedule
from ..trainer import SemiSupervisedTrainer

CPU_PIXELS_AT_ONCE = 2**19  # larger batches are no faster on a CPU, and only take memory
GPU_PIXELS_AT_ONCE = 2**23


def make_teacher(network: nn.Module) -> nn.Module:
    return copy.deepcopy(network).requires_grad_(False).eval()


def _changing(student: nn.Module, teacher: nn.Module) -> tuple[list[Tensor], list[Tensor]]:
    """The student's weights that learn and its statistics, and the teacher's copies of them."""
    weights = zip(student.parameters(), teacher.parameters(), strict=True)
    buffers = zip(student.buffers(), teacher.buffers(), strict=True)
    pairs: list[tuple[Tensor, Tensor]] = [pair for pair in weights if pair[0].requires_grad]
    pairs += [pair for pair in buffers if pair[0].is_floating_point()]
    return [tensor for tensor, _ in pairs], [tensor for _, tensor in pairs]


class EMATeacher:
    """After step t (from 0), teacher = d * teacher + (1 - d) * student, with d = min(1 - 1 / (ht + 1), decay).

    The `horizon` h is the share of the steps so far that the teacher averages, until `decay` caps it. The paper's is 1,
    which keeps the untrained first steps in the teacher for long. Normalisation statistics are averaged as well.
    """

    def __init__(self, teacher: nn.Module, decay: float = 0.99, horizon: float = 1.0) -> None:
        self.teacher = teacher
        self.decay = decay
        self.horizon = horizon

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        trainer.add_event_handler(Events.EPOCH_STARTED, self._copy_at_start)
        trainer.add_event_handler(IterationEvents.MODEL_COMPLETED, self._update)

    def _copy_at_start(self, trainer: SemiSupervisedTrainer) -> None:
        if trainer.state.iteration == 0:  # not sooner: MONAI Label loads the student's weights at STARTED
            self.teacher.load_state_dict(trainer.network.state_dict())

    @torch.no_grad()
    def _update(self, trainer: SemiSupervisedTrainer) -> None:
        decay = min(1 - 1 / (self.horizon * (trainer.state.iteration - 1) + 1), self.decay)
        student, teacher = _changing(trainer.network, self.teacher)
        torch._foreach_lerp_(teacher, student, 1 - decay)


class TeacherPasses:
    """The paper's teacher, for a method that needs a target: one pass gives it, and `passes` more its uncertainty.

    Each pass has dropout and input noise of its own. With no further passes, the entropy is the target's.
    """

    def __init__(self, teacher: nn.Module, passes: int = 8, noise: float = 0.1) -> None:
        self.teacher = teacher
        self.passes = passes
        self.noise = noise

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        if trainer.method.needs_target:
            trainer.add_event_handler(StepEvents.BATCH_DRAWN, self._teach)

    @torch.no_grad()
    def _teach(self, trainer: SemiSupervisedTrainer) -> None:
        batch = trainer.state.batch
        if not batch.unlabeled:
            return
        slices = add_noise(batch.image[batch.labeled :].repeat(1 + self.passes, 1, 1, 1), self.noise)
        at_once = (GPU_PIXELS_AT_ONCE if slices.is_cuda else CPU_PIXELS_AT_ONCE) // slices[0].numel()
        with monte_carlo(self.teacher):
            parts = [trainer.predict(self.teacher, part).softmax(1) for part in slices.split(max(1, at_once))]
        passes = torch.cat(parts).unflatten(0, (1 + self.passes, -1))
        batch.target = passes[0]
        batch.entropy[batch.labeled :] = entropy(passes[1:].mean(0) if self.passes else passes[0])


class UncertaintyMask:
    """I(U < tau) of equation 2: the pixels of the unlabelled slices that the student learns from."""

    def __init__(self, tau: Schedule, enabled: bool = True) -> None:
        self.tau = tau
        self.enabled = enabled

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        trainer.add_event_handler(StepEvents.BATCH_DRAWN, self._mask)

    def _mask(self, trainer: SemiSupervisedTrainer) -> None:
        batch = trainer.state.batch
        if batch.unlabeled:
            tau, uncertainty = self.tau(trainer.progress), batch.entropy[batch.labeled :]
            batch.mask = (uncertainty < tau).float() if self.enabled else batch.mask
            trainer.state.output |= {"tau": tau, "kept_share": batch.mask.mean().item()}
