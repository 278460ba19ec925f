"""What a model makes of a scan."""

from dataclasses import dataclass

import numpy as np

from ..anatomy import Anatomy
from ..bundle.legacy.keys import OldCaseKeys
from ..measures.frames import Ends
from ..scans.scan import Sample, Scan


@dataclass(frozen=True)
class Prediction(OldCaseKeys):
    """Arrays are on the scan's own grid, as (frames, slices, rows, columns). A person's mask has no probabilities."""

    scan: Scan
    anatomy: Anatomy  # names the values of `mask`, and the classes of `probabilities`
    mask: np.ndarray
    probabilities: np.ndarray | None = None  # with the classes in front
    uncertainty: np.ndarray | None = None  # entropy in nats
    ends: Ends | None = None
    guess: np.ndarray | None = None  # where `mask` is empty, what would be there but for doubt or the clean-up
    file_mask: np.ndarray | None = None  # the mask to save: with the file's axes, and the values asked for

    @classmethod
    def from_sample(cls, sample: Sample) -> "Prediction":
        """From what the postprocessing leaves."""
        in_file_order = sample["pred"] is not sample["probabilities"]
        return cls(
            scan=sample["scan"],
            anatomy=sample["anatomy"],
            mask=np.asarray(sample["mask"]),
            probabilities=sample["probabilities"].numpy(),
            uncertainty=np.asarray(sample["uncertainty"]),
            ends=sample.get("ends"),
            guess=sample.get("guess"),
            file_mask=np.asarray(sample["pred"][0]) if in_file_order else None,
        )
