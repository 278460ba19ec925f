"""Pictures, figures, tables and pages. These handlers draw what the engines hand them, and measure nothing."""

from .figures import EvaluationFigures
from .pictures import Illustrator
from .report import ReportWriter
from .snapshots import UncertaintySnapshots

__all__ = ["EvaluationFigures", "Illustrator", "ReportWriter", "UncertaintySnapshots"]
