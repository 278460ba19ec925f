"""uavit: an uncertainty-aware Segmenter for short-axis cardiac MRI."""

from typing import Any

__version__ = "0.2.0"
__all__ = ["InputError", "segment"]

from .faults import InputError


def __getattr__(name: str) -> Any:
    if name == "segment":  # on demand, as torch and MONAI take seconds to import
        from .api import segment

        return segment
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
