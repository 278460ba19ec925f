"""Mean teacher (Tarvainen and Valpola, 2017)."""

from torch import Tensor
from torch.nn import functional as F

from .base import Method, Step


class MeanTeacher(Method):
    """The mean squared difference of the student's and the teacher's probabilities."""

    needs_target = True

    def loss(self, step: Step) -> Tensor:
        assert step.batch.target is not None
        return F.mse_loss(step.probabilities, step.batch.target)
