"""Loading the bundle's configs from Python: the one place where `scripts.` becomes this package's installed name."""

import json
import logging
import os
import pydoc
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from ..core.faults import InputError
from ..core.files import PACKAGE, bundle_root, read_json
from .settings import as_text, prepared, renamed


def find_config(name: str, folder: str = "") -> Path:
    """A user's file, or one of the bundle's with or without `.json`."""
    own = Path(bundle_root(), "configs", folder)
    places = [own / f"{name.removeprefix('configs/').removesuffix('.json')}.json"]
    if name.endswith(".json"):
        places.insert(0, Path(name))
    if (path := next(filter(Path.is_file, places), None)) is None:
        names = sorted(path.relative_to(own).with_suffix("").as_posix() for path in own.rglob("*.json"))
        raise InputError(f"{name}: no such config; the bundle has {', '.join(names)}")
    read_json(path)  # MONAI would not say which file is at fault
    return path


def overlay_names(overlays: str | os.PathLike[str] | Sequence[Any]) -> list[str]:
    if isinstance(overlays, os.PathLike):
        return [os.fspath(overlays)]
    return list(map(str, overlays if isinstance(overlays, list | tuple) else str(overlays).split(",")))


@contextmanager
def _quiet() -> Iterator[None]:
    """MONAI remarks on which logging file it took, and on overlays that lie in folders of their own."""
    remarks = logging.getLogger("monai.bundle.workflows")
    remarks.addFilter(only_errors := lambda record: record.levelno >= logging.ERROR)
    try:
        yield
    finally:
        remarks.removeFilter(only_errors)


def _import_own_modules(config: Mapping[str, Any]) -> None:
    """Those that a user's overlay names may lie in the working directory. No other import may look there."""
    named = re.findall(r'"(?:_target_": "|\$import |\$from )([\w.]+)', json.dumps(config, default=str))
    for name in (name for name in named if (top := name.partition(".")[0]) not in sys.modules and not find_spec(top)):
        sys.path.append(here := os.getcwd())
        try:
            pydoc.locate(name)
        finally:
            sys.path.remove(here)


def load_config(run_id: str, configs: Sequence[str], overrides: Mapping[str, Any], log: bool = True) -> ConfigWorkflow:
    """The initialised workflow. Without `log`, Python's logging is left as the caller has set it up."""
    own = Path(bundle_root(), "configs")
    files = [str(find_config(name)) for name in configs]
    logging_file = str(own / "logging.conf") if log else False
    try:
        with _quiet():
            workflow = ConfigWorkflow(
                files, str(own / "metadata.json"), logging_file, run_id=run_id, **as_text(overrides)
            )
    except (LookupError, ValueError) as error:
        raise InputError(f"an overlay or an option sets a part that the config does not have: {error}") from error
    workflow.parser.set(renamed(prepared(workflow.parser.get()), "scripts", PACKAGE))
    _import_own_modules(workflow.parser.get())
    workflow.parser.get_parsed_content("initialize")
    return workflow


def run_workflow(workflow: ConfigWorkflow) -> None:
    """MONAI's own `run` would add the bundle's folder to `sys.path`."""
    hook = sys.excepthook  # a config sets it as a program would, but here it is the caller's
    try:
        workflow.parser.get_parsed_content(workflow.run_id)
    finally:
        sys.excepthook = hook
    workflow.finalize()


def run_config(run_id: str, configs: Sequence[str], overrides: Mapping[str, Any]) -> None:
    run_workflow(load_config(run_id, configs, overrides))
