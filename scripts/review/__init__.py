"""Pictures, figures, tables and pages. These handlers draw what the engines hand them, and measure nothing."""

from ..core.exports import on_demand

__all__, __getattr__ = on_demand(
    __name__,
    writer="ReportWriter",
)
