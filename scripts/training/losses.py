"""The losses of the paper's section 2.1."""

from collections.abc import Sequence

import torch
from monai.losses import DiceLoss
from torch import Tensor, nn
from torch.nn import functional as F

from ..structures import CLASSES, STRUCTURES

EPSILON = 1e-6
IMPOSSIBLE = -1e4  # a logit; minus infinity would give NaN gradients

_dice = DiceLoss(squared_pred=True, batch=True)


def one_hot(label: Tensor, classes: int = CLASSES) -> Tensor:
    """(N, H, W) classes to (N, classes, H, W) floats."""
    return (label[:, None] == torch.arange(classes, device=label.device)[:, None, None]).float()


def cross_entropy_dice(logits: Tensor, label: Tensor, mask: Tensor | None = None) -> Tensor:
    """Equation 3, over the pixels of `mask`. Dice is taken over the whole batch, and averaged over the classes."""
    mask = torch.ones_like(label, dtype=logits.dtype) if mask is None else mask
    log_probabilities = logits.log_softmax(1)
    cross_entropy = (F.nll_loss(log_probabilities, label, reduction="none") * mask).sum() / (mask.sum() + EPSILON)
    dice = _dice(log_probabilities.exp() * mask[:, None], one_hot(label, logits.shape[1]) * mask[:, None])
    return (cross_entropy + dice) / 2


def masked_consistency(student: Tensor, teacher: Tensor, mask: Tensor, squared: bool = False) -> Tensor:
    """Equation 2, on probabilities (N, classes, H, W) and a mask (N, H, W)."""
    difference = (teacher - student).square() if squared else (teacher - student).abs()
    return (difference * mask[:, None]).sum() / (2 * mask.sum() + EPSILON)


class SupervisedLoss(nn.Module):
    """Equation 3. A `known` structure that a scan's label leaves out may lie anywhere in that label's background."""

    def __init__(self, known: Sequence[str] = STRUCTURES) -> None:
        super().__init__()
        self.known = torch.tensor([False, *(name in known for name in STRUCTURES)])

    def forward(self, logits: Tensor, label: Tensor, left_out: Tensor | None = None) -> Tensor:
        if left_out is not None and (merged := left_out & self.known).any():
            merged = merged.to(logits.device)[..., None, None]
            others = logits.masked_fill(~merged, IMPOSSIBLE).logsumexp(1, keepdim=True)
            logits = torch.cat([logits[:, :1].logaddexp(others), logits.masked_fill(merged, IMPOSSIBLE)[:, 1:]], dim=1)
        return cross_entropy_dice(logits, label)
