"""A model: a network, its structures, its preprocessing and its calibration."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from torch import nn

from .. import __version__
from ..anatomy import Structures, anatomy_of
from ..bundle.workflows import load_config
from ..faults import InputError, unwrapped
from ..files import as_path, bundle_root, weights_name, write_json
from ..scans.scan import Scan
from .prediction import Prediction
from .stored import MODEL_FORMAT, load_network, read_description, write_tensors


class Model:
    """`description` holds the `preprocessing`, `prediction`, `calibration` and `training` of `model.json`."""

    def __init__(self, network: nn.Module, description: Mapping[str, Any], name: str | None = None) -> None:
        self.name = name
        self.network = network
        header = {"format_version": MODEL_FORMAT, "uavit_version": __version__, "network": network.definition}
        self.description: dict[str, Any] = header | anatomy_of(network).stored() | dict(description)
        self._components: dict[str, Callable[[str], Any]] = {}

    @classmethod
    def load(cls, checkpoint: object = None) -> Self:
        """From a `model.pt` or its folder; with none, the shipped weights."""
        checkpoint = Path(bundle_root(), "models") if checkpoint is None else checkpoint
        return cls(load_network(checkpoint), read_description(checkpoint), weights_name(checkpoint))

    @property
    def structures(self) -> Structures:
        """The names of the values 1, 2, 3, ... in its masks."""
        return anatomy_of(self.network).structures

    def save(self, folder: object) -> Path:
        """Write `model.pt`, in fp16, and `model.json`. Returns the path of the first."""
        weights = {
            key: value.cpu().half().contiguous() if value.is_floating_point() else value.cpu()
            for key, value in self.network.state_dict().items()
        }
        if not all(value.isfinite().all() for value in weights.values()):
            raise InputError("the weights diverged and are not published; lower --learning_rate")
        write_tensors(as_path(folder) / "model.pt", weights)
        write_json(as_path(folder) / "model.json", self.description)
        return as_path(folder) / "model.pt"

    def predict_scan(self, scan: Scan, **settings: Any) -> Prediction:
        """By the components of `inference.json`, in which `settings` override ids. They are built once."""
        with unwrapped():
            if (key := repr(sorted(settings.items()))) not in self._components:
                own = {"model": MappingProxyType(self.description), "evaluator#network": self.network}
                overrides = settings | own | {"dataset#data": [], "handlers": []}
                workflow = load_config("inference", ["inference"], overrides, log=False)
                self._components[key] = workflow.parser.get_parsed_content
            component = self._components[key]
            predictor = component("evaluator")
            self.network.to(predictor.state.device)
            return predictor.process(component("preprocessing")({"scan": scan}))
