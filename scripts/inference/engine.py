"""The engine that takes scans through the inferer and the postprocessing, one at a time."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from monai.data import Dataset
from monai.engines import Evaluator
from monai.inferers import Inferer
from torch import nn

from ..faults import input_fault, raise_faults
from ..scans.layouts import Case

log = logging.getLogger("uavit")


class Predictor(Evaluator):
    """Leaves each finished case in `state.output` for its handlers, or None if the file was bad.

    A bad file does not stop the others: `state.faults` gathers the causes, which are raised at the end.
    """

    def __init__(
        self,
        device: torch.device,
        dataset: Dataset,
        network: nn.Module,
        inferer: Inferer,
        postprocessing: Callable[[Case], Case],
        val_handlers: Sequence[Any] = (),
    ) -> None:
        super().__init__(device, range(len(dataset)), val_handlers=val_handlers, decollate=False)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would repeat every error, and announce every run
        self.dataset = dataset
        self.network = network.to(device)
        self.inferer = inferer
        self.postprocessing = postprocessing

    def _iteration(self, engine: Evaluator, batchdata: Any) -> Case | None:  # type: ignore[override]
        self.state.output = None  # frees the last scan before the next is read
        try:
            case = self.dataset[batchdata]
        except Exception as error:
            if not (fault := input_fault(error)):
                raise
            log.warning("%s", fault)
            self.state.faults.append(str(fault))
            return None
        with self.mode(self.network):
            probabilities = self.inferer(case["image"][None].to(self.state.device), self.network)[0]
        return self.postprocessing(case | {"pred": probabilities})

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.state.faults = []
        super().run(global_epoch)
        raise_faults(self.state.faults)
