"""Choosing what to label: the subjects that best stand for all the others."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.distance import cdist

from ..core.faults import InputError
from ..core.hardware import choose_device
from ..inference.model import Model
from ..networks.encoder import Encoder
from ..scans.entries import EntryReader, read_each
from ..scans.preparing import resize_slices
from ..scans.scan import Entry, Scan
from ..scans.splits import split_scans

log = logging.getLogger("uavit")

DEPTHS = (0.25, 0.5, 0.75)  # of the slices that the encoder sees
SIDE = 160
MOST_COMPARED = 2000  # subjects that stand for all in a larger folder


@torch.no_grad()
def appearance(scan: Scan, encoder: Encoder) -> np.ndarray:
    """The encoder's mean token, over three slices of the first frame."""
    stack = scan.voxels[0]
    low, high = np.percentile(stack, (0.5, 99.5))
    slices = np.clip((stack[[int(depth * len(stack)) for depth in DEPTHS]] - low) / max(high - low, 1e-12), 0, 1)
    squares = resize_slices(torch.from_numpy(slices).float(), (SIDE, SIDE))[:, None]
    return encoder(squares.to(encoder.mean.device)).mean((0, 1, 2)).cpu().numpy()


def ranking(features: np.ndarray, labelled: Sequence[bool], count: int) -> list[int]:
    """Up to `count` rows of `features` (subjects, width) that are not `labelled`, the most useful first.

    Each in turn is the one that adds most to how well every subject is covered by its nearest labelled or chosen one
    (greedy facility location).
    """
    compared = np.linspace(0, len(features), min(len(features), MOST_COMPARED), endpoint=False).astype(int)
    distances = cdist(features, features[compared], "sqeuclidean")
    likeness = np.exp(-2 * distances / max(distances.mean(), 1e-9))
    taken = np.array(labelled, dtype=bool)
    covered, chosen = likeness[taken].max(axis=0, initial=0), []
    for _ in range(min(count, int((~taken).sum()))):
        gains = np.where(taken, -1, np.maximum(likeness - covered, 0).sum(axis=1))
        chosen.append(best := int(gains.argmax()))
        taken[best], covered = True, np.maximum(covered, likeness[best])
    return chosen


def select_subjects(
    dataset_dir: str | Path | None,
    count: int = 5,
    checkpoint: str | Path | None = None,
    datalist: str | Path | None = None,
    labeled_patients: int | None = None,
    device: str | int = "auto",
) -> list[str]:
    """Say which subjects to label next, one a line. No label is read: that a subject has one is all that counts."""
    split = split_scans(dataset_dir, datalist, labeled_patients)
    done = {entry["subject"] for entry in (*split.labeled, *split.validation)}
    first_scans: dict[str, Entry] = {}
    for entry in (*split.labeled, *split.unlabeled):
        first_scans.setdefault(entry["subject"], entry)
    if not first_scans.keys() - done:
        raise InputError(f"{dataset_dir}: every subject has a label already")
    network = Model.load(checkpoint).network
    encoder = (network if hasattr(network, "encoder") else Model.load().network).get_submodule("encoder")
    assert isinstance(encoder, Encoder)
    encoder, load = encoder.to(choose_device(device)), EntryReader(None, 1)
    seen, faults = read_each(
        list(first_scans), lambda name: (name, appearance(load.read(dict(first_scans[name])), encoder))
    )
    for fault in (*split.faults, *faults):
        log.warning("Warning: passed over: %s", fault)
    names = [name for name, _ in seen]
    if not set(names) - done:
        raise InputError(f"{dataset_dir}: no unlabelled scan could be read")
    order = ranking(np.array([features for _, features in seen]), [name in done for name in names], count)
    log.info("To label next, of %d subjects without a label:", len(set(names) - done))
    chosen = [names[index] for index in order]
    print(*chosen, sep="\n")
    return chosen
