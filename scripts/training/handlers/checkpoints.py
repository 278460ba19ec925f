"""The resumable checkpoint."""

import logging
from collections.abc import Mapping
from typing import Any

from ignite.engine import Events

from ... import __version__, parallel
from ...events import StepEvents
from ...faults import InputError
from ...files import versioned
from ...inference.stored import read_tensors, write_tensors
from ..folder import CHECKPOINT, RunFolder
from ..trainer import SemiSupervisedTrainer
from .history import History

log = logging.getLogger("uavit")

CHECKPOINT_FORMAT = 2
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
        f"{key} differs" if isinstance(now[key], list) else f"{key} was {then[key]!r} and is now {now[key]!r}"
        for key in now
        if key in then and then[key] != now[key]
    ]
    if saved["processes"] != parallel.size():
        found.append(f"it ran as {saved['processes']} processes")
    return found + [
        f"the {part} scans differ" for part in data if saved["data"][part]["digest"] != data[part]["digest"]
    ]


class Checkpointer:
    """Saves the history and every object in `parts` after each epoch, and restores them when the run resumes.

    It comes after `HistoryKeeper`, so that an epoch's row is in its checkpoint.
    """

    def __init__(self, folder: RunFolder, data: dict[str, Any], history: History, parts: Mapping[str, Any]) -> None:
        self.folder = folder
        self.data = data
        self.parts = {name: part for name, part in parts.items() if part is not None} | {"history": history}
        self.path = folder.path / CHECKPOINT

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        self.parts["gradient_scaler"] = trainer.gradient_scaler
        trainer.add_event_handler(Events.STARTED, self._resume)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self.save)
        trainer.add_event_handler(StepEvents.STOPPING, self.save)

    def save(self, trainer: SemiSupervisedTrainer) -> None:
        checkpoint = {
            "format_version": CHECKPOINT_FORMAT,
            "uavit_version": __version__,
            "processes": parallel.size(),
            "step": trainer.state.iteration,
            "config": self.folder.config,
            "data": self.data,
            "parts": {name: part.state_dict() for name, part in self.parts.items()},
        }
        if parallel.rank() == 0:
            write_tensors(self.path, checkpoint)

    def _resume(self, trainer: SemiSupervisedTrainer) -> None:
        if not self.folder.resume:
            return
        if not self.path.exists():
            log.warning("Resuming from the start: %s has no checkpoint yet.", self.folder.path)
            return
        saved = versioned(read_tensors(self.path), self.path, "checkpoint", CHECKPOINT_FORMAT)
        if differences := _differences(saved, self.folder.config, self.data):
            if saved.get("uavit_version") != __version__:
                own = self.folder.path / "config.json"
                differences.append(f"an earlier uavit began it, so run --config_file {own}, or add --overlays {own}")
            raise InputError(f"{self.path}: cannot resume with other data or settings: {'; '.join(differences)}")
        for name, part in self.parts.items():
            if saved["parts"][name]:  # a gradient scaler that was off has no state
                part.load_state_dict(saved["parts"][name])
        epoch = saved["step"] // trainer.state.epoch_length
        trainer.state.epoch, trainer.state.iteration = epoch, saved["step"]
        log.info("Resuming from %s: epoch %d, step %d of %d.", self.path, epoch, saved["step"], trainer.steps)
