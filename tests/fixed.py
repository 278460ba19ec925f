"""Results with no network: a stand-in draws each phantom's own label, and nothing in any other image."""

import numpy as np

from scripts.core.anatomy import HEART, Anatomy
from scripts.core.faults import Fault, InputError, raise_faults
from scripts.core.weights import WeightsId
from scripts.inference.prediction import Prediction
from scripts.review.writer import finish, save_and_draw
from scripts.scans.entries import EntryReader
from scripts.scans.layouts import find_scans
from scripts.study.planning import Plan
from scripts.study.store import Study

from .phantoms import LABELS

WEIGHTS = WeightsId("fixed/model.pt", "0123456789abcdef")
SURE = 0.99


def label_of(scan):
    """By the sum of each frame's voxels, in the axes of the phantom or in DICOM's."""
    mask = np.zeros(scan.voxels.shape, np.uint8)
    for frame, voxels in zip(mask, scan.voxels, strict=True):
        if (label := LABELS.get(round(voxels.sum(dtype=float)))) is not None:
            frame[:] = scan.grid.one_frame().to_stack(label)[0]
    return mask


def predicted(scan, mask, guess=None):
    """`mask` and `guess` are in the order of the scan's voxels."""
    probabilities = np.stack([mask == value for value in range(4)]).astype(np.float32)
    probabilities[:, mask > 0] = probabilities[:, mask > 0] * SURE + (1 - SURE) / 4
    entropy = np.where(mask > 0, 0.05, 0).astype(np.float32)
    return Prediction(scan, Anatomy.usual(HEART), mask, probabilities, entropy, guess=guess)


def segment_fixed(scans, out, weights=WEIGHTS, settings=None, predict=lambda scan: predicted(scan, label_of(scan))):
    """What `uavit segment` does with the predictions."""
    plan, faults, by_subject = Plan(Study(out), find_scans(scans), weights, settings), [], {}
    for entry in plan.pending():
        try:
            raise_faults([entry["fault"]] if "fault" in entry else [])
            by_subject.setdefault(entry["subject"], []).append(predict(EntryReader(None).read(entry)))
        except InputError as error:
            faults.append(Fault.of(error, entry.get("subject")))
    plan.start()
    for subject, predictions in by_subject.items():
        if predictions:
            save_and_draw(plan.study, plan.jobs[subject], predictions, precision="fp32")
    finish(plan, faults)
    raise_faults(faults)
    return out
