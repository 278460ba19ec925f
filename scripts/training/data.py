"""The last look at the data before training, and the summary that a run keeps of it."""

import hashlib
import logging
from collections.abc import Sequence
from typing import Any

from ..core.anatomy import IGNORED
from ..core.faults import Fault, InputError, raise_faults
from ..scans.datasets import LoadedScans
from ..scans.findings import describe_labels, warn_of_mistakes
from ..scans.scan import Scan

log = logging.getLogger("uavit")


def count_slices(scan: Scan) -> int:
    """Those with a label, or all of a scan that has none."""
    return int((scan.label.values != IGNORED).any(axis=(2, 3)).sum()) if scan.label else scan.blank.size


def _describe(dataset: LoadedScans) -> dict[str, Any]:
    scans = dataset.scans
    contents = [
        (scan.digest, scan.label and scan.label.digest, sample.get("slices"))
        for scan, sample in zip(scans, dataset.data, strict=True)
    ]
    return {
        "patients": list(dict.fromkeys(scan.subject for scan in scans)),
        "slices": sum(map(count_slices, scans)),
        "frames": [digest for scan in scans if scan.label for digest in scan.label.frame_digests],
        "digest": hashlib.sha256(repr(contents).encode()).hexdigest()[:16],
    }


def describe_data(
    labeled: LoadedScans,
    unlabeled: LoadedScans,
    validation: LoadedScans,
    faults: Sequence[Fault] = (),
    labels_needed: bool = True,
) -> dict[str, Any]:
    """Each part's patients, slices and a digest of its voxels. Refuses to train on bad files, and names them all.

    Args:
        faults: those found before any scan was read.
    """
    parts = {"labeled": labeled, "unlabeled": unlabeled, "validation": validation}
    raise_faults([*faults, *(fault for dataset in parts.values() for fault in dataset.faults)])
    if not labeled.data and (labels_needed or not unlabeled.data):
        raise InputError(
            "no training scan has a label. The label of NAME.nii.gz is NAME_gt.nii.gz beside it, or "
            "labels/NAME.nii.gz. To fit the shipped weights to these scans without a label, use uavit adapt"
        )
    labels = [scan.label for scan in labeled.scans if scan.label]
    if labels and not any(label.drawn for label in labels):
        raise InputError(f"{labels[0].path}: holds only background, as do all the training labels")
    for line in describe_labels(labeled.scans):
        log.info("%s", line)
    warn_of_mistakes([scan for dataset in parts.values() for scan in dataset.scans])
    return {name: _describe(dataset) for name, dataset in parts.items()}
