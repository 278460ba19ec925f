"""Convex ventricles in the teacher's labels, on shapes whose hulls can be counted."""

import numpy as np
import pytest
from scipy.spatial import Delaunay

from scripts.core.anatomy import Anatomy, Structures
from scripts.training.batches.beat_labels import beat_labels
from scripts.training.batches.convexity import made_convex

from ..helpers import ACDC_ANATOMY, part, save, workflow
from .test_beat_labels import beat, sure_of


def notched(mask, lv=True, rv=True):
    """A papillary muscle that is given to the wall, and a trabecula that is given to the background."""
    mask = mask.copy()
    if lv:
        mask[:, :, 22:26, 42:][mask[:, :, 22:26, 42:] == 3] = 2
    if rv:
        mask[:, :, 20:28, :20] = 0
    return mask


@pytest.mark.parametrize("names", [(), ("LV",), ("RV",), ("LV", "RV")])
def test_the_teacher_fills_the_notches_of_the_ventricles_that_are_convex(names):
    mask = beat(0.96)
    probabilities, blank = sure_of(notched(mask)), np.zeros(mask.shape[:2], bool)
    labels = beat_labels(probabilities, blank, None, ACDC_ANATOMY, convex=names)
    np.testing.assert_array_equal(labels.mask, notched(mask, "LV" not in names, "RV" not in names))


def test_the_rv_takes_nothing_from_the_septum_and_the_lv_nothing_from_a_scar():
    anatomy = Anatomy.usual(Structures(["RV", "MYO", "LV", "SCAR"]))
    mask = np.array([[1, 1, 1, 0, 3, 3, 3], [1, 2, 2, 0, 3, 4, 2], [1, 1, 1, 0, 3, 3, 3]], np.uint8)[None, None]
    assert made_convex(mask, ["RV", "LV"], anatomy)[0, 0, 1].tolist() == [1, 2, 2, 0, 3, 4, 3]


def test_a_line_a_pixel_and_a_stray_part_stay_as_they_are():
    mask = np.zeros((1, 3, 9, 9), np.uint8)
    mask[0, 0, 4, 2:7] = mask[0, 1, 4, 4] = mask[0, 2, :3, :3] = mask[0, 2, 8, 8] = 3
    np.testing.assert_array_equal(made_convex(mask, ["LV"], ACDC_ANATOMY), mask)


@pytest.mark.parametrize("seed", range(5))
def test_a_hull_is_what_a_triangulation_covers(seed):
    walk = np.random.default_rng(seed).integers(-1, 2, (80, 2)).cumsum(0) + 40
    mask = np.zeros((1, 1, 80, 80), np.uint8)
    mask[0, 0, *walk.T] = 3
    covered = Delaunay(walk).find_simplex(np.moveaxis(np.indices((80, 80)), 0, -1), tol=1e-9) >= 0
    np.testing.assert_array_equal(made_convex(mask, ["LV"], ACDC_ANATOMY)[0, 0] == 3, covered)


@pytest.mark.parametrize(("lv", "rv", "expected"), [(0, 0, ["LV", "RV"]), (1, 0, ["RV"]), (0, 1, ["LV"])])
def test_a_ventricle_is_made_convex_only_if_the_lab_draws_it_so(tmp_path, lv, rv, expected):
    label = notched(beat(), lv, rv)[0]
    save(tmp_path / "scans" / "p.nii", (label + np.random.default_rng(0).random(label.shape)).T)
    save(tmp_path / "scans" / "p_gt.nii", label.T)
    assert part(workflow(tmp_path / "scans", tmp_path / "run"), "train#teacher_labels").convex == expected
