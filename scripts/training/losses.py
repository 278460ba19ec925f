"""The losses of the paper's section 2.1."""

from collections.abc import Sequence

import torch
from monai.losses import MaskedDiceLoss
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.anatomy import HEART, IGNORED, PART_OF, Structures

EPSILON = 1e-6
IMPOSSIBLE = -1e4  # a logit; minus infinity would give NaN gradients

_dice = MaskedDiceLoss(squared_pred=True, batch=True)


def _counted(label: Tensor, mask: Tensor | None) -> Tensor:
    return (label != IGNORED).float() * (1 if mask is None else mask)


def cross_entropy(logits: Tensor, label: Tensor, mask: Tensor | None = None) -> Tensor:
    """Over the pixels of `mask` that are not `IGNORED`."""
    counted, losses = _counted(label, mask), F.cross_entropy(logits, label, reduction="none", ignore_index=IGNORED)
    return (losses * counted).sum() / (counted.sum() + EPSILON)


def cross_entropy_dice(logits: Tensor, label: Tensor, mask: Tensor | None = None, spared: int | None = None) -> Tensor:
    """Equation 3, over the same pixels.

    Dice is taken over the whole batch, and averaged over the classes. The class that is `spared` adds 0 to it.
    """
    classes = torch.arange(logits.shape[1], device=label.device)[:, None, None]
    probabilities, drawn = logits.softmax(1), (label[:, None] == classes).float()
    if spared is not None:
        probabilities, drawn = probabilities * (classes != spared), drawn * (classes != spared)
    dice = _dice(probabilities, drawn, _counted(label, mask)[:, None])
    return (cross_entropy(logits, label, mask) + dice) / 2


def masked_consistency(student: Tensor, teacher: Tensor, mask: Tensor, squared: bool = False) -> Tensor:
    """Equation 2, on probabilities (N, classes, H, W) and a mask (N, H, W)."""
    difference = (teacher - student).square() if squared else (teacher - student).abs()
    return (difference * mask[:, None]).sum() / (2 * mask.sum() + EPSILON)


class SupervisedLoss(nn.Module):
    """Equation 3. A `known` structure that a scan's label leaves out counts as a part of what surrounds it."""

    def __init__(self, known: Sequence[str] = HEART) -> None:
        super().__init__()
        self.known = Structures(known)
        self.set_structures(HEART)

    def set_structures(self, structures: Structures) -> None:
        around = {name: structures.value(PART_OF.get(name, "")) for name in structures.among(self.known)}
        # By the class that takes them in, the background last: it takes in a wall that has taken in a scar.
        self.within = {
            outer: torch.tensor([False, *(around.get(name) == outer for name in structures)])
            for outer in sorted(set(around.values()), reverse=True)
        }

    def forward(self, logits: Tensor, label: Tensor, left_out: Tensor | None = None) -> Tensor:
        for outer, within in self.within.items():
            if left_out is not None and (merged := left_out & within).any():
                merged = merged.to(logits.device)[..., None, None]
                others = logits.masked_fill(~merged, IMPOSSIBLE).logsumexp(1)
                joint = logits[:, outer].logaddexp(others)
                logits = logits.masked_fill(merged, IMPOSSIBLE).select_scatter(joint, 1, outer)
        return cross_entropy_dice(logits, label)
