from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from scripts.inference import Maskd
from scripts.inference.masks import keep_largest

from ..helpers import ACDC_ANATOMY


def test_clean_up_keeps_one_heart_and_one_of_each_structure():
    mask = np.zeros((3, 12, 12), dtype=np.uint8)
    mask[:2, :6, :6], mask[:2, 1:4, 1:4], mask[2, 6, 6] = 2, 3, 2  # the last touches at a corner
    expected = mask.copy()
    mask[0, 9:, 9:] = 1
    mask[0, 5, 5], expected[0, 5, 5] = 3, 0
    np.testing.assert_array_equal(keep_largest(mask, ACDC_ANATOMY), expected)
    expected[0, 5, 5] = 3
    np.testing.assert_array_equal(keep_largest(mask, replace(ACDC_ANATOMY, single_part=("MYO",))), expected)
    np.testing.assert_array_equal(keep_largest(mask, replace(ACDC_ANATOMY, single_part=(), joined=False)), mask)


def heart(frames=1):
    """Probabilities of five slices, each with 100 pixels of RV beside 100 of LV."""
    probabilities = torch.zeros(4, frames, 5, 20, 30)
    probabilities[1, ..., 5:15, 5:15] = probabilities[3, ..., 5:15, 15:25] = 1
    return probabilities


def masked(probabilities, rv_log_odds=(9,) * 5, clean_up=True, anatomy=ACDC_ANATOMY):
    probabilities[0] = 1 - probabilities[1:].sum(0)
    areas = probabilities[1:].sum((3, 4)).permute(1, 2, 0).numpy()
    presence = np.full_like(areas, 9)
    presence[..., 0] = rv_log_odds
    evidence = {"presence": presence, "areas": areas, "depth_cm": np.nan * areas}
    scan = SimpleNamespace(blank=np.zeros(areas.shape[:2], bool))
    return Maskd(clean_up)({"pred": probabilities, "scan": scan, "evidence": evidence, "anatomy": anatomy})


def counts(case, value):
    return (case["mask"] == value).sum((2, 3)).tolist()


def test_the_stack_removes_a_sure_slice_and_restores_a_faint_one():
    probabilities = heart()
    probabilities[1, 0, 4] *= 0.3
    assert counts(masked(probabilities.clone(), (-9, 9, 9, 9, 9), clean_up=False), 1) == [[100, 100, 100, 100, 0]]
    case = masked(probabilities, (-9, 9, 9, 9, 9))
    assert (counts(case, 1), counts(case, 3)) == ([[0, 100, 100, 100, 100]], [[100] * 5])


def test_a_structure_that_may_be_in_parts_is_drawn_as_its_pixels_say():
    probabilities = heart()
    probabilities[1, 0, 2] *= 0.3
    case = masked(probabilities, (-9, 9, 9, 9, 9), anatomy=replace(ACDC_ANATOMY, single_part=("MYO", "LV")))
    assert counts(case, 1) == [[100, 100, 0, 100, 100]]


def test_an_unsure_slice_shows_in_the_uncertainty_and_keeps_its_volume():
    case = masked(heart(), (-1e-4, 9, 9, 9, 9))
    assert counts(case, 1) == [[0, 100, 100, 100, 100]]
    assert case["uncertainty"][0, :2, 10, 10] == pytest.approx([np.log(2), 0], abs=1e-3)
    assert (case["ends"].chance[0, 0, 0], case["ends"].voxels[0, 0, 0]) == (pytest.approx(0.5, abs=1e-3), 100)


def test_a_slice_between_sure_ones_is_sure():
    assert masked(heart(), (9, 9, -1, 9, 9))["ends"].chance[0, :, 0].tolist() == [1] * 5


@pytest.mark.parametrize("stray", [0, 7, 19])
def test_a_stray_frame_is_drawn_as_its_neighbours_are(stray):
    probabilities = heart(20)
    probabilities[3, stray, :, :, 15:] = 1
    assert counts(masked(probabilities), 3) == [[100] * 5] * 20


def test_a_slice_that_is_held_is_drawn_in_every_frame_of_a_cine():
    probabilities = heart(20)
    probabilities[1, 5:11, 4] = 0
    assert counts(masked(probabilities), 1) == [[100] * 5] * 20


@pytest.mark.parametrize("frames", [2, 10, 25, 50])
def test_a_true_beat_keeps_its_extremes(frames):
    probabilities = torch.zeros(4, frames, 5, 80, 80)
    radii = 25 + 5 * torch.cos(2 * torch.pi * torch.arange(frames) / frames)
    distance = torch.hypot(*torch.meshgrid([torch.arange(80) - 39.7] * 2, indexing="ij"))
    probabilities[3] = (2 * (radii[:, None, None, None] - distance)).sigmoid()
    areas = np.array(counts(masked(probabilities, (-9,) * 5), 3))
    assert (areas.max(), areas.min()) == pytest.approx((np.pi * 30**2, np.pi * 20**2), rel=0.015)
