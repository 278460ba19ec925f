"""Semi-supervised methods. Each is the loss Lc on the unlabelled slices of a step."""

from .base import Method, Step
from .pseudo_labels import PseudoLabels
from .uncertainty_aware import UncertaintyAware

__all__ = ["Method", "PseudoLabels", "Step", "UncertaintyAware"]
