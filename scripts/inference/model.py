"""A model: a network, its structures, its preprocessing and its calibration."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from .. import __version__
from ..core.anatomy import LabelOrder, Structures, anatomy_of
from ..core.faults import InputError, parse_bool
from ..core.files import as_path, bundle_root, write_json
from ..core.hardware import choose_device, choose_precision
from ..core.weights import WeightsId
from ..scans.preparing import resample, scale_intensity
from ..scans.scan import Scan
from .extents import decide_together, gather_evidence
from .predicting import make_prediction
from .prediction import Prediction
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

    def prepare(self, scan: Scan) -> Tensor:
        """The network's input (frames, slices, rows, columns)."""
        settings = self.description["preprocessing"]
        image = scale_intensity(torch.from_numpy(scan.voxels), settings["percentiles"], settings.get("floor"))
        return resample(image, scan, settings["pixel_mm"], settings["resize"])

    def predict_scan(
        self,
        scan: Scan,
        views: int | None = None,
        label_order: LabelOrder | None = None,
        device: str | int = "auto",
        precision: str = "fp32",
    ) -> Prediction:
        return self.predict_subject([scan], views, label_order, device, precision)[0]

    def predict_subject(
        self,
        scans: Sequence[Scan],
        views: int | None = None,
        label_order: LabelOrder | None = None,
        device: str | int = "auto",
        precision: str = "fp32",
    ) -> list[Prediction]:
        """As `inference.json` does: one subject's scans decide together where its structures end."""
        settings = self.description["prediction"]
        chosen, anatomy = choose_device(device), anatomy_of(self.network)
        windows = Windows(
            settings["window"], settings["views"] if views is None else views, choose_precision(chosen, precision)
        )
        network = self.network.to(chosen).eval()
        crops = [windows.predict_frames(self.prepare(scan).to(chosen), network) for scan in scans]
        evidence = [gather_evidence(crop.probabilities, scan.blank) for scan, crop in zip(scans, crops, strict=True)]
        clean_up = parse_bool("clean_up", settings["clean_up"])
        return [
            make_prediction(scan, crop, anatomy, clean_up, extents, label_order)
            for scan, crop, extents in zip(scans, crops, decide_together(scans, evidence, anatomy), strict=True)
        ]
