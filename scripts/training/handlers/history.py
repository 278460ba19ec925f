"""What a run shows of itself: a progress bar, `history.csv` and TensorBoard events."""

import logging
import sys
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from ignite.engine import Engine, Events
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from ... import parallel
from ...faults import InputError
from ...files import write_csv
from ..folder import RunFolder
from ..trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")

FIGURES = ("loss", "supervised_loss", "consistency_loss", "tau", "lambda", "kept_share", "learning_rate", "val_dice")


class History:
    """One row an epoch: each figure's mean over its steps, and the validation Dice at its end."""

    def __init__(self, validator: Engine) -> None:
        self.validator = validator
        self.rows: list[dict[str, Any]] = []
        self.running: dict[str, list[float]] = defaultdict(list)

    def add_step(self, trainer: SemiSupervisedTrainer) -> None:
        for name, value in trainer.state.output.items():
            self.running[name].append(value)

    def add_epoch(self, trainer: SemiSupervisedTrainer) -> None:
        row = {name: fmean(values) for name, values in self.running.items()}
        row |= {"val_dice": dice} if (dice := self.validator.state.metrics.pop("val_dice", None)) is not None else {}
        self.rows.append({"epoch": trainer.state.epoch, "step": trainer.state.iteration} | row)
        self.running.clear()
        shown = ", ".join(f"{name} {row[name]:.4g}" for name in FIGURES if name in row and name != "learning_rate")
        with tqdm.external_write_mode():
            log.info("Epoch: %d/%d, %s", trainer.state.epoch, trainer.state.max_epochs, shown)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "running": dict(self.running)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rows = list(state["rows"])
        self.running = defaultdict(list, state["running"])


class HistoryKeeper:
    """Fills the history. It comes after the validation."""

    def __init__(self, history: History) -> None:
        self.history = history

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self.history.add_step)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self.history.add_epoch)


class HistoryWriter:
    """Writes `history.csv` and TensorBoard events. It comes after the checkpoint, so it is never ahead of it."""

    def __init__(self, history: History, folder: RunFolder) -> None:
        self.history = history
        self.folder = folder

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        if parallel.rank() == 0:
            trainer.add_event_handler(Events.STARTED, self._start)
            trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: self._write(self.history.rows[-1:]))

    def _start(self, trainer: SemiSupervisedTrainer) -> None:
        # A resumed run tells its whole story again.
        self.events = trainer.cleanup.enter_context(SummaryWriter(self.folder.path, purge_step=0))
        self._write(self.history.rows)

    def _write(self, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            for name in row.keys() & FIGURES:
                self.events.add_scalar(name, row[name], row["step"])
        self.events.flush()
        try:
            if rows:
                write_csv(self.folder.path / "history.csv", ("epoch", "step", *FIGURES), self.history.rows)
        except InputError as error:  # on Windows, a spreadsheet that shows the file locks it
            log.warning("Warning: %s. The run goes on, and the checkpoint has its rows.", error)


class Progress:
    """One bar for the whole run, so that the time left is the run's. Ignite's own starts again with each epoch."""

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._advance)

    def _start(self, trainer: SemiSupervisedTrainer) -> None:
        self.bar = tqdm(
            total=trainer.steps,
            initial=trainer.state.iteration,
            smoothing=0,
            disable=parallel.rank() > 0,
            mininterval=0.5 if sys.stderr.isatty() else 15,
            bar_format="Training {percentage:3.0f}%|{bar}| {n}/{total} steps, {remaining} left{postfix}",
        )
        trainer.cleanup.callback(self.bar.close)

    def _advance(self, trainer: SemiSupervisedTrainer) -> None:
        self.bar.set_postfix_str(f"loss {trainer.state.output['loss']:.3f}", refresh=False)
        self.bar.update()
        if trainer.state.iteration == trainer.steps:
            self.bar.close()
