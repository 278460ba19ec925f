"""Calibrating a finished run's intervals on its validation patients."""

import logging
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from ignite.engine import Events
from monai.data import MetaTensor

from .. import parallel
from ..inference.engine import Predictor
from ..inference.scoring import paired_records
from ..measures.beat import find_beat
from ..measures.intervals import MIN_PATIENTS, Fit, Trial, estimates, fit_to
from ..measures.segmentation import dice_of
from ..scans.degrading import KINDS, degraded
from ..scans.source import Case
from ..settings import switch
from ..structures import class_of
from .trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")

STRENGTHS = (0.1, 0.5)  # a poor scan, but one that a lab would still measure


def _spoilt(case: Case, kind: str, strength: float, rng: np.random.Generator) -> Case:
    image = degraded(case["image"].numpy(), kind, strength, rng)
    image = (image / max(np.percentile(image, 99.5), 1)).clip(0, 1)
    return case | {"image": MetaTensor(torch.from_numpy(image).float(), meta=case["image"].meta)}


def _trial(validator: Predictor, cases: Sequence[Case], structures: Sequence[str]) -> Trial:
    structures = [name for name in structures if any((case["label"] == class_of(name)).any() for case in cases)]
    records, scores = [], []
    for case in validator.process_subject(cases):
        records.append(paired_records({"subject": "", "name": ""} | case, structures))  # MONAI Label's have neither
        scores += [dice_of(*pair, structures) for pair in zip(case["mask"], case["label"].numpy(), strict=True)]
    beats = [find_beat(side) for side in zip(*records, strict=True)]
    ours, theirs = map(estimates, beats)
    widths = {name: ours[name].width_to_hold(theirs[name].value) for name in ours if name in theirs}
    frames = [moment.frame for moment in beats[0].phases.values()]
    doubt = max(frame["doubt"] or 0.0 for frame in frames)
    beyond_cm = max((end["beyond_cm"] for frame in frames for end in frame["open_ends"]), default=0.0)
    return Trial(cases[0]["path"], widths, doubt, fmean(scores), beyond_cm)


def calibrate(validator: Predictor, structures: Sequence[str]) -> Fit | None:
    """From each of the validator's patients, and a copy with each kind of degradation. All processes must call this."""
    trials = []
    for indices in validator.subjects:
        cases, rng = [validator.dataset[index] for index in indices], np.random.default_rng(indices[0])
        if not any(case["label"].any() for case in cases):
            continue
        trials.append(_trial(validator, cases, structures))
        for kind, strength in zip(KINDS, rng.uniform(*STRENGTHS, len(KINDS)), strict=True):
            trials.append(_trial(validator, [_spoilt(case, kind, strength, rng) for case in cases], structures))
    return fit_to(parallel.merged(trials))


class Calibrator:
    """Sets the trainer's `state.calibration` at the end of the run, for `Publisher` to store."""

    def __init__(self, validator: Predictor, structures: Sequence[str], enabled: object = True) -> None:
        self.validator = validator
        self.structures = structures
        self.enabled = switch("calibrate", enabled)

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        if self.enabled:
            trainer.add_event_handler(Events.COMPLETED, self._calibrate)

    def _calibrate(self, trainer: SemiSupervisedTrainer) -> None:
        patients, fit = len(parallel.merged(self.validator.subjects)), None
        if patients >= MIN_PATIENTS:
            log.info("Calibrating the intervals on %d validation patients and degraded copies of them.", patients)
            fit = calibrate(self.validator, self.structures)
        if fit is None:
            log.warning(
                "Too few validation patients to calibrate the intervals: a 90%% interval takes %d with volumes to "
                "measure, and this run validates on %d.",
                MIN_PATIENTS,
                patients,
            )
        trainer.state.calibration = fit
