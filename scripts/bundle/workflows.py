"""Loading the bundle's configs from Python: the one place where `scripts.` becomes this package's installed name."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from ..faults import InputError
from ..files import bundle_root, read_json
from .legacy.names import PACKAGE
from .settings import as_text, renamed


def find_config(name: str, folder: str = "") -> Path:
    """A user's file, or one of the bundle's with or without `.json`."""
    own = Path(bundle_root(), "configs", folder)
    places = [Path(name)] * name.endswith(".json") + [
        own / f"{name.removeprefix('configs/').removesuffix('.json')}.json"
    ]
    if (path := next(filter(Path.is_file, places), None)) is None:
        names = sorted(path.relative_to(own).with_suffix("").as_posix() for path in own.rglob("*.json"))
        raise InputError(f"{name}: no such config; the bundle has {', '.join(names)}")
    read_json(path)  # MONAI would not say which file is at fault
    return path


def overlay_names(overlays: object) -> list[str]:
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


def _steps(workflow: ConfigWorkflow, name: str) -> Iterator[str]:
    """The ids of a list's items, but for those that set a bundle up as a program of its own."""
    for number, step in enumerate(workflow.parser.get(name, [])):
        if not any(word in str(step) for word in ("sys.path", "report_plainly", "check_runner")):
            yield f"{name}#{number}"


def load_config(run_id: str, configs: Sequence[str], overrides: Mapping[str, Any], log: bool = True) -> ConfigWorkflow:
    """The initialised workflow. Without `log`, Python's logging is left as the caller has set it up."""
    own = Path(bundle_root(), "configs")
    files = [str(find_config(name)) for name in configs]
    logging_file = str(own / "logging.conf") if log else False
    with _quiet():
        workflow = ConfigWorkflow(files, str(own / "metadata.json"), logging_file, run_id=run_id, **as_text(overrides))
    workflow.parser.config = renamed(workflow.parser.config, "scripts", PACKAGE)
    workflow.parser.parse(reset=True)
    for step in _steps(workflow, "initialize"):
        workflow.parser.get_parsed_content(step)
    return workflow


def run_workflow(workflow: ConfigWorkflow) -> None:
    """MONAI's own `run` would add the bundle's folder to `sys.path`."""
    for step in _steps(workflow, workflow.run_id):
        workflow.parser.get_parsed_content(step)
    workflow.finalize()


def run_config(run_id: str, configs: Sequence[str], overrides: Mapping[str, Any]) -> None:
    run_workflow(load_config(run_id, configs, overrides))
