"""The one way from a subject's scans to their `Prediction`s. It needs torch, and nothing of MONAI."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..core.anatomy import Anatomy, LabelOrder, anatomy_of
from ..core.faults import InputError
from ..networks.stochastic import entropy
from ..scans.scan import Sample, Scan
from .boxes import Crop
from .extents import decide, decide_together, gather_evidence
from .masks import draw_within, most_likely
from .prediction import SLICE_THRESHOLD, Extents, Prediction, uncropped
from .windows import Windows


@dataclass
class Postprocessing:
    """From a network's probabilities to a `Prediction` on the scan's own grid.

    Args:
        clean_up: without it each pixel has its likeliest class, and no rule applies.
        label_order: the values of `file_mask`, if they are not the model's.
        slice_threshold: see `Extents.present`.
    """

    anatomy: Anatomy
    clean_up: bool = True
    label_order: LabelOrder | None = None
    slice_threshold: float = SLICE_THRESHOLD

    def __post_init__(self) -> None:
        self.anatomy.in_order(self.label_order)  # refuses names that the weights do not know
        if not isinstance(self.slice_threshold, float) or not 0 < self.slice_threshold < 1:
            raise InputError(f"slice_threshold is {self.slice_threshold!r}; use a chance between 0 and 1")

    def __call__(self, data: Sample) -> Sample:
        return data | {"prediction": self.prediction(data["scan"], data["crop"], data["extents"])}

    def prediction(self, scan: Scan, crop: Crop, extents: Extents | None = None) -> Prediction:
        """`crop` is on the network's pixels. With no `extents` from the whole subject, the scan's own frames decide."""
        probabilities, box, size = crop.resized(scan.grid.shape[2:])
        within = (slice(box.top, box.top + box.height), slice(box.left, box.left + box.width))
        if self.clean_up:
            extents = extents or decide(gather_evidence(crop.frames(), scan.blank), True, self.anatomy)
            present = extents.present(self.slice_threshold)
            mask, guess, ends = draw_within(probabilities, extents.chances, present, scan.blank, self.anatomy)
        else:
            mask, guess, ends = most_likely(probabilities) * ~scan.blank[..., None, None], None, None
        mask = uncropped(mask, within, size)
        uncertainty = np.stack([entropy(frame, 0).clamp_min(0).numpy() for frame in probabilities.unbind(1)])
        order = self.anatomy.in_order(self.label_order).structures
        values = self.anatomy.structures.values_in(order)
        is_whole_file = len(scan.frames) == scan.grid.shape[0]
        return Prediction(
            scan=scan,
            anatomy=self.anatomy,
            mask=mask,
            cropped=probabilities.numpy(),
            uncertainty=uncropped(uncertainty, within, size),
            ends=ends,
            guess=None if guess is None else uncropped(guess, within, size),
            file_mask=scan.grid.to_file(order.to_file(values[mask])) if is_whole_file else None,
            within=within,
            extents=extents,
        )


class Predictor:
    """Call it with one subject's samples, each with its `scan` and the network's input as `image`.

    Args:
        inferer: `Windows`, or any of MONAI's inferers that gives probabilities.
        postprocessing: gets each `scan` with its `crop` and `extents`, and adds the `prediction`.
    """

    def __init__(
        self,
        network: nn.Module,
        inferer: Windows | Callable[[Tensor, nn.Module], Tensor],
        postprocessing: Callable[[Sample], Sample],
        device: torch.device,
    ) -> None:
        self.network = network.to(device)
        self.inferer = inferer
        self.postprocessing = postprocessing
        self.device = device

    @torch.no_grad()
    def _crop(self, image: Tensor) -> Crop:
        image, network = image.to(self.device), self.network.eval()
        if isinstance(self.inferer, Windows):
            return self.inferer.predict_frames(image, network)
        return Crop.of_whole(self.inferer(image[None], network)[0])

    def __call__(self, samples: Iterable[Sample]) -> Iterator[Prediction]:
        inferred: list[Sample] = [{"scan": sample["scan"], "crop": self._crop(sample["image"])} for sample in samples]
        scans = [sample["scan"] for sample in inferred]
        evidence = [gather_evidence(sample["crop"].frames(), sample["scan"].blank) for sample in inferred]
        for extents in decide_together(scans, evidence, anatomy_of(self.network)):
            # Each scan's raw probabilities are freed before its result is saved.
            yield self.postprocessing(inferred.pop(0) | {"extents": extents})["prediction"]
