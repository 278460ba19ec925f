"""Semi-supervised methods. Each is the loss Lc on the unlabelled slices of a step."""

from .adversarial import Adversarial
from .base import Method, Step
from .co_training import CoTraining
from .entropy_minimization import EntropyMinimization
from .mean_teacher import MeanTeacher
from .pseudo_labels import PseudoLabels
from .uncertainty_aware import UncertaintyAware

__all__ = [
    "Adversarial",
    "CoTraining",
    "EntropyMinimization",
    "MeanTeacher",
    "Method",
    "PseudoLabels",
    "Step",
    "UncertaintyAware",
]
