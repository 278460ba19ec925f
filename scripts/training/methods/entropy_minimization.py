"""Entropy minimisation (Vu et al., 2019)."""

import math

from torch import Tensor

from ...networks.stochastic import entropy
from .base import Method, Step


class EntropyMinimization(Method):
    """The student's mean entropy, as a share of the largest possible."""

    def loss(self, step: Step) -> Tensor:
        return entropy(step.probabilities).mean() / math.log(step.logits.shape[1])
