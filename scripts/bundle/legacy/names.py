"""Modules and names of earlier releases, which users' programs and stored configs still import."""

import importlib
import sys
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGE = __name__.partition(".")[0]


def _moved(old: str, new: str, *modules: str) -> dict[str, str]:
    return {f"{old}.{module}": f"{new}.{module}" for module in modules}


MODULES = {
    "structures": "anatomy",
    "settings": "bundle.settings",
    "workflows": "bundle.workflows",
    "bundling": "bundle.packaging",
    "networks.stored": "inference.stored",
    "inference.results": "results.folder",
    "measures.function": "measures.subjects",
    "training.runs": "training.folder",
    "scans.source": "scans.formats.opened",
    **_moved("inference", "results", "corrections", "records", "scoring"),
    **_moved("scans", "scans.formats", "nifti", "nrrd", "hdf5", "dicom"),
    **_moved("training", "training.batches", "augmentation", "batch", "sampling", "teacher_labels"),
    **_moved("training", "training.handlers", "checkpoints", "collapse", "history", "publishing", "teacher"),
}
NAMES = {
    "files.whole": "files.atomic_write",
    "settings.begin": "bundle.settings.check_settings",
    "settings.switch": "faults.parse_bool",
    "inference.records.Measurer": "results.Measurer",
    "structures.STRUCTURES": "anatomy.HEART",
    "inference.HeartInferer": "inference.WindowInferer",
    "reports.Illustrator": "bundle.legacy.components.Illustrator",
    "networks.load_model": "inference.load_network",
    "networks.stored.load_model": "inference.load_network",
    "networks.read_description": "inference.read_description",
    "networks.initialise": "training.initialise",
    **_moved("inference", "results", "LoadMaskd", "Measurer", "ResultFolder", "ResultSaver", "find_masks"),
    **_moved("inference", "results", "Scorer", "ValidationDice"),
    **_moved("structures", "bundle.legacy.components", "CLASSES", "class_of"),
    **_moved("training", "bundle.legacy.components", "SaveOnSignal", "known_structures"),
}


def old_names(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for `module`, which finds the names that it once had."""
    own = module.removeprefix(f"{PACKAGE}.")

    def find(name: str) -> Any:
        target = NAMES.get(f"{own}.{name}") or (own in MODULES and f"{MODULES[own]}.{name}")
        if not target or name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        place, _, attribute = target.rpartition(".")
        return getattr(importlib.import_module(f"{PACKAGE}.{place}"), attribute)

    return find


class _OldModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, own = name.partition(".")
        return ModuleSpec(name, self) if package == PACKAGE and own in MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        module.__getattr__ = old_names(module.__name__)  # type: ignore[method-assign]


def serve_old_modules() -> None:
    sys.meta_path.append(_OldModules())
