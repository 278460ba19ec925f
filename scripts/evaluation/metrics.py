"""Segmentation metrics: per structure, and pooled over the foreground. The two are never mixed."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from monai.metrics.utils import get_mask_edges, get_surface_distance

from ..core.anatomy import Structures

COUNTS = ("tp", "fp", "fn", "tn")
DISTANCES = ("hd", "hd95", "assd")


def confusion(mask: np.ndarray, label: np.ndarray) -> dict[str, int]:
    """Voxel counts of two boolean arrays."""
    tp, predicted, labelled = (int(np.count_nonzero(region)) for region in (mask & label, mask, label))
    return {"tp": tp, "fp": predicted - tp, "fn": labelled - tp, "tn": mask.size - predicted - labelled + tp}


def overlap(tp: int, fp: int, fn: int, tn: int) -> dict[str, float]:
    """Where a ratio is 0 / 0 it is 1 if mask and label agree, and else 0. RVD is absolute."""

    def ratio(part: int, total: int) -> float:
        return part / total if total else float(fp + fn == 0)

    return {
        "dice": ratio(2 * tp, 2 * tp + fp + fn),
        "iou": ratio(tp, tp + fp + fn),
        "accuracy": ratio(tp + tn, tp + fp + fn + tn),
        "precision": ratio(tp, tp + fp),
        "sensitivity": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "rvd": abs(fp - fn) / (tp + fn) if tp + fn else float(fp > 0),
    }


_SCORES = (*overlap(0, 0, 0, 0), *(f"{name}_mm" for name in DISTANCES))


def distances(mask: np.ndarray, label: np.ndarray, spacing: Sequence[float]) -> dict[str, float]:
    """Surface distances in the unit of `spacing`, over the surface voxels of both sides together.

    If only one side is empty, each is the diagonal of the volume, so that a miss never improves a mean.
    """
    if not (mask.any() and label.any()):
        worst = float(np.linalg.norm(np.multiply(mask.shape, spacing))) if mask.any() or label.any() else 0.0
        return dict.fromkeys(DISTANCES, worst)
    ours, theirs = (np.asarray(edges) for edges in get_mask_edges(mask, label))
    gaps = np.concatenate([get_surface_distance(a, b, spacing=spacing) for a, b in ((ours, theirs), (theirs, ours))])
    return {"hd": float(gaps.max()), "hd95": float(np.percentile(gaps, 95)), "assd": float(gaps.mean())}


class Comparison(NamedTuple):
    """One volume's mask beside its label, both with the values of `structures`."""

    mask: np.ndarray
    label: np.ndarray
    structures: Structures  # those that can be scored here
    counted: np.ndarray  # the voxels that the label speaks for; both arrays are 0 at the others

    def counts(self, name: str) -> dict[str, int]:
        value = self.structures.value(name)
        return confusion(self.mask[self.counted] == value, self.label[self.counted] == value)

    def dice(self) -> dict[str, float]:
        return {name: overlap(**self.counts(name))["dice"] for name in self.structures}


def score_volume(volume: Comparison, spacing_mm: Sequence[float] | None, columns: Sequence[str]) -> dict[str, Any]:
    """One row of `cases.csv`, for the structures in `columns`. What cannot be scored is None.

    Distances in mm need the voxel size, and a label of every slice.
    """
    row: dict[str, Any] = {"mean_dice": fmean(volume.dice().values())}
    for structure in columns:
        scores: dict[str, Any] = dict.fromkeys([*_SCORES, "missing_from"])
        if value := volume.structures.value(structure):
            ours, theirs = volume.mask == value, volume.label == value
            missing = {(True, True): None, (False, True): "prediction", (True, False): "label", (False, False): "both"}
            scores |= overlap(**volume.counts(structure)) | {"missing_from": missing[ours.any(), theirs.any()]}
            if spacing_mm and volume.counted.any(axis=(1, 2)).all():
                scores |= {f"{name}_mm": gap for name, gap in distances(ours, theirs, spacing_mm).items()}
        row |= {f"{structure}_{name}": score for name, score in scores.items()}
    ours, theirs = volume.mask > 0, volume.label > 0
    pooled = confusion(ours[volume.counted], theirs[volume.counted]) | distances(ours, theirs, (1.0, 1.0, 1.0))
    return row | {f"foreground_{name}": value for name, value in pooled.items()} | {"sized": spacing_mm is not None}


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def summarise(rows: Sequence[Mapping[str, Any]], structures: Sequence[str]) -> dict[str, Any]:
    """The content of `metrics.json`, from the rows of `score_volume`."""
    scores = {s: {name: _mean([row[f"{s}_{name}"] for row in rows]) for name in _SCORES} for s in structures}
    for s in structures:
        present = [row[f"{s}_dice"] for row in rows if row[f"{s}_missing_from"] in (None, "prediction")]
        scores[s]["dice_where_present"] = _mean(present)
    scores["mean"] = {name: _mean([scores[s][name] for s in structures]) for name in scores[structures[0]]}
    pooled = overlap(*(sum(row[f"foreground_{count}"] for row in rows) for count in COUNTS))
    pooled |= {name: fmean(row[f"foreground_{name}"] for row in rows) for name in ("hd", "assd")}
    sides = ("prediction", "label", "both")
    return {
        "volumes": len(rows),
        "volumes_without_voxel_size": sum(not row["sized"] for row in rows),
        "per_structure": scores,
        "pooled_foreground": pooled,
        "missing_from": {
            s: {side: sum(row[f"{s}_missing_from"] == side for row in rows) for side in sides} for s in structures
        },
    }
