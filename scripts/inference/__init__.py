"""From a prepared scan to a mask and its uncertainty. Training's validation and evaluation take the same path."""

from .engine import Predictor
from .inferer import HeartInferer
from .masks import Maskd
from .saving import ResultSaver
from .scoring import Scorer

__all__ = ["HeartInferer", "Maskd", "Predictor", "ResultSaver", "Scorer"]
