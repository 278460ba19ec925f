"""From a `Scan` to a `Prediction`. Validation and evaluation take the same path."""

from ..core.exports import on_demand

__all__, __getattr__ = on_demand(
    __name__,
    engine="CaseEngine",
    inferer="Maskd Validator WindowInferer",
    predictor="Predictor",
    stored="load_network read_description",
)
