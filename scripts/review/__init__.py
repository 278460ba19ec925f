"""The page on which results are checked and corrected, and its server."""

from ..core.exports import on_demand

__all__, __getattr__ = on_demand(
    __name__,
    writer="ResultWriter",
)
