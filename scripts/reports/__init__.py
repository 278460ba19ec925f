"""Pictures, figures, tables and pages. These handlers draw what the engines hand them, and measure nothing."""

from ..bundle.legacy.names import old_names
from .figures import EvaluationFigures
from .report import ReportWriter
from .snapshots import UncertaintySnapshots

__all__ = ["EvaluationFigures", "ReportWriter", "UncertaintySnapshots"]
__getattr__ = old_names(__name__)
