"""Ctrl-C and SIGTERM: finish the step, save, and stop."""

import logging
import signal
import threading

from ignite.engine import Events

from ...core import parallel
from ..trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopOnSignal:
    """Saves the checkpoint and ends the run. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.received = 0

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._listen)
        # Just before a step, all that belongs to the last one is done, and so is the end of its epoch.
        trainer.add_event_handler(Events.GET_BATCH_STARTED, self._stop_if_asked)

    def _listen(self, trainer: SemiSupervisedTrainer) -> None:
        if threading.current_thread() is threading.main_thread():  # only it gets signals; a server's worker is not it
            for number in SIGNALS:
                trainer.cleanup.callback(signal.signal, number, signal.signal(number, self._note))

    def _note(self, number: int, frame: object) -> None:
        if self.received == number == signal.SIGINT and parallel.size() == 1:  # torchrun passes a Ctrl-C on again
            raise KeyboardInterrupt
        self.received = number

    def _stop_if_asked(self, trainer: SemiSupervisedTrainer) -> None:
        if number := max(parallel.gather(self.received)):
            trainer.checkpoint.save(trainer.state.iteration)
            log.warning("\nStopped and saved at step %d. To go on, add --resume True.", trainer.state.iteration)
            raise SystemExit(128 + number)
