"""Deep adversarial training (Zhang et al., 2017)."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core import parallel
from ...core.anatomy import HEART, Structures
from .base import Method, Step


def _discriminator(classes: int) -> nn.Module:
    """Image and probabilities to one logit a slice, which is high for a labelled one."""
    widths = (1 + classes, 32, 64, 128, 256)
    stages = [nn.Sequential(nn.Conv2d(a, b, 4, stride=2, padding=1), nn.LeakyReLU(0.2)) for a, b in pairwise(widths)]
    return nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Conv2d(widths[-1], 1, 1), nn.Flatten(0))


class Adversarial(Method):
    """A discriminator learns to tell labelled slices from unlabelled; the student learns to pass as labelled."""

    def __init__(self, learning_rate: float = 1e-4) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.classes = 0
        self.set_structures(HEART)

    def set_structures(self, structures: Structures) -> None:
        if structures.classes != self.classes:
            self.classes = structures.classes
            self.discriminator = _discriminator(self.classes)
            self.optimizer = torch.optim.Adam(self.discriminator.parameters(), self.learning_rate)

    def loss(self, step: Step) -> Tensor:
        pairs = torch.cat([step.batch.image, step.logits.softmax(1)], dim=1)
        is_labeled = (torch.arange(len(pairs), device=pairs.device) < step.batch.labeled).float()
        self.discriminator.requires_grad_(True)
        self.optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(self.discriminator(pairs.detach()), is_labeled).backward()
        parallel.average(p.grad for p in self.discriminator.parameters() if p.grad is not None)
        self.optimizer.step()
        verdict = self.discriminator.requires_grad_(False)(step.unlabeled(pairs))
        return F.binary_cross_entropy_with_logits(verdict, torch.ones_like(verdict))

    def get_extra_state(self) -> dict[str, Any]:
        return self.optimizer.state_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state)
