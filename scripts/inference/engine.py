"""The engines that take scans, one at a time, past their handlers."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from ignite.engine import Events
from monai.data import Dataset
from monai.engines import Evaluator
from monai.inferers import Inferer
from torch import nn
from tqdm import tqdm

from .. import parallel
from ..events import CaseEvents
from ..faults import InputError, input_fault, raise_faults
from ..scans.source import Case


class CaseEngine(Evaluator):
    """A bad file does not stop the others: the causes are gathered, and raised at the end.

    Under `torchrun` each process takes its share of the dataset. With a `title` there is a progress bar.
    """

    def __init__(
        self,
        dataset: Dataset,
        val_handlers: Sequence[Any] = (),
        device: torch.device | str = "cpu",
        title: str | None = None,
    ) -> None:
        self.indices = parallel.own_share(range(len(dataset)))
        super().__init__(device, self.indices, val_handlers=val_handlers, event_names=[CaseEvents], decollate=False)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would repeat every error, and announce every run
        self.dataset = dataset
        self.title = title
        self.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.bar.update())

    def process(self, case: Case) -> Case:
        return case

    def _iteration(self, engine: Evaluator, batchdata: Any) -> None:  # type: ignore[override]
        try:
            if fault := self.dataset.data[batchdata].get("fault"):
                raise InputError(fault)
            case = self.dataset[batchdata]
        except Exception as error:
            if not (fault := input_fault(error)):
                raise
            self.state.faults.append({"subject": self.dataset.data[batchdata].get("subject"), "cause": str(fault)})
            return
        self.state.output = self.process(case)
        self.fire_event(CaseEvents.CASE_READY)
        self.state.output = None  # frees this scan before the next is read

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.state.faults = []
        hidden = True if self.title is None or parallel.rank() else None  # None: hidden unless on a terminal
        with tqdm(total=len(self.indices), desc=self.title, unit="scan", disable=hidden) as self.bar:
            if self.indices:
                super().run(global_epoch)
        self.state.faults = parallel.merged(self.state.faults)
        self.fire_event(CaseEvents.ALL_READY)
        raise_faults([fault["cause"] for fault in self.state.faults])


class Predictor(CaseEngine):
    """Adds the probabilities to each case as `pred`, and applies the postprocessing."""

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

    def process(self, case: Case) -> Case:
        with self.mode(self.network):
            probabilities = self.inferer(case["image"][None].to(self.state.device), self.network)[0]
        return self.postprocessing(case | {"pred": probabilities})
