"""The default method."""

from torch import Tensor

from ..losses import cross_entropy, cross_entropy_dice
from .base import Method, Step


class PseudoLabels(Method):
    """Equation 3 against the teacher's hard labels, under the uncertainty mask.

    Args:
        dice: without it, the loss is cross-entropy alone. Dice favours a structure where its outline is unsure, so
            with no true label to hold it back it thickens the wall in cines. In phase-sensitive images, which have a
            `floor`, the teacher misses parts of the wall, and there it is cross-entropy alone that drifts: thinner.
    """

    needs_labels = True

    def __init__(self, dice: bool = True) -> None:
        super().__init__()
        self.measure = cross_entropy_dice if dice else cross_entropy

    def loss(self, step: Step) -> Tensor:
        return self.measure(step.unlabeled(step.logits), step.unlabeled(step.batch.label), step.batch.mask)
