"""The default method."""

from torch import Tensor

from ..losses import cross_entropy_dice
from .base import Method, Step


class PseudoLabels(Method):
    """Equation 3 against the teacher's hard labels, under the uncertainty mask."""

    needs_labels = True

    def loss(self, step: Step) -> Tensor:
        return cross_entropy_dice(step.unlabeled(step.logits), step.unlabeled(step.batch.label), step.batch.mask)
