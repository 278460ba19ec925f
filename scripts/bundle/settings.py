"""The config that MONAI's runner is working through: its overlays merged, and the user's overrides applied.

The runner hands a component its own arguments and nothing else, so the whole is found on the call stack.
"""

import difflib
import inspect
import json
import re
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigExpression, ConfigParser

from .. import parallel
from ..faults import InputError, raise_faults
from ..files import bundle_root, read_json
from .legacy.names import PACKAGE

_CONFIGS = {
    "training": "train",
    "evaluation": "evaluate",
    "inference": "inference",
    "measuring": "measure",
    "checking": "check",
    "selecting": "select",
}
_MONAI_IDS = {
    "_meta_",
    "imports",
    "initialize",
    "finalize",
    "bundle_root",
    "save_execute_config",
    "tracking_uri",
    "experiment_name",
    "run_name",
}


def renamed(config: Any, old: str, new: str) -> Any:
    """`config` with the package `old` replaced by `new` in every `_target_`."""
    if isinstance(config, list):
        return [renamed(item, old, new) for item in config]
    if not isinstance(config, dict):
        return config
    copy = {key: renamed(value, old, new) for key, value in config.items()}
    if isinstance(target := copy.get("_target_"), str) and target.startswith(f"{old}."):
        copy["_target_"] = new + target.removeprefix(old)
    return copy


def _running_parser() -> ConfigParser | None:
    """The one function that reads the call stack. `tests/bundle/test_settings.py` fails if MONAI's calls change."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(owner := frame.f_locals.get("self"), ConfigParser):
            return owner
        frame = frame.f_back
    return None


def current_config() -> dict[str, Any]:
    """The running config, in which each top-level expression that gave a plain value is replaced by that value."""
    parser = _running_parser()
    if parser is None:
        return {}
    resolved = parser.ref_resolver.resolved_content
    config = {key: value for key, value in parser.get().items() if key != "_meta_"}
    expressions = [key for key, value in config.items() if ConfigExpression.is_expression(value)]
    plain = {key: resolved[key] for key in expressions if isinstance(resolved.get(key), str | int | float)}
    return json.loads(json.dumps(renamed(config | plain, PACKAGE, "scripts"), default=str))


def _misspelt(config: dict[str, Any]) -> list[str]:
    """Ids that nothing refers to: MONAI would accept them in silence."""
    used = set(re.findall(r"[@%](\w+)", json.dumps(config, default=str)))
    unused = set(config) - used - _MONAI_IDS
    for run_id in _CONFIGS.keys() & config.keys():  # an override may leave one of their own ids unused
        unused -= set(read_json(Path(bundle_root(), "configs", f"{_CONFIGS[run_id]}.json")))
    faults = []
    for name in sorted(unused):
        close = difflib.get_close_matches(name.replace("labelled", "labeled"), used, n=1)
        faults.append(f"--{name} is not a setting" + (f"; did you mean --{close[0]}?" if close else ""))
    return faults


def check_settings(device: torch.device | None = None, **counts: object) -> None:
    """Refuse a misspelt or impossible setting, before a run does anything else.

    Args:
        device: on which to join the other processes, if `torchrun` started any.
        counts: settings that must be whole numbers of at least 1.
    """
    if parser := _running_parser():
        raise_faults(_misspelt(parser.get()))
    for name, value in counts.items():
        if type(value) is not int or value < 1:
            raise InputError(f"{name} is {value!r}; use a whole number of at least 1")
    if device is not None:
        parallel.join(device)


def parse_bool(name: str, value: object) -> bool:
    """A yes-or-no setting. fire passes `false` as text, which Python would take for true."""
    answers = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
    if str(value).lower() not in answers:
        raise InputError(f"{name} is {value!r}; use True or False")
    return answers[str(value).lower()]
