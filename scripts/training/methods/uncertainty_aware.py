"""The paper's method."""

from torch import Tensor

from ..losses import masked_consistency
from .base import Method, Step


class UncertaintyAware(Method):
    """Equation 2. The paper takes the absolute difference, and SSL4MIS squares it."""

    needs_target = True

    def __init__(self, squared: bool = False) -> None:
        super().__init__()
        self.squared = squared

    def loss(self, step: Step) -> Tensor:
        assert step.batch.target is not None and step.batch.mask is not None
        return masked_consistency(step.probabilities, step.batch.target, step.batch.mask, self.squared)
