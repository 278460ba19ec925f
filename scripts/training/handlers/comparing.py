"""Ending a run from initial weights with a before and after."""

import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Events
from torch import nn

from ...core import parallel
from ...core.files import write_json, write_text
from ...core.weights import WeightsId
from ...evaluation.change_report import change_page, describe_change, draw_changes
from ...evaluation.changes import Change, compare_models
from ...evaluation.figures import save_figure
from ...inference.model import Model
from ...scans.entries import EntryReader
from ...scans.scan import by_subject
from ..trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")

HELD_OUT_SUBJECTS = 20
OTHER_SUBJECTS = 10
TAUGHT_SUBJECTS = 5


def _some_subjects(entries: Sequence[Any], most: int) -> list[list[Any]]:
    listed = [[entries[index] for index in indices] for indices in by_subject(entries).values()]
    return [listed[n] for n in np.linspace(0, len(listed), min(most, len(listed)), endpoint=False).astype(int)]


class BeforeAndAfter:
    """Compares the run's weights with the initial ones, and writes `comparison.html`, `.json` and `.png`.

    It takes the `held_out` scans, which have labels, or else the `unlabeled` ones, or else the `labeled` ones without
    their labels. The page also shows how well some of the `labeled` ones are fitted.
    """

    def __init__(
        self,
        initial_weights: str | None,
        network: nn.Module,
        description: Mapping[str, Any],
        load: EntryReader,
        held_out: Sequence[Any],
        unlabeled: Sequence[Any],
        labeled: Sequence[Any],
        enabled: bool = True,
    ) -> None:
        self.initial_weights = initial_weights if enabled else None
        self.network = network
        self.description = deepcopy(description)  # before anything in it is fitted to the held-out patients
        self.load = load
        bare = [entry | {"label": None} for entry in unlabeled or labeled]
        self.subjects = _some_subjects(held_out, HELD_OUT_SUBJECTS) or _some_subjects(bare, OTHER_SUBJECTS)
        self.taught = _some_subjects(labeled, TAUGHT_SUBJECTS)

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        if self.initial_weights is not None and parallel.rank() == 0:
            self.before = Model.load(self.initial_weights)  # now: the run may replace their file
            trainer.add_event_handler(Events.COMPLETED, self._compare)

    def _change(self, trainer: SemiSupervisedTrainer, subjects: Sequence[Sequence[Any]]) -> Change | None:
        scans = ([self.load.read(entry) for entry in entries] for entries in subjects)
        settings = {"device": str(trainer.state.device), "precision": trainer.precision}
        return compare_models(self.before, Model(self.network, self.description), scans, **settings)

    def _compare(self, trainer: SemiSupervisedTrainer) -> None:
        change = self._change(trainer, self.subjects)
        if change is None:
            log.info("There is no before and after: the initial weights know none of these structures.")
            return
        write_json(trainer.folder.path / "comparison.json", change.stored())
        save_figure(draw_changes(change), trainer.folder.path / "comparison.png")
        advice, page = self._advice(change, trainer.folder.path / "model.pt"), trainer.folder.path / "comparison.html"
        write_text(page, change_page(change, self._change(trainer, self.taught), advice))
        for line in describe_change(change):
            log.info("%s", line)
        log.info("The figures, and the most changed cases: %s", page)
        if change.worse:
            log.warning("WARNING: the new weights look WORSE than the initial ones: %s.", "; ".join(change.worse))
        log.info("%s", advice)

    def _advice(self, change: Change, new: Path) -> str:
        use_new, reason = change.advice
        if use_new:
            return f"Use the new weights, {new}: {reason}."
        assert self.before.weights is not None
        place = self.before.weights.file
        if Path(place).is_file() and WeightsId.of(place) != self.before.weights:  # this run has published over them
            place = f"now under {Path(place).parent / 'previous'}"
        return f"Keep using the initial weights, {place}: {reason}."
