"""From a prepared scan to its mask, uncertainty and measurements. Validation and evaluation take the same path."""

from .corrections import LoadMaskd, find_masks
from .engine import CaseEngine, Predictor
from .inferer import HeartInferer
from .masks import Maskd
from .records import Measurer
from .results import ResultFolder, ResultSaver
from .scoring import Scorer, ValidationDice

__all__ = [
    "CaseEngine",
    "HeartInferer",
    "LoadMaskd",
    "Maskd",
    "Measurer",
    "Predictor",
    "ResultFolder",
    "ResultSaver",
    "Scorer",
    "ValidationDice",
    "find_masks",
]
