"""Deep co-training (Qiao et al., 2018), with one network and two views."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .base import Method, Step


class CoTraining(Method):
    """The squared difference of two views a random quarter-turn apart, each against the other held fixed."""

    def loss(self, step: Step) -> Tensor:
        turns = int(torch.randint(1, 4, ()))
        first = step.probabilities.rot90(turns, (-2, -1))
        second = step.student(step.unlabeled(step.batch.image).rot90(turns, (-2, -1))).softmax(1)
        return (F.mse_loss(first, second.detach()) + F.mse_loss(second, first.detach())) / 2
