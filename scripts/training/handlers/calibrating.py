"""Calibrating a finished run's intervals on its validation patients."""

import logging
from collections.abc import Sequence
from statistics import fmean

from ignite.engine import Events

from ...core import parallel
from ...evaluation.scoring import comparisons, paired_records
from ...inference.engine import CaseEngine
from ...measures.intervals import MIN_PATIENTS, Trial, estimates, fit_to
from ...measures.record import Calibration
from ...measures.view import find_view
from ...scans.scan import Label, Sample
from ..trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")


def _trial(validator: CaseEngine, samples: Sequence[Sample]) -> Trial:
    records, scores = [], []
    for prediction in validator.process_subject(samples):
        records.append(paired_records(prediction))
        scores += [fmean(volume.dice().values()) for volume in comparisons(prediction)]
    views = [find_view(side) for side in zip(*records, strict=True)]
    ours, theirs = map(estimates, views)
    widths = {name: ours[name].width_to_hold(theirs[name].value) for name in ours if name in theirs}
    frames = [moment.frame for moment in views[0].phases.values()]
    doubt = max(frame.doubt or 0.0 for frame in frames)
    return Trial(widths, doubt, fmean(scores))


def _gives_volumes(label: Label, structures: Sequence[str]) -> bool:
    return not label.partial and any(name not in label.unlabelled for name in label.structures.among(structures))


def calibrate(validator: CaseEngine, structures: Sequence[str]) -> Calibration | None:
    """From each of the validator's patients. All processes must call this."""
    trials = []
    for indices in validator.subjects:
        samples = [validator.dataset[index] for index in indices]
        if measured := [sample for sample in samples if _gives_volumes(sample["scan"].label, structures)]:
            trials.append(_trial(validator, measured))
    return fit_to(parallel.merged(trials))


class Calibrator:
    """Sets the trainer's `state.calibration` at the end of the run, for `Publisher` to store."""

    def __init__(self, validator: CaseEngine, structures: Sequence[str], enabled: bool = True) -> None:
        self.validator = validator
        self.structures = structures
        self.enabled = enabled

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        if self.enabled:
            trainer.add_event_handler(Events.COMPLETED, self._calibrate)

    def _calibrate(self, trainer: SemiSupervisedTrainer) -> None:
        patients, calibration = len(parallel.merged(self.validator.subjects)), None
        if patients >= MIN_PATIENTS:
            log.info("Calibrating the intervals on %d validation patients.", patients)
            calibration = calibrate(self.validator, self.structures)
        if calibration is None:
            log.warning(
                "Too few validation patients to calibrate the intervals: a 90%% interval takes %d with volumes to "
                "measure, and this run validates on %d.",
                MIN_PATIENTS,
                patients,
            )
        trainer.state.calibration = calibration
