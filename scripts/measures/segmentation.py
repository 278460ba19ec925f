"""Segmentation metrics: per structure, and pooled over the foreground. The two are never mixed."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from monai.metrics.utils import get_mask_edges, get_surface_distance

from ..structures import class_of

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


def dice_of(mask: np.ndarray, label: np.ndarray, structures: Sequence[str]) -> float:
    """The mean Dice of `structures` in one volume."""
    return fmean(overlap(**confusion(mask == value, label == value))["dice"] for value in map(class_of, structures))


def score_volume(
    mask: np.ndarray, label: np.ndarray, spacing_mm: Sequence[float] | None, structures: Sequence[str]
) -> dict[str, Any]:
    """One row of `cases.csv`. Distances in mm are None if the voxel size is unknown."""
    row: dict[str, Any] = {"mean_dice": dice_of(mask, label, structures)}
    for structure in structures:
        ours, theirs = mask == class_of(structure), label == class_of(structure)
        gaps = distances(ours, theirs, spacing_mm) if spacing_mm else dict.fromkeys(DISTANCES)
        missing = {(True, True): None, (False, True): "prediction", (True, False): "label", (False, False): "both"}
        row |= {f"{structure}_{name}": value for name, value in overlap(**confusion(ours, theirs)).items()}
        row |= {f"{structure}_{name}_mm": value for name, value in gaps.items()}
        row[f"{structure}_missing_from"] = missing[bool(ours.any()), bool(theirs.any())]
    ours, theirs = np.isin(mask, [class_of(structure) for structure in structures]), label > 0
    pooled = confusion(ours, theirs) | distances(ours, theirs, (1.0, 1.0, 1.0))
    return row | {f"foreground_{name}": value for name, value in pooled.items()}


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def summarise(rows: Sequence[Mapping[str, Any]], structures: Sequence[str]) -> dict[str, Any]:
    """The content of `metrics.json`, from the rows of `score_volume`."""
    names = [*overlap(0, 0, 0, 0), *(f"{name}_mm" for name in DISTANCES)]
    scores = {s: {name: _mean([row[f"{s}_{name}"] for row in rows]) for name in names} for s in structures}
    scores["mean"] = {name: _mean([scores[s][name] for s in structures]) for name in names}
    pooled = overlap(*(sum(row[f"foreground_{count}"] for row in rows) for count in COUNTS))
    pooled |= {name: fmean(row[f"foreground_{name}"] for row in rows) for name in ("hd", "assd")}
    sides = ("prediction", "label", "both")
    return {
        "volumes": len(rows),
        "volumes_without_voxel_size": sum(row[f"{structures[0]}_hd_mm"] is None for row in rows),
        "per_structure": scores,
        "pooled_foreground": pooled,
        "missing_from": {
            s: {side: sum(row[f"{s}_missing_from"] == side for row in rows) for side in sides} for s in structures
        },
    }
