"""What a method is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from ..batches.batch import Batch


@dataclass(frozen=True)
class Step:
    batch: Batch
    logits: Tensor  # the student's (N, classes, H, W), for the whole batch
    student: Callable[[Tensor], Tensor]  # for a method that needs a further pass

    def unlabeled(self, tensor: Tensor) -> Tensor:
        """The unlabelled part of a tensor that covers the whole batch."""
        return tensor[self.batch.labeled :]

    @property
    def probabilities(self) -> Tensor:
        """The student's, on the unlabelled slices."""
        return self.unlabeled(self.logits).softmax(1)


class Method(nn.Module):
    """A module, so that whatever a method learns moves to the device and is saved in checkpoints."""

    needs_target = False  # whether the teacher predicts every batch, into `batch.target`
    needs_labels = False  # whether it labels whole volumes, into `batch.label`, even where there are no windows

    def loss(self, step: Step) -> Tensor:
        raise NotImplementedError
