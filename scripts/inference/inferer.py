"""Prediction as MONAI and MONAI Label take it: an inferer, an evaluator, and a transform of dictionaries."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.engines import Evaluator
from monai.inferers import Inferer
from monai.transforms import Transform
from torch import Tensor, nn

from ..scans.formats.nifti import itk_affine
from ..scans.scan import Sample
from .augmentations import Network
from .boxes import Crop
from .engine import CaseEngine
from .predictor import Postprocessing
from .windows import Windows


class WindowInferer(Windows, Inferer):
    """Maps scans (N, frames, slices, h, w) to probabilities (N, classes, frames, slices, h, w)."""

    def __call__(self, inputs: Tensor, network: Network, *args: Any, **kwargs: Any) -> Tensor:
        for module in network.modules() if isinstance(network, nn.Module) else ():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()  # MONAI Label scores uncertainty in training mode, to get dropout
        return torch.stack([self.predict_frames(image, network).whole() for image in inputs])


class Validator(CaseEngine, Evaluator):
    """A `CaseEngine` of the type that MONAI's `ValidationHandler` asks for."""


@dataclass
class Maskd(Postprocessing, Transform):
    """Adds the sample's `prediction`, for a `Predictor` or from an inferer's `pred`.

    `pred` is then what MONAI Label saves: the mask as the user's file holds it, with the values of `label_order`.

    Args:
        probabilities: `pred` is those instead, which MONAI Label's uncertainty scoring needs.
    """

    probabilities: bool = False

    def __call__(self, data: Sample) -> Sample:
        if "crop" in data:
            return super().__call__(data)
        scan = data["scan"]
        prediction = self.prediction(scan, Crop.of_whole(data["pred"]))
        sample = data | {"prediction": prediction}
        if prediction.file_mask is None:
            return sample
        # MONAI Label saves with these. It would take the affine of an image that has one, which is not the file's.
        sample["image_meta_dict"] = dict.fromkeys(("affine", "original_affine"), itk_affine(scan.grid.header))
        if isinstance(data.get("image"), MetaTensor):
            sample["image"] = data["image"].as_tensor()
        if self.probabilities and prediction.probabilities is not None:
            return sample | {"pred": MetaTensor(np.stack(list(map(scan.grid.to_file, prediction.probabilities))))}
        return sample | {"pred": prediction.file_mask[None]}
