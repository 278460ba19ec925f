"""The engines that take scans past their handlers, one subject at a time."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from monai.data import Dataset
from monai.engines import Evaluator
from monai.inferers import Inferer
from torch import nn
from tqdm import tqdm

from .. import parallel
from ..events import CaseEvents
from ..faults import InputError, input_fault, raise_faults
from ..scans.source import Case
from ..scans.transforms import with_evidence
from .extents import decide_together


class CaseEngine(Evaluator):
    """A bad file does not stop the others: the causes are gathered, and raised at the end.

    Under `torchrun` each process takes its share of the subjects. With a `title` there is a progress bar.
    """

    def __init__(
        self,
        dataset: Dataset,
        val_handlers: Sequence[Any] = (),
        device: torch.device | str = "cpu",
        title: str | None = None,
    ) -> None:
        subjects = defaultdict(list)
        for index, case in enumerate(dataset.data):
            subjects[case.get("subject", index)].append(index)
        self.subjects = parallel.own_share(list(subjects.values()))
        super().__init__(device, self.subjects, val_handlers=val_handlers, event_names=[CaseEvents], decollate=False)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would repeat every error, and announce every run
        self.dataset = dataset
        self.title = title

    def process(self, case: Case) -> Case:
        return case

    def process_subject(self, cases: Iterable[Case]) -> Iterator[Case]:
        return map(self.process, cases)

    def _read(self, indices: Sequence[int]) -> Iterator[Case]:
        for index in indices:
            try:
                if fault := self.dataset.data[index].get("fault"):
                    raise InputError(fault)
                case = self.dataset[index]
            except Exception as error:
                if not (fault := input_fault(error)):
                    raise
                self.state.faults.append({"subject": self.dataset.data[index].get("subject"), "cause": str(fault)})
            else:
                yield case

    def _iteration(self, engine: Evaluator, batchdata: Any) -> None:  # type: ignore[override]
        for case in self.process_subject(self._read(batchdata)):
            self.state.output = case
            self.fire_event(CaseEvents.CASE_READY)
        self.state.output = None  # frees this subject before the next is read
        self.bar.update(len(batchdata))

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.state.faults = []
        hidden = True if self.title is None or parallel.rank() else None  # None: hidden unless on a terminal
        with tqdm(total=sum(map(len, self.subjects)), desc=self.title, unit="scan", disable=hidden) as self.bar:
            if self.subjects:
                super().run(global_epoch)
        self.state.faults = parallel.merged(self.state.faults)
        self.fire_event(CaseEvents.ALL_READY)
        raise_faults([fault["cause"] for fault in self.state.faults])


class Predictor(CaseEngine):
    """Adds the probabilities to each case as `pred`, and applies the postprocessing.

    Which slices hold each structure is decided for all of a subject's scans together, and passed on as `held`.
    """

    def __init__(
        self,
        device: torch.device,
        dataset: Dataset,
        network: nn.Module,
        inferer: Inferer,
        postprocessing: Callable[[Case], Case],
        val_handlers: Sequence[Any] = (),
        title: str | None = None,
    ) -> None:
        super().__init__(dataset, val_handlers, device, title)
        self.network = network.to(device)
        self.inferer = inferer
        self.postprocessing = postprocessing

    def _infer(self, case: Case) -> Case:
        with self.mode(self.network):
            probabilities = self.inferer(case["image"][None].to(self.state.device), self.network)[0]
        return with_evidence(case | {"pred": probabilities})

    def process(self, case: Case) -> Case:
        return self.postprocessing(case if "pred" in case else self._infer(case))

    def process_subject(self, cases: Iterable[Case]) -> Iterator[Case]:
        inferred = list(map(self._infer, cases))
        if all("evidence" in case for case in inferred):  # an inferer of the user's own sends none
            inferred = [case | {"held": held} for case, held in zip(inferred, decide_together(inferred), strict=True)]
        return map(self.process, inferred)
