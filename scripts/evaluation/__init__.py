"""How good masks and measurements are: scores, a site's calibration, and agreement with other readings."""

from ..core.exports import on_demand

__all__, __getattr__ = on_demand(
    __name__,
    repeatability="Repeatability",
    score_figures="EvaluationFigures",
    scoring="Scorer ValidationDice",
)
