"""Choosing what to label: subjects that stand for many others, above all for those that the model doubts."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist
from tqdm import tqdm

from .anatomy import LabelOrder, anatomy_of, parse_label_order
from .faults import InputError
from .flags import Kind
from .inference.model import Model
from .measures.subjects import measure_subject
from .networks.encoder import Encoder
from .results.records import make_record
from .scans.entries import EntryReader
from .scans.preparing import resize_slices
from .scans.scan import Scan
from .scans.splits import split_scans

log = logging.getLogger("uavit")

FRAMES = 4  # of a cine
DEPTHS = (0.25, 0.5, 0.75)  # of the slices that the encoder sees
SIDE = 160
MOST_COMPARED = 2000  # subjects that stand for all in a larger folder


class Traits(NamedTuple):
    appearance: np.ndarray  # the encoder's mean token
    sizes: np.ndarray  # the log of each structure's largest and smallest volume
    doubt: float
    recognised: bool  # whether the model found what it knows


@torch.no_grad()
def _appearance(scan: Scan, encoder: Encoder) -> np.ndarray:
    stack = scan.voxels[0]
    low, high = np.percentile(stack, (0.5, 99.5))
    slices = np.clip((stack[[int(depth * len(stack)) for depth in DEPTHS]] - low) / max(high - low, 1e-12), 0, 1)
    squares = resize_slices(torch.from_numpy(slices).float(), (SIDE, SIDE))[:, None]
    return encoder(squares.to(encoder.mean.device)).mean((0, 1, 2)).cpu().numpy()


def traits_of(scans: Sequence[Scan], model: Model, predict: bool = True, **settings: Any) -> Traits:
    """Of one subject. A network with no encoder goes by the masks alone."""
    encoder = getattr(model.network, "encoder", None)
    appearance = _appearance(scans[0], encoder) if encoder else np.zeros(1)
    if not predict:
        return Traits(appearance, np.zeros(1), 1.0, False)
    anatomy = anatomy_of(model.network)
    records = [make_record(model.predict_scan(scan, **settings), anatomy) for scan in scans]
    row, _, flags = measure_subject(records)
    units = [record.voxel_ml or 0.02 for record in records]
    volumes = [[n * unit for n in f.voxels.values()] for r, unit in zip(records, units, strict=True) for f in r.frames]
    sizes = np.log(np.concatenate([np.max(volumes, axis=0), np.min(volumes, axis=0)]) + 0.1 * np.max(volumes) + 1e-9)
    return Traits(appearance, sizes, row["doubt"], all(flag.kind != Kind.NOT_SHORT_AXIS for flag in flags))


def _scaled(features: Sequence[np.ndarray]) -> np.ndarray:
    """To a total variance of 1, so that each kind of feature counts the same."""
    centred = np.array(features) - np.mean(features, axis=0)
    return centred / max(np.sqrt(centred.var(axis=0).sum()), 1e-9)


def ranking(traits: Sequence[Traits], labelled: Sequence[bool], count: int) -> list[int]:
    """Indices of up to `count` subjects that are not `labelled`, the most useful first.

    Each in turn is the one that adds most to how well every subject is covered by its nearest labelled or chosen one
    (greedy facility location). A subject counts by its doubt. A model that recognises under half of them has no say.
    """
    features, weights = _scaled([own.appearance for own in traits]), np.ones(len(traits))
    if np.mean([own.recognised for own in traits]) >= 0.5:
        features = np.hstack([features, _scaled([own.sizes for own in traits])])
        weights = np.array([own.doubt for own in traits]) ** 2
    compared = np.linspace(0, len(traits), min(len(traits), MOST_COMPARED), endpoint=False).astype(int)
    distances = cdist(features, features[compared], "sqeuclidean")
    likeness = np.exp(-2 * distances / max(distances.mean(), 1e-9))
    taken = np.array(labelled, dtype=bool)
    covered, chosen = likeness[taken].max(axis=0, initial=0), []
    for _ in range(min(count, int((~taken).sum()))):
        gains = np.where(taken, -1, np.maximum(likeness - covered, 0) @ weights[compared])
        chosen.append(best := int(gains.argmax()))
        taken[best], covered = True, np.maximum(covered, likeness[best])
    return chosen


def select_subjects(
    dataset_dir: str | Path | None,
    count: int = 5,
    checkpoint: str | Path | None = None,
    label_order: LabelOrder | None = None,
    datalist: str | Path | None = None,
    labeled_patients: int | None = None,
    **settings: Any,
) -> list[str]:
    """Say which subjects to label next, one a line. No label is read: that a subject has one is all that counts."""
    split, model = split_scans(dataset_dir, datalist, labeled_patients), Model.load(checkpoint)
    predict = label_order is None or bool(parse_label_order(label_order).among(anatomy_of(model.network).learnt))
    done = {entry["subject"] for entry in (*split.labeled, *split.validation)}
    subjects, load = defaultdict(list), EntryReader(None, FRAMES)
    for entry in (*split.labeled, *split.unlabeled):
        subjects[entry["subject"]].append(entry)
    if not subjects.keys() - done:
        raise InputError(f"{dataset_dir}: every subject has a label already")
    traits, faults = {}, list(split.faults)
    for name, entries in tqdm(subjects.items(), desc="Looking", unit="subject", leave=False, disable=None):
        try:
            traits[name] = traits_of([load.read(dict(entry)) for entry in entries], model, predict, **settings)
        except InputError as error:
            faults.append(str(error))
    for fault in faults:
        log.warning("Warning: passed over: %s", fault)
    if not traits.keys() - done:
        raise InputError(f"{dataset_dir}: no unlabelled scan could be read")
    if np.mean([own.recognised for own in traits.values()]) < 0.5:
        log.info("The weights do not know these structures, so the choice goes by the images alone.")
    names = list(traits)
    chosen = [names[index] for index in ranking(list(traits.values()), [name in done for name in names], count)]
    log.info("To label next, of %d subjects without a label:", len(traits.keys() - done))
    print(*chosen, sep="\n")
    return chosen
