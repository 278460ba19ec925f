"""What a run shows of itself: a progress bar, `history.csv` and TensorBoard events."""

import logging
import sys
from typing import Any

from ignite.engine import Events
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from ...core import parallel
from ...core.events import StepEvents
from ...core.faults import InputError
from ...core.files import write_csv
from ..history import FIGURES
from ..trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")


class HistoryWriter:
    """Writes `history.csv` and TensorBoard events, which are never ahead of the checkpoint."""

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        if parallel.rank() == 0:
            trainer.add_event_handler(StepEvents.READY, self._start)
            trainer.add_event_handler(StepEvents.EPOCH_SAVED, lambda: self._write(trainer, trainer.history.rows[-1:]))

    def _start(self, trainer: SemiSupervisedTrainer) -> None:
        # A resumed run writes all its earlier events again.
        self.events = trainer.cleanup.enter_context(SummaryWriter(trainer.folder.path, purge_step=0))
        self._write(trainer, trainer.history.rows)

    def _write(self, trainer: SemiSupervisedTrainer, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            for name in row.keys() & FIGURES:
                self.events.add_scalar(name, row[name], row["step"])
        self.events.flush()
        try:
            if rows:
                write_csv(trainer.folder.path / "history.csv", ("epoch", "step", *FIGURES), trainer.history.rows)
        except InputError as error:  # on Windows, a spreadsheet that shows the file locks it
            log.warning("Warning: %s. The run goes on, and the checkpoint has its rows.", error)


class Progress:
    """One bar for the whole run, so that the time left is the run's. Ignite's own starts again with each epoch."""

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        trainer.add_event_handler(StepEvents.READY, self._start)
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
