"""What a scan's label says in a model's terms."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..core.anatomy import IGNORED, Anatomy, Structures
from ..inference.prediction import Prediction
from ..measures.record import Record
from ..scans.scan import Scan
from ..study.records import make_record


def was_trained_on(scan: Scan, description: Mapping[str, Any]) -> bool:
    """Whether the weights of this `model.json`, or those that they started from, learnt a label of this scan."""
    learnt_from = set(description.get("training", {}).get("labeled_frames", ()))
    return scan.label is not None and not learnt_from.isdisjoint(scan.label.frame_digests)


def scored_structures(scan: Scan, anatomy: Anatomy) -> Structures:
    """The structures that the model has learnt and the label speaks for."""
    label = scan.label
    assert label is not None
    return Structures(name for name in label.structures.among(anatomy.learnt) if name not in label.unlabelled)


def label_record(scan: Scan, anatomy: Anatomy) -> Record | None:
    """None for a label that gives no volumes: it leaves slices out, or has none of the model's structures."""
    label, scored = scan.label, scored_structures(scan, anatomy)
    if not label or not scored or (label.values == IGNORED).all(axis=(2, 3)).any():
        return None
    anatomy = anatomy.in_order(scored)
    mask = label.structures.values_in(scored)[label.values] * (label.values != IGNORED)
    return make_record(Prediction(scan, anatomy, mask), anatomy)


def label_records(scans: Sequence[Scan], anatomy: Anatomy) -> list[Record]:
    """Of those of a subject's scans whose labels give volumes."""
    return [record for scan in scans if scan.label and (record := label_record(scan, anatomy))]
