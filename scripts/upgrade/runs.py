"""A run's `config.json` and `checkpoint.pt` from earlier releases, in today's form.

A stored config holds settings and wiring. Its settings are carried over into today's `train.json`, whose wiring stands.
"""

import inspect
import json
import pydoc
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from ..core.files import PACKAGE, bundle_root
from ..core.options import converted

_RETIRED_IDS = {
    "initial_network",
    "perturbed",
    "random_encoder",
    "semi_supervised",
    "stack_depth",
    "stack_feedback",
    "uncertainty_form",
    "uses_uncertainty",
}
_RENAMED = {
    "HeartInferer": "WindowInferer",
    "Predictor": "Validator",
    "RunRecord": "RunSummary",
    "SaveOnSignal": "StopOnSignal",
}
# Overlays replace these whole, so an argument that one lacks is a setting too.
_TAKEN_WHOLE = {"network_def", "optimizer", "tau", "lambda", "unlabeled_share"}
_NAMED_TRANSFORMS = ("load", "resample", "warp", "appearance")
_MOVED = {
    "scripts.faults.": "scripts.core.faults.",
    "scripts.files.": "scripts.core.files.",
    "scripts.hardware.": "scripts.core.hardware.",
    "scripts.reports.UncertaintySnapshots": "scripts.training.UncertaintySnapshots",
    "scripts.results.ValidationDice": "scripts.evaluation.ValidationDice",
}


def _in_todays_places(config: dict[str, Any]) -> dict[str, Any]:
    config = deepcopy(config)
    for part in filter(_class_name, _walk(config)):
        for old, new in _MOVED.items():
            part["_target_"] = re.sub(f"^{re.escape(old)}", new, part["_target_"])
    return config


def _class_name(value: Any) -> str | None:
    if not isinstance(value, dict) or "_target_" not in value:
        return None
    name = value["_target_"].rpartition(".")[2]
    return _RENAMED.get(name, name)


def _own_class(target: str) -> Any:
    return pydoc.locate(PACKAGE + target.removeprefix("scripts"))


def _walk(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _walk(inner)


def _references(value: Any) -> set[str]:
    texts = (text for text in _walk(value) if isinstance(text, str) and text.startswith(("@", "$")))
    return {name for text in texts for name in re.findall(r"@(\w+)", text)}


def _is_wiring(value: Any) -> bool:
    return bool(_references(value)) and not any(map(_class_name, _walk(value)))


def _still_works(value: Any) -> bool:
    targets = [part["_target_"] for part in _walk(value) if _class_name(part)]
    gone = [target for target in targets if target.startswith("scripts.") and not _own_class(target)]
    return not gone and not _references(value) & _RETIRED_IDS


def _takes(component: Mapping[str, Any], argument: str) -> bool:
    target = component.get("_target_", "")
    if argument.startswith("_") or not target.startswith("scripts."):
        return True
    parameters = inspect.signature(_own_class(target)).parameters
    return argument in parameters or any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def _carried(today: Any, stored: Any) -> Any:
    """One part of today's config with the settings of its stored counterpart."""
    if isinstance(today, dict) and isinstance(stored, dict) and _class_name(today) == _class_name(stored):
        # A plain argument that is not stored had its class's default, and keeps it.
        part = {key: value for key, value in today.items() if _references(value) or _class_name(value)}
        for key, value in stored.items():
            if key in today:
                part[key] = today[key] if key == "_target_" else _carried(today[key], value)
            elif key == "_disabled_" and _is_wiring(value):
                continue
            elif _still_works(value) and _takes(today, key):
                part[key] = value
        return part
    if isinstance(today, list) and isinstance(stored, list):  # transforms or handlers: the stored choice and order
        known = {_class_name(item): item for item in today if _class_name(item)}
        items = [_carried(known[_class_name(item)], item) if _class_name(item) in known else item for item in stored]
        return list(filter(_still_works, items))
    if _is_wiring(today) and _is_wiring(stored):
        return today
    return stored if _still_works(stored) else today


def _name_transforms(stored: dict[str, Any], today: Mapping[str, Any]) -> None:
    """Move the transforms that now have ids of their own out of their lists."""
    names = {_class_name(today[name]): name for name in _NAMED_TRANSFORMS}
    for part in ("preprocessing", "augmentation"):
        transforms = stored["train"][part]["transforms"]
        for place, transform in enumerate(transforms):
            if name := names.pop(_class_name(transform), None):
                stored[name], transforms[place] = transform, f"@{name}"
    validation = stored["validate"]["preprocessing"]["transforms"]
    validation[:] = ["@load" if step == "@train::preprocessing::transforms::0" else step for step in validation]


def _as_before_planning(stored: dict[str, Any], today: Mapping[str, Any]) -> None:
    """Before 0.3 every network had ACDC's classes, no plan was made, and initial weights decided the network."""
    stored |= {"plan": today["plan"] | {"structures": "RV,MYO,LV"}, "floor": None, "upright": False}
    del stored["train"]["unlabeled_pool"]
    if stored["initial_weights"] is not None and not _references(stored["initial_weights"]):
        stored |= {name: today[name] for name in ("encoder", "encoder_depth", "decoder")}


def _add_threshold_fitter(handlers: list[Any], today: Mapping[str, Any]) -> None:
    """It is new in 0.5, and comes before the handlers that use what it fits."""
    places = [place for place, handler in enumerate(handlers) if _class_name(handler) in ("Calibrator", "Publisher")]
    for place in places[:1]:
        handlers[place:place] = [x for x in today["train"]["handlers"] if _class_name(x) == "ThresholdFitter"]


def migrated_config(config: dict[str, Any]) -> dict[str, Any]:
    """Any config that is not outdated comes back as it is."""
    config = _in_todays_places(config)
    up_to_0_3 = "semi_supervised" in config
    train = config.get("train")
    if not up_to_0_3 and not (isinstance(train, dict) and "uncertainty_mask" in train.get("teacher_labels", ())):
        return config
    # In a stored config MONAI has already turned each `#` into `::`, and expanded the macro of `run`.
    today = json.loads(Path(bundle_root(), "configs", "train.json").read_text(encoding="utf-8").replace("#", "::"))
    stored = {name: deepcopy(value) for name, value in config.items() if name not in _RETIRED_IDS}
    stored["clean_labels"] = stored["uncertainty_mask"]  # before 0.5 they were one switch
    if _class_name(stored["method"]) == "PseudoLabels":
        stored["method"]["wall_dice"] = True
    _add_threshold_fitter(stored["train"]["handlers"], today)
    if up_to_0_3:
        stored["network_def"].pop("stack_depth", None)
        _name_transforms(stored, today)
    if _class_name(stored["structures"]) == "known_structures":
        _as_before_planning(stored, today)

    migrated = today | stored
    for name in today.keys() & stored.keys():
        if name not in _TAKEN_WHOLE and isinstance(stored[name], dict):
            migrated[name] = _carried(today[name], stored[name])
        elif not _still_works(stored[name]):
            migrated[name] = today[name]
    added = [step for step in stored["initialize"] if step not in today["initialize"]]
    return migrated | {
        "initialize": today["initialize"] + added,
        "training": today["training"],
        "run": today["training"],
    }


def migrated_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Before format 3 a Segmenter could have a stack transformer. Its weights ended the optimiser's first group."""
    parts = checkpoint["parts"]
    if stack := [key for key in parts["student"] if key.startswith("stack.")]:
        for key in stack:
            del parts["student"][key], parts["teacher"][key]
        first_group = parts["optimizer"]["param_groups"][0]["params"]
        for _ in stack:
            parts["optimizer"]["state"].pop(first_group.pop(), None)
    stored = checkpoint["config"]
    # What today's expressions give was not stored, and so cannot be compared.
    config = {k: v for k, v in migrated_config(stored).items() if v == stored.get(k) or not str(v).startswith("$")}
    return checkpoint | {"config": converted(config)}
