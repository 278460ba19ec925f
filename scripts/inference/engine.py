"""The engine that takes scans past its handlers, one subject at a time."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ignite.engine import Engine, State
from monai.data import Dataset
from tqdm import tqdm

from ..core import parallel
from ..core.events import CaseEvents
from ..core.faults import InputError, raise_faults
from ..scans.scan import Sample, by_subject
from .failures import add_faults, fault_of
from .prediction import Prediction
from .predictor import Predictor


class CaseEngine(Engine):
    """A bad file does not stop the others: the causes are gathered, and raised at the end.

    Handlers find each `Prediction` as `state.output`.
    Under `torchrun` each process takes its share of the subjects. With a `title` there is a progress bar.
    """

    def __init__(
        self,
        dataset: Dataset,
        predictor: Predictor,
        val_handlers: Sequence[Any] = (),
        title: str | None = None,
        workers: int | None = None,
    ) -> None:
        if workers not in (None, 1):
            raise InputError("workers is for uavit segment with its own options; run the config under torchrun instead")
        self.subjects = parallel.own_share(list(by_subject(dataset.data).values()))
        Engine.__init__(self, self._process)  # by name, as a `Validator` has MONAI's classes in between
        self.state: Any = State(rank=parallel.rank())
        self.register_events(*CaseEvents)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would repeat every error, and announce every run
        self.dataset = dataset
        self.title = title
        self.predictor = predictor
        for handler in val_handlers:
            handler.attach(self)

    def process_subject(self, samples: Iterable[Sample]) -> Iterator[Prediction]:
        return self.predictor(samples)

    def _fail(self, index: int, error: Exception) -> None:
        add_faults(self.state.faults, [fault_of(self.dataset.data[index], error)])

    def _read(self, indices: Sequence[int]) -> Iterator[Sample]:
        for index in indices:
            try:
                if fault := self.dataset.data[index].get("fault"):
                    raise_faults([fault])
                sample = self.dataset[index]
            except Exception as error:
                self._fail(index, error)
            else:
                yield sample

    def _process(self, engine: Engine, indices: Sequence[int]) -> None:
        try:
            for prediction in self.process_subject(self._read(indices)):
                self.state.output = prediction
                self.fire_event(CaseEvents.CASE_READY)
        except Exception as error:
            self._fail(indices[0], error)
        self.state.output = None  # frees this subject before the next is read
        self.bar.update(len(indices))

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        """`global_epoch` is a trainer's, as MONAI's `ValidationHandler` gives it."""
        self.state.faults, self.state.finished = [], False
        self.state.max_epochs, self.state.epoch, self.state.iteration = global_epoch, global_epoch - 1, 0
        self.state.epoch_length = len(self.subjects)
        hidden = True if self.title is None or parallel.rank() else None  # None: hidden unless on a terminal
        with tqdm(total=sum(map(len, self.subjects)), desc=self.title, unit="scan", disable=hidden) as self.bar:
            if self.subjects:
                Engine.run(self, self.subjects, global_epoch)
        self.state.faults = parallel.merged(self.state.faults)
        self.fire_event(CaseEvents.ALL_READY)
        self.state.finished = True  # all that can still be raised is the bad files
        raise_faults(list(map(str, self.state.faults)))
