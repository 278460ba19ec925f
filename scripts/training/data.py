"""The last look at the data before training, and the summary that a run keeps of it."""

import hashlib
from pathlib import Path
from typing import Any

from ..faults import InputError, raise_faults
from ..scans import LoadedScans


def _describe(dataset: LoadedScans) -> dict[str, Any]:
    digest = hashlib.sha256()
    for case in dataset.data:
        digest.update(case["digest"].encode())
    return {
        "patients": list(dict.fromkeys(case.get("subject", Path(case["path"]).name) for case in dataset.data)),
        "slices": sum(case["image"].shape[:2].numel() for case in dataset.data),
        "digest": digest.hexdigest()[:16],
    }


def describe_data(labeled: LoadedScans, unlabeled: LoadedScans, validation: LoadedScans) -> dict[str, Any]:
    """Each part's patients, slices and a digest of its voxels. Refuses to train on bad files, and names them all."""
    parts = {"labeled": labeled, "unlabeled": unlabeled, "validation": validation}
    raise_faults([fault for dataset in parts.values() for fault in dataset.faults])
    if not labeled.data:
        raise InputError(
            "no training scan has a label. The label of NAME.nii.gz is NAME_gt.nii.gz beside it, or labels/NAME.nii.gz"
        )
    if not any(case["label"].any() for case in labeled.data):
        raise InputError(f"{labeled.data[0]['label_path']}: holds only background, as do all the training labels")
    return {name: _describe(dataset) for name, dataset in parts.items()}
