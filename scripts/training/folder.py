"""A run's folder: which one it is, its lock, its log and its config."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..core import parallel
from ..core.faults import InputError
from ..core.files import RUNS, output_folder, write_json

log = logging.getLogger("uavit")

CHECKPOINT = "checkpoint.pt"
RESULTS = (CHECKPOINT, "model.pt", "history.csv")


def _latest_folder() -> Path:
    checkpoints = list(RUNS.glob(f"*/{CHECKPOINT}"))
    if not checkpoints:
        raise InputError(f"{RUNS.resolve()}: no run here has a checkpoint to resume; name one with --output_dir")
    return max(checkpoints, key=lambda path: path.stat().st_mtime).parent


class RunFolder:
    """Chooses the folder and refuses one that holds other results. Nothing is written until the trainer starts.

    Args:
        read_config: gives the run's config, once all its settings are resolved.
    """

    def __init__(self, output_dir: str | None, resume: bool, read_config: Callable[[], dict[str, Any]]) -> None:
        self.resume = resume
        self.read_config = read_config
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
        self.config = self.read_config() | {"output_dir": None, "resume": False, "precision": precision}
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
        held.callback(handler.close)
        # Python shows warnings by itself only while a logger has no handler.
        for added in (handler,) if log.hasHandlers() or not logging.lastResort else (handler, logging.lastResort):
            log.addHandler(added)
            held.callback(log.removeHandler, added)
        held.callback(log.setLevel, log.level)
        log.setLevel(log.level or logging.INFO)
        self._refuse_results()  # another run may have finished here while the scans were read
        log.info("Run folder: %s", self.path)
        if not (self.path / CHECKPOINT).exists():
            write_json(self.path / "config.json", self.config)
