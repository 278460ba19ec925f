"""A run's folder: which one it is, its log, and the record of how it was set up."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from ignite.engine import Events

from .. import parallel
from ..faults import InputError
from ..files import RUNS, output_folder, write_json
from ..settings import current_config, switch
from .trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")

CHECKPOINT = "checkpoint.pt"
RESULTS = (CHECKPOINT, "model.pt", "history.csv")


def _latest_folder() -> Path:
    checkpoints = list(RUNS.glob(f"*/{CHECKPOINT}"))
    if not checkpoints:
        raise InputError(f"{RUNS.resolve()}: no run here has a checkpoint to resume; name one with --output_dir")
    return max(checkpoints, key=lambda path: path.stat().st_mtime).parent


class RunFolder:
    """Chooses the folder and refuses one that holds other results. Nothing is written until the trainer starts."""

    def __init__(self, output_dir: object, resume: object = False) -> None:
        self.resume = switch("resume", resume)
        self.path = parallel.gather(
            _latest_folder() if self.resume and output_dir is None else output_folder(output_dir)
        )[0]
        self.config: dict[str, Any] = {}
        self._refuse_results()

    def _refuse_results(self) -> None:
        resumable = (self.path / CHECKPOINT).exists()
        if not (self.resume and resumable) and (found := [name for name in RESULTS if (self.path / name).exists()]):
            advice = "add --resume True to continue it, or choose" if resumable else "choose"
            raise InputError(f"{self.path}: holds an earlier run's {found[0]}; {advice} another --output_dir")

    def open(self, held: ExitStack, precision: str) -> None:
        """Take the folder, until `held` closes."""
        self.config = current_config() | {"output_dir": None, "resume": False, "precision": precision}
        if parallel.rank():
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(self.path / ".lock", timeout=0))
            handler = logging.FileHandler(self.path / "log.txt", encoding="utf-8")
        except Timeout as error:
            raise InputError(f"{self.path}: another run is using this folder; choose another --output_dir") from error
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written: {error.strerror}") from error
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        log.addHandler(handler)
        held.callback(handler.close)
        held.callback(log.removeHandler, handler)
        self._refuse_results()  # another run may have finished here while the scans were read


class RunRecord:
    """Opens the run's folder for as long as the trainer runs, and says what the run trains on."""

    def __init__(self, folder: RunFolder, data: dict[str, Any]) -> None:
        self.folder = folder
        self.data = data

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.EPOCH_STARTED(once=1), self._save_config)

    def _start(self, trainer: SemiSupervisedTrainer) -> None:
        self.folder.open(trainer.cleanup, trainer.precision)
        log.info("Run folder: %s", self.folder.path)
        for part in ("labeled", "unlabeled", "validation"):
            name = part.replace("labeled", "labelled").capitalize()
            log.info("%s: %d patients, %d slices", name, len(self.data[part]["patients"]), self.data[part]["slices"])
        if not len(trainer.sampler.unlabeled):
            log.info("No unlabelled scans are used: training on the labels alone.")
        if not self.data["validation"]["patients"]:
            log.warning(
                "Nothing is validated: that takes five labelled patients, or a datalist with a validation part."
            )
        log.info("%d steps on %s in %s", trainer.steps, trainer.state.device, trainer.precision)

    def _save_config(self) -> None:
        if parallel.rank() == 0:
            write_json(self.folder.path / "config.json", self.folder.config)
