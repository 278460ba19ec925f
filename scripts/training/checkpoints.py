"""The resumable checkpoint."""

from collections.abc import Mapping
from typing import Any

from .. import __version__
from ..core import parallel
from ..core.faults import InputError
from ..core.files import versioned
from ..inference.stored import read_tensors, write_tensors
from ..upgrade.runs import migrated_checkpoint
from .folder import CHECKPOINT, RunFolder

CHECKPOINT_FORMAT = 4
# Where things are may change between the parts of a run; the data is compared by its digest.
_FREE = {"resume", "output_dir", "ckpt_dir", "bundle_root", "dataset_dir", "datalist", "device"}


def _flatten(value: object, name: str = "") -> dict[str, object]:
    if not isinstance(value, dict):
        return {name: value}
    parts = (_flatten(inner, f"{name}#{key}".lstrip("#")) for key, inner in value.items() if key not in _FREE)
    return {key: inner for part in parts for key, inner in part.items()}


def _differences(saved: Mapping[str, Any], config: dict[str, Any], data: dict[str, Any]) -> list[str]:
    then, now = _flatten(saved["config"]), _flatten(config)
    found = [
        f"{key} differs" if isinstance(value, list) else f"{key} was {value!r} and is now {now.get(key)!r}"
        for key, value in then.items()
        if value != now.get(key)
    ]
    if saved["processes"] != parallel.size():
        found.append(f"it ran as {saved['processes']} processes")
    return found + [
        f"the {part} scans differ" for part in data if saved["data"][part]["digest"] != data[part]["digest"]
    ]


class Checkpoint:
    """The state of every object in `parts`, with the settings and the data that it was reached with."""

    def __init__(self, folder: RunFolder, data: dict[str, Any], parts: Mapping[str, Any]) -> None:
        self.folder = folder
        self.data = data
        self.parts = parts
        self.path = folder.path / CHECKPOINT

    def save(self, step: int) -> None:
        """All processes must call this."""
        checkpoint = {
            "format_version": CHECKPOINT_FORMAT,
            "uavit_version": __version__,
            "processes": parallel.size(),
            "step": step,
            "config": self.folder.config,
            "data": self.data,
            "parts": {name: part.state_dict() for name, part in self.parts.items()},
        }
        if parallel.rank() == 0:
            write_tensors(self.path, checkpoint)

    def restore(self) -> int:
        """Returns the number of steps that were done."""
        saved = versioned(read_tensors(self.path), self.path, "checkpoint", CHECKPOINT_FORMAT)
        outdated = saved["format_version"] < CHECKPOINT_FORMAT
        if outdated:
            saved = migrated_checkpoint(saved)
        if differences := _differences(saved, self.folder.config, self.data):
            if outdated or saved["uavit_version"] != __version__:
                stored_config = self.folder.path / "config.json"
                differences.append(f"an earlier uavit began it, so run uavit train with --overlays {stored_config}")
            raise InputError(f"{self.path}: cannot resume with other data or settings: {'; '.join(differences)}")
        for name, part in self.parts.items():
            try:
                if saved["parts"].get(name):  # a gradient scaler that was off has no state
                    part.load_state_dict(saved["parts"][name])
            except RuntimeError as error:
                raise InputError(
                    f"{self.path}: its {name} does not fit today's. Have the run's initial_weights been replaced?"
                ) from error
        return saved["step"]
