"""From a `Scan` to a `Prediction`. Validation and evaluation take the same path."""

from ..bundle.legacy.names import old_names
from .engine import CaseEngine, Predictor
from .inferer import WindowInferer
from .masks import Maskd
from .stored import load_network, read_description

__all__ = ["CaseEngine", "Maskd", "Predictor", "WindowInferer", "load_network", "read_description"]
__getattr__ = old_names(__name__)
