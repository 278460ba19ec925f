"""The default method."""

from torch import Tensor

from ...core.anatomy import CONTRACTS, ENCLOSED
from ..losses import cross_entropy, cross_entropy_dice
from .base import Method, Step


class PseudoLabels(Method):
    """Equation 3 against the teacher's hard labels, under the uncertainty mask.

    Dice favours a structure where its outline is unsure. The teacher inherits that, so it adds up over a run.

    Args:
        dice: without it, the loss is cross-entropy alone, for a run with no true label to hold the outlines.
        wall_dice: whether Dice counts the LV's wall. In cines the wall then thickens, and wears the cavities away. In
            phase-sensitive images, which have a `floor`, the teacher misses parts of the wall, which thins without it.
    """

    needs_labels = True

    def __init__(self, dice: bool = True, wall_dice: bool = False) -> None:
        super().__init__()
        self.dice = dice
        self.wall_dice = wall_dice

    def loss(self, step: Step) -> Tensor:
        logits, label = step.unlabeled(step.logits), step.unlabeled(step.batch.label)
        if not self.dice:
            return cross_entropy(logits, label, step.batch.mask)
        cavity, wall = map(step.batch.structures.value, (CONTRACTS, ENCLOSED[CONTRACTS]))
        spared = wall if cavity and wall and not self.wall_dice else None
        return cross_entropy_dice(logits, label, step.batch.mask, spared)
