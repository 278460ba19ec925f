"""The engine that takes scans past its handlers, one subject at a time. It needs Ignite, and nothing of MONAI."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ignite.engine import Engine, State
from tqdm import tqdm

from ..core import parallel
from ..core.events import CaseEvents
from ..core.faults import Fault, input_fault, raise_faults
from ..scans.scan import Sample
from .prediction import Prediction

log = logging.getLogger("uavit")


@dataclass(frozen=True)
class Entries:
    """What an engine needs of MONAI's `Dataset`."""

    data: Sequence[Any]
    transform: Callable[[Any], Sample]

    def __getitem__(self, index: int) -> Sample:
        return self.transform(self.data[index])


class CaseEngine(Engine):
    """A bad file does not stop the others: the causes are gathered, and raised at the end.

    Handlers find each `Prediction` as `state.output`, and its record, if one of them has made it, as `state.record`.
    Under `torchrun` each process takes its share of the subjects. With a `title` there is a progress bar.
    With no `predictor`, the dataset gives each sample its `prediction`.
    """

    def __init__(
        self,
        dataset: Entries,
        val_handlers: Sequence[Any] = (),
        title: str | None = None,
        predictor: Callable[[Iterable[Sample]], Iterator[Prediction]] | None = None,
    ) -> None:
        subjects = defaultdict(list)
        for index, entry in enumerate(dataset.data):
            subjects[entry.get("subject", index)].append(index)
        self.subjects = parallel.own_share(list(subjects.values()))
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
        return self.predictor(samples) if self.predictor else (sample["prediction"] for sample in samples)

    def _fail(self, index: int, error: Exception) -> None:
        """Whatever one scan causes, such as running out of memory, is its fault. The same cause twice is the run's."""
        entry, fault = self.dataset.data[index], input_fault(error)
        while error.__cause__ and isinstance(error.__cause__, Exception):
            error = error.__cause__
        log.debug("%s failed", entry.get("image"), exc_info=error)
        words = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
        if isinstance(error, MemoryError) or "allocate" in words:
            words = "oversize: it does not fit in this computer's memory"
        path, subject = str(entry.get("image") or entry.get("mask")), entry.get("subject")
        own = Fault.of(fault, subject) if fault else Fault(path, words, subject)
        earlier = {str(other): other.subject for other in self.state.faults}
        if fault and earlier.get(str(own), subject) != subject and os.sep not in str(own):
            raise fault
        if str(own) not in earlier:
            self.state.faults.append(own)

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
                self.state.output, self.state.record = prediction, None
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
