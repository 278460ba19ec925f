"""The last look at the data before training, and the summary that a run keeps of it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..faults import InputError, raise_faults
from ..networks import read_description
from ..scans import LoadedScans
from ..scans.check import warn_of_doubts
from ..structures import STRUCTURES, class_of


def _describe(dataset: LoadedScans) -> dict[str, Any]:
    cases = dataset.data
    contents = [(case["digest"], case.get("label_digest"), case.get("slices")) for case in cases]
    return {
        "patients": list(dict.fromkeys(case.get("subject", Path(case["path"]).name) for case in cases)),
        "slices": sum(len(case["image"]) * len(case.get("slices", case["image"][0])) for case in cases),
        "digest": hashlib.sha256(repr(contents).encode()).hexdigest()[:16],
    }


def describe_data(
    labeled: LoadedScans, unlabeled: LoadedScans, validation: LoadedScans, faults: Sequence[str] = ()
) -> dict[str, Any]:
    """Each part's patients, slices and a digest of its voxels. Refuses to train on bad files, and names them all.

    Args:
        faults: those found before any scan was read.
    """
    parts = {"labeled": labeled, "unlabeled": unlabeled, "validation": validation}
    raise_faults([*faults, *(fault for dataset in parts.values() for fault in dataset.faults)])
    if not labeled.data:
        raise InputError(
            "no training scan has a label. The label of NAME.nii.gz is NAME_gt.nii.gz beside it, or labels/NAME.nii.gz"
        )
    if not any(case["label"].any() for case in labeled.data):
        raise InputError(f"{labeled.data[0]['label_path']}: holds only background, as do all the training labels")
    warn_of_doubts([case for dataset in parts.values() for case in dataset.data])
    return {name: _describe(dataset) for name, dataset in parts.items()}


def known_structures(labeled: LoadedScans, initial_weights: object = None) -> list[str]:
    """The structures that the trained network can find: those labelled, and those that it knew at the start."""
    before = [] if initial_weights is None else read_description(initial_weights)["structures"]
    return [s for s in STRUCTURES if s in before or any((case["label"] == class_of(s)).any() for case in labeled.data)]
