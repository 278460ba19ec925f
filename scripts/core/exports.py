"""A package's names, each imported when it is first used: torch, MONAI and timm take seconds."""

import gc
import importlib
import sys
from collections.abc import Callable
from typing import Any

from .files import PACKAGE


def imported_quickly(module: str) -> Any:
    """With no search for garbage among the objects of torch and MONAI, which would take a third of the time."""
    if "torch" in sys.modules:
        return importlib.import_module(module, PACKAGE)
    gc.disable()
    try:
        return importlib.import_module(module, PACKAGE)
    finally:
        gc.freeze()
        gc.enable()


def on_demand(package: str, **modules: str) -> tuple[list[str], Callable[[str], Any]]:
    """`__all__` and `__getattr__` for `package`, from each of its modules' names, parted by spaces."""
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return sorted(homes), find
