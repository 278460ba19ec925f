import math

import medpy.metric.binary as medpy
import numpy as np
import pytest

from scripts.core.anatomy import HEART
from scripts.evaluation.metrics import Comparison, confusion, distances, overlap, score_volume, summarise

from ..helpers import ACDC, needs_data, voxels
from ..phantoms import phantom

STRUCTURES = HEART
SPACING = (1.5, 1.7, 10.0)


def scored(mask, label, spacing_mm):
    return score_volume(Comparison(mask, label, HEART, np.ones(mask.shape, bool)), spacing_mm, HEART)


def real_pair():
    return [voxels(ACDC / "patient028" / f"patient028_frame{frame}_gt.nii.gz") for frame in ("01", "09")]


@pytest.mark.parametrize("value", [1, 2, 3])
@pytest.mark.parametrize(
    "pair", [lambda: (phantom(1)[1], phantom(1, 1.0)[1]), pytest.param(real_pair, marks=needs_data)]
)
def test_against_medpy(pair, value):
    mask, label = (volume == value for volume in pair())
    assert overlap(**confusion(mask, label)) | distances(mask, label, SPACING) == pytest.approx(
        {
            "dice": medpy.dc(mask, label),
            "iou": medpy.jc(mask, label),
            "accuracy": (mask == label).mean(),
            "precision": medpy.precision(mask, label),
            "sensitivity": medpy.sensitivity(mask, label),
            "specificity": medpy.specificity(mask, label),
            "rvd": abs(medpy.ravd(mask, label)),
            "hd": medpy.hd(mask, label, SPACING),
            "hd95": medpy.hd95(mask, label, SPACING),
            "assd": medpy.assd(mask, label, SPACING),
        },
        rel=1e-5,
    )


def test_missing_structures_are_scored_and_counted():
    mask, label = np.zeros((2, 3, 4, 12), dtype=np.uint8)
    label[1, 1, 1], mask[1, 2, 2] = 1, 2
    metrics = summarise([scored(mask, label, (2, 2, 2))], STRUCTURES)
    assert [metrics["per_structure"][name]["dice"] for name in (*STRUCTURES, "mean")] == pytest.approx([0, 0, 1, 1 / 3])
    assert [metrics["per_structure"][name]["hd95_mm"] for name in STRUCTURES] == [26, 26, 0]
    assert [metrics["per_structure"][name]["dice_where_present"] for name in STRUCTURES] == [0, None, None]
    assert [[k for k, n in metrics["missing_from"][name].items() if n] for name in STRUCTURES] == [
        ["prediction"],
        ["label"],
        ["both"],
    ]
    assert metrics["pooled_foreground"]["hd"] == pytest.approx(math.sqrt(2))


def test_pooling_counts_pixels_and_ignores_which_structure():
    small, large = np.zeros((2, 1, 4, 8), dtype=np.uint8)
    small[0, 0, :2], large[0, :2] = 1, 1
    metrics = summarise([scored(0 * small, small, None), scored(3 * large, large, None)], STRUCTURES)
    assert metrics["pooled_foreground"]["iou"] == pytest.approx(16 / 18)
    assert metrics["pooled_foreground"]["dice"] == pytest.approx(32 / 34)
    assert metrics["per_structure"]["RV"]["dice"] == 0
    assert metrics["per_structure"]["mean"]["hd95_mm"] is None
    assert metrics["volumes_without_voxel_size"] == 2
