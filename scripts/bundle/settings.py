"""The config that MONAI's runner is working through: its overlays merged, and the user's overrides applied.

The runner hands a component its own arguments and nothing else, so the whole is found on the call stack.
"""

import difflib
import inspect
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core import parallel
from ..core.faults import InputError, raise_faults, report_plainly
from ..core.files import PACKAGE, bundle_root, read_json
from ..core.options import PATHS, converted
from ..upgrade.runs import migrated_config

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
    changed = {key: renamed(value, old, new) for key, value in config.items()}
    if isinstance(target := changed.get("_target_"), str) and target.startswith(f"{old}."):
        changed["_target_"] = new + target.removeprefix(old)
    return changed


def as_text(config: Mapping[str, Any]) -> dict[str, Any]:
    """With each path that MONAI would take for a reference, a macro or code written as an expression that gives it."""

    def literal(path: str) -> str:
        return "$" + re.sub("[@#]", lambda match: f"\\x{ord(match[0]):x}", ascii(path))

    paths = {key: path for key in PATHS if isinstance(path := config.get(key), str)}
    return {**config, **{key: literal(path) for key, path in paths.items() if re.search("^[$%]|[@#]", path)}}


def prepared(config: dict[str, Any]) -> dict[str, Any]:
    """All that is done to a config before any of it is built."""
    return converted(migrated_config(config))


def _running(kind: str) -> Any:
    """The one function that reads the call stack. `tests/bundle/test_settings.py` fails if MONAI's calls change."""
    import monai.bundle

    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(owner := frame.f_locals.get("self"), getattr(monai.bundle, kind)):
            return owner
        frame = frame.f_back
    return None


def current_config() -> dict[str, Any]:
    """The running config, in which each top-level expression that gave a plain value is replaced by that value."""
    parser = _running("ConfigParser")
    if parser is None:
        return {}
    resolved = parser.ref_resolver.resolved_content
    config = {key: value for key, value in parser.get().items() if key != "_meta_"}
    expressions = [key for key, value in config.items() if isinstance(value, str) and value.startswith("$")]
    plain = {key: resolved[key] for key in expressions if isinstance(resolved.get(key), str | int | float)}
    return json.loads(json.dumps(renamed(config | as_text(plain), PACKAGE, "scripts"), default=str))


def refuse_misspelt(config: dict[str, Any]) -> None:
    """Ids that nothing refers to: MONAI would accept them in silence."""
    used = set(re.findall(r"[@%](\w+)", json.dumps(config, default=str)))
    unused = set(config) - used - _MONAI_IDS
    for run_id in _CONFIGS.keys() & config.keys():  # an override may leave one of their own ids unused
        unused -= set(read_json(Path(bundle_root(), "configs", f"{_CONFIGS[run_id]}.json")))
    faults = []
    for name in sorted(unused):
        close = difflib.get_close_matches(name.replace("labelled", "labeled"), used, n=1)
        faults.append(f"--{name} is not a setting" + (f"; did you mean --{close[0]}?" if close else ""))
    raise_faults(faults)


def check_runner() -> None:
    """Under MONAI's own runner, do what `load_config` does under ours, and refuse a run id that would run nothing."""
    workflow, parser = _running("ConfigWorkflow"), _running("ConfigParser")
    if workflow is None or workflow.parser is not parser:
        return
    # MONAI Label's Train button sends an empty one, for which MONAI would run every id: `training`, and then `run`.
    workflow.run_id = workflow.run_id or "run"
    try:
        config = prepared(parser.get())
        if isinstance(config.get(workflow.run_id), dict):
            runs = " or ".join(sorted(_CONFIGS.keys() & config.keys()))
            raise InputError(f"{workflow.run_id} is a part of the config, and runs nothing; the run id is {runs}")
    except InputError:
        report_plainly()
        raise
    for name in PATHS:  # MONAI has turned each `#` into `::`
        if isinstance(path := config.get(name), str) and "::" in path and not path.startswith(("$", "@", "%")):
            config |= as_text({name: path.replace("::", "#")})
    if config != parser.get():
        parser.set(config)
        parser.parse()


def check_settings(device: Any = None, **counts: object) -> None:
    """Refuse a misspelt or impossible setting, before a run does anything else.

    Args:
        device: on which to join the other processes, if `torchrun` started any.
        counts: settings that must be whole numbers of at least 1.
    """
    if parser := _running("ConfigParser"):
        refuse_misspelt(parser.get())
    for name, value in counts.items():
        if type(value) is not int or value < 1:
            raise InputError(f"{name} is {value!r}; use a whole number of at least 1")
    if device is not None:
        parallel.join(device)
