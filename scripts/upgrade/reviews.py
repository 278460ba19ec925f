"""A review of formats 1 and 2, as the states that a subject went through.

The mask files were what held. A review kept the way back from each edit, and the way forward from each undone one.
"""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.anatomy import HEART, Structures
from ..core.files import read_json
from ..study.run_lengths import Patch, patched

_UNDECIDED: dict[str, Any] = {"phases": {}, "acceptance": None, "excluded": None, "readers": []}


class State(NamedTuple):
    """Masks are in the stack's order of slices, and have every slice whole."""

    masks: dict[str, np.ndarray]
    decisions: dict[str, Any]
    valves: list[dict[str, Any]]
    whole: dict[str, list[list[Any]]]  # the frame, structure and slice of each that a reader counted whole


def mask_digest(mask: np.ndarray, structures: Structures) -> str:
    values = structures.values_in(Structures([*HEART, *structures]))
    return hashlib.sha256(mask.tobytes().translate(values.tobytes())).hexdigest()[:16]


def _step_of_format_1(step: Mapping[str, Any]) -> dict[str, Any]:
    """Only its words told of its kind, and of its slices in the file's order."""
    words, patches = step["words"], dict[str, list[Patch]]()
    for name, *patch in step["slices"]:
        patches.setdefault(name, []).append(tuple(patch))
    numbers = words.rpartition(" in slice ")[2].partition(" of ")[0].split(", ")
    kind = "set_phases" if words.startswith("set ") else words.split()[0]
    return {
        "kind": kind,
        "words": "take a frame from a file" if kind == "take" else words,  # which named the file
        "other": {"decisions": {key: step[key] for key in ("phases", "acceptance")}, "patches": patches},
        "frames": sorted({(name, frame) for name, frame, *_ in step["slices"]}),
        "slices": [int(number) - 1 for number in numbers if number.isdecimal()],
        "every_frame": words.endswith("every frame"),
    }


def read_review(path: Path) -> dict[str, Any]:
    """In format 2."""
    empty: dict[str, Any] = {"decisions": {}, "history": [], "undone": [], "masks": {}, "drawn": {}}
    stored: dict[str, Any] = read_json(path) if path.is_file() else empty | {"format_version": 2}
    if stored["format_version"] == 1:
        decisions = {key: stored[key] for key in ("phases", "acceptance")}
        stored = empty | {"decisions": decisions, "history": list(map(_step_of_format_1, stored["history"]))}
    return {key: stored[key] for key in empty} | {"decisions": _UNDECIDED | stored["decisions"]}


def last_seen(
    name: str, stored: Mapping[str, Any], review: Mapping[str, Any], mask: np.ndarray, automatic: np.ndarray | None
) -> np.ndarray:
    """A scan's mask as its last edit left it. `mask` is its file's, which another program may have changed since."""
    if automatic is not None and not review["history"] and not review["drawn"].get(name):
        return automatic
    structures, expected = Structures(stored["label_order"]), review["masks"].get(name, stored["mask_digest"])
    if expected == mask_digest(mask, structures):
        return mask
    rebuilt = patched(np.zeros_like(mask) if automatic is None else automatic, review["drawn"].get(name, ()))
    if mask_digest(rebuilt, structures) == expected:
        return rebuilt
    if automatic is None:
        return mask
    for step in review["history"]:  # format 1 does not say what its edits drew
        for frame, index, _ in step["other"]["patches"].get(name, ()):
            rebuilt[frame, index] = mask[frame, index]
    return rebuilt


def walk_from(state: State, steps: Sequence[Mapping[str, Any]]) -> list[State]:
    """The states that taking `steps` leads to, from the last of them on."""
    states = []
    for other in (step["other"] for step in reversed(steps)):
        patches = {name: slices for name, slices in other["patches"].items() if name in state.masks}
        masks = state.masks | {name: patched(state.masks[name], slices) for name, slices in patches.items()}
        state = State(masks, _UNDECIDED | other["decisions"], other.get("valves", []), other.get("whole", {}))
        states.append(state)
    return states
