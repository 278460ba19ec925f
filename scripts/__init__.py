"""uavit: an uncertainty-aware Segmenter for cardiac MRI, and for a lab's own structures."""

from typing import Any

from .core.faults import InputError

__version__ = "0.5.0"
__all__ = ["InputError", "Model", "Result", "segment", "segment_all", "train"]


def __getattr__(name: str) -> Any:
    if name in __all__:  # on demand, as torch and MONAI take seconds to import
        from . import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
