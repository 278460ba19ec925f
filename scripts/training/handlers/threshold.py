"""Fitting the chance from which a slice is drawn, to the last validation's predictions."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ignite.engine import Events
from scipy import ndimage

from ...core import parallel
from ...core.anatomy import IGNORED
from ...core.events import CaseEvents
from ...evaluation.labelled import scored_structures
from ...inference.engine import CaseEngine
from ...inference.prediction import Prediction
from ..trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")

STEP = 0.01
CANDIDATES = np.arange(50, 81) * STEP
NOISE = 0.03  # by which a doubtful slice's chance differs in another scan of the same heart
PRIOR_PATIENTS = 10  # the threshold that a run starts with counts as much as so many patients


def dice_by_threshold(prediction: Prediction) -> Iterator[np.ndarray]:
    """The Dice (candidates,) of each structure in each frame, if it were drawn from each of the `CANDIDATES`."""
    label, structures = prediction.scan.label, prediction.anatomy.structures
    if label is None or prediction.extents is None or prediction.guess is None:
        return
    present = np.stack([prediction.extents.present(threshold) for threshold in CANDIDATES])
    scored, counted = scored_structures(prediction.scan, prediction.anatomy), label.values != IGNORED
    ours = structures.values_in(scored)[prediction.mask + prediction.guess]
    theirs = label.structures.values_in(scored)[label.values]
    for value, name in enumerate(scored, 1):
        drawn, labelled = (ours == value) & counted, theirs == value
        in_slice = present[..., structures.value(name) - 1]  # (candidates, frames, slices)
        shared, size = ((in_slice * region.sum((2, 3))).sum(2) for region in (drawn & labelled, drawn))
        yield from (2 * shared / (size + labelled.sum((1, 2, 3))).clip(1)).T


def fit_threshold(patients: Sequence[np.ndarray], prior: float) -> float:
    """From each patient's mean Dice (candidates,). A few slices decide the best one, so it is drawn to the `prior`."""
    if not patients:
        return prior
    dice = ndimage.gaussian_filter1d(np.mean(patients, axis=0), NOISE / STEP, mode="nearest")
    best = CANDIDATES[np.isclose(dice, dice.max(), rtol=0, atol=1e-9)]
    nearest = np.clip(prior, best.min(), best.max())
    return round(float(np.average([prior, nearest], weights=[PRIOR_PATIENTS, len(patients)])), 2)


class ThresholdFitter:
    """At the end of the run, sets `slice_threshold` in the `description` and in the validator's `postprocessing`."""

    def __init__(self, validator: CaseEngine, postprocessing: Any, description: dict[str, Any]) -> None:
        self.validator = validator
        self.transforms = [step for step in postprocessing.transforms if hasattr(step, "slice_threshold")]
        self.settings = description["prediction"]
        self.dice: dict[str, list[np.ndarray]] = defaultdict(list)  # by patient

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        self.validator.add_event_handler(Events.STARTED, lambda: self.dice.clear())
        self.validator.add_event_handler(CaseEvents.CASE_READY, lambda: self._add(self.validator.state.output))
        trainer.add_event_handler(Events.COMPLETED, self._fit)

    def _add(self, prediction: Prediction) -> None:
        self.dice[prediction.scan.subject] += dice_by_threshold(prediction)

    def _fit(self) -> None:
        patients = parallel.merged([np.mean(scores, axis=0) for scores in self.dice.values() if scores])
        threshold = fit_threshold(patients, self.settings["slice_threshold"])
        if threshold != self.settings["slice_threshold"]:
            log.info("A slice is drawn from a chance of %.2f, by %d validation patients.", threshold, len(patients))
        self.settings["slice_threshold"] = threshold
        for transform in self.transforms:
            transform.slice_threshold = threshold
