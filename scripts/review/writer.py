"""Carrying out a plan of `segment`: saving each subject with the page's pictures of it, and then the report."""

from collections.abc import Sequence
from typing import Any

from ..core import parallel
from ..core.anatomy import LabelOrder
from ..core.faults import Fault
from ..inference.prediction import Prediction
from ..study.folder import Folder
from ..study.planning import Plan
from ..study.result import Result
from ..study.saving import Job, save_subject
from ..study.subjects import Subjects
from .report import say_what_was_written, write_report
from .views import write_new_views


def save_and_draw(
    folder: Folder,
    job: Job,
    predictions: Sequence[Prediction],
    label_order: LabelOrder | None = None,
    precision: str | None = None,
) -> list[Result]:
    """One subject, in any process. Its pictures are made while its scans are at hand."""
    saved = save_subject(folder, job, predictions, label_order, precision)
    for prediction, (result, is_new) in zip(predictions, saved, strict=True):
        if is_new:
            write_new_views(folder, result, prediction)
    return [result for result, _ in saved]


def finish(plan: Plan, faults: Sequence[Fault] = ()) -> Subjects:
    with plan.study.locked():
        plan.finish(faults)
        return write_report(plan.study)


class ResultWriter:
    """The handler that does all this for an engine."""

    def __init__(self, plan: Plan, label_order: LabelOrder | None = None, precision: str | None = None) -> None:
        self.plan, self.label_order, self.precision = plan, label_order, precision
        self.saved_as: dict[str, str] = {}  # the name that each planned subject got
        self._waiting: list[Prediction] = []
        self._started = False

    def attach(self, engine: Any) -> None:
        from ignite.engine import Events  # which imports torch

        from ..core.events import CaseEvents

        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self._collect(engine.state.output))
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._save)  # if one of a subject's scans was bad
        if parallel.rank() == 0:
            engine.add_event_handler(CaseEvents.ALL_READY, lambda: self._finish(engine.state.faults))

    def _start(self) -> None:
        if not self._started:
            self.plan.start()
            self._started = True

    def _collect(self, prediction: Prediction) -> None:
        self._waiting.append(prediction)
        if len(self._waiting) == len(self.plan.jobs[prediction.scan.subject].entries):
            self._save()

    def _save(self) -> None:
        predictions, self._waiting = self._waiting, []
        if predictions:
            self._start()
            job = self.plan.jobs[subject := predictions[0].scan.subject]
            saved = save_and_draw(self.plan.study, job, predictions, self.label_order, self.precision)
            self.saved_as[subject] = saved[0].subject

    def _finish(self, faults: Sequence[Fault]) -> None:
        self._start()
        say_what_was_written(self.plan.study, finish(self.plan, faults))
