"""The config that MONAI's runner is working through: its overlays merged, and the user's overrides applied.

The runner hands a component its own arguments and nothing else, so the whole is found on the call stack.
"""

import difflib
import inspect
import json
import re
from pathlib import Path
from typing import Any, TypeVar

from monai.bundle import ConfigParser, ConfigWorkflow

from .faults import InputError, raise_faults, report_plainly

T = TypeVar("T")

_ENTRY_POINTS = {"_meta_", "imports", "initialize", "finalize", "run"}


def _caller(kind: type[T]) -> T | None:
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(owner := frame.f_locals.get("self"), kind):
            return owner
        frame = frame.f_back
    return None


def current_config() -> dict[str, Any]:
    """The running config, in which each top-level expression that gave a plain value is replaced by that value."""
    parser = _caller(ConfigParser)
    if parser is None:
        return {}
    resolved = parser.ref_resolver.resolved_content
    config = {key: value for key, value in parser.get().items() if key != "_meta_"}
    plain = {key: resolved[key] for key in config if isinstance(resolved.get(key), str | int | float)}
    return json.loads(json.dumps(config | plain, default=str))


def _misspelt(config: dict[str, Any], folder: Path) -> list[str]:
    """Ids that nothing refers to and no config file declares: MONAI would accept them in silence."""
    used = set(re.findall(r"[@%](\w+)", json.dumps(config, default=str)))
    unused = set(config) - used - _ENTRY_POINTS
    for path in (*folder.glob("*.json"), *folder.glob("*/*.json")):
        unused -= set(re.findall(r'"(\w+)"\s*:', path.read_text(errors="replace")))
    faults = []
    for name in sorted(unused):
        close = difflib.get_close_matches(name.replace("labelled", "labeled"), used, n=1)
        faults.append(f"--{name} is not a setting" + (f"; did you mean --{close[0]}?" if close else ""))
    return faults


def begin(**counts: object) -> None:
    """The first step of every run: plain errors from here on, and no misspelt or impossible setting.

    Args:
        counts: settings that must be whole numbers of at least 1.
    """
    report_plainly()
    if workflow := _caller(ConfigWorkflow):
        raise_faults(_misspelt(workflow.parser.get(), workflow.config_root_path))
    for name, value in counts.items():
        if type(value) is not int or value < 1:
            raise InputError(f"{name} is {value!r}; use a whole number of at least 1")


def switch(name: str, value: object) -> bool:
    """A yes-or-no setting. fire passes `false` as text, which Python would take for true."""
    answers = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
    if str(value).lower() not in answers:
        raise InputError(f"{name} is {value!r}; use True or False")
    return answers[str(value).lower()]
