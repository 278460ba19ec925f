"""Components that the configs of releases before 0.3 name, and today's do not."""

from ...anatomy import HEART
from ...inference.stored import read_description
from ...scans.datasets import LoadedScans
from ...training import Checkpointer, HistoryKeeper, SemiSupervisedTrainer, StopOnSignal

CLASSES = HEART.classes
class_of = HEART.value


class SaveOnSignal:
    """Stood for three handlers."""

    def __init__(self, checkpointer: Checkpointer) -> None:
        self.handlers = (HistoryKeeper(checkpointer.parts["history"]), checkpointer, StopOnSignal())

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        for handler in self.handlers:
            handler.attach(trainer)


class Illustrator:
    """Put pictures in each record. `ReportWriter` now writes what the page shows."""

    def attach(self, engine: object) -> None:
        pass


def known_structures(labeled: LoadedScans, initial_weights: object = None) -> list[str]:
    before = [] if initial_weights is None else read_description(initial_weights)["structures"]
    return list(HEART.among([*before, *(name for scan in labeled.scans if scan.label for name in scan.label.drawn)]))
