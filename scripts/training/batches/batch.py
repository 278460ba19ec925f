"""What one step trains on."""

from dataclasses import dataclass

from torch import Tensor

from ...core.anatomy import HEART, Structures


@dataclass
class Batch:
    """The first `labeled` slices have a label of their own. The others have the teacher's, or zeros."""

    image: Tensor  # (N, 1, H, W)
    label: Tensor  # (N, H, W) classes, or `IGNORED`
    entropy: Tensor  # (N, H, W) the teacher's uncertainty U, in nats
    labeled: int
    left_out: Tensor | None = None  # (labelled, classes) True for a structure that its scan's label leaves out
    target: Tensor | None = None  # (unlabelled, classes, H, W) the teacher's probabilities, from `TeacherPasses`
    mask: Tensor | None = None  # (unlabelled, H, W) 1 where the student learns: everywhere, until `UncertaintyMask`
    structures: Structures = HEART  # names the classes

    @property
    def unlabeled(self) -> int:
        return len(self.image) - self.labeled
