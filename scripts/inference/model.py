"""A model: a network, its structures, its preprocessing and its calibration."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

from .. import __version__
from ..core.anatomy import LabelOrder, Structures, anatomy_of
from ..core.faults import InputError, parse_bool
from ..core.files import as_path, bundle_root, write_json
from ..core.hardware import choose_device, choose_precision
from ..core.options import given_options
from ..core.weights import WeightsId
from ..scans.preparing import resample, scale_intensity
from ..scans.scan import Sample, Scan
from .prediction import Prediction
from .predictor import Postprocessing, Predictor
from .stored import MODEL_FORMAT, load_network, read_description, write_tensors
from .windows import Windows


class Model:
    """`description` holds the `preprocessing`, `prediction`, `calibration` and `training` of `model.json`."""

    def __init__(self, network: nn.Module, description: Mapping[str, Any], weights: WeightsId | None = None) -> None:
        self.weights = weights
        self.network = network
        header = {"format_version": MODEL_FORMAT, "uavit_version": __version__, "network": network.definition}
        self.description: dict[str, Any] = header | anatomy_of(network).stored() | dict(description)

    @classmethod
    def load(cls, checkpoint: str | Path | None = None) -> Self:
        """From a `model.pt` or its folder; with none, the shipped weights."""
        checkpoint = Path(bundle_root(), "models") if checkpoint is None else checkpoint
        return cls(load_network(checkpoint), read_description(checkpoint), WeightsId.of(checkpoint))

    @property
    def structures(self) -> Structures:
        """The names of the values 1, 2, 3, ... in its masks."""
        return anatomy_of(self.network).structures

    def save(self, folder: str | Path) -> Path:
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

    def sample(self, scan: Scan) -> Sample:
        """The scan with the network's input (frames, slices, rows, columns), as a `Predictor` takes it."""
        settings = self.description["preprocessing"]
        image = scale_intensity(torch.from_numpy(scan.voxels), settings["percentiles"], settings.get("floor"))
        return {"scan": scan, "image": resample(image, scan, settings["pixel_mm"], settings["resize"])}

    def predictor(
        self,
        views: int | None = None,
        label_order: LabelOrder | None = None,
        device: str | int = "auto",
        precision: str = "fp32",
        clean_up: bool | None = None,
    ) -> Predictor:
        """The one of `inference.json`. What is None is as it was stored with the weights."""
        settings = self.description["prediction"] | given_options({"views": views, "clean_up": clean_up})
        chosen = choose_device(device)
        windows = Windows(settings["window"], settings["views"], choose_precision(chosen, precision))
        clean_up = parse_bool("clean_up", settings["clean_up"])
        postprocessing = Postprocessing(anatomy_of(self.network), clean_up, label_order, settings["slice_threshold"])
        return Predictor(self.network, windows, postprocessing, chosen)

    def predict_subject(self, scans: Sequence[Scan], **settings: Any) -> list[Prediction]:
        """One subject's scans decide together where its structures end. `settings` are those of `predictor`."""
        return list(self.predictor(**settings)(map(self.sample, scans)))

    def predict_scan(self, scan: Scan, **settings: Any) -> Prediction:
        return self.predict_subject([scan], **settings)[0]
