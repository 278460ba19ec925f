from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from scripts.inference.boxes import Crop
from scripts.inference.masks import keep_largest
from scripts.inference.predicting import make_prediction
from scripts.scans.formats.opened import make_header
from scripts.scans.grid import grid_of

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


def test_the_rv_is_what_lies_along_the_wall_however_large_a_stomach_is():
    mask = np.zeros((2, 40, 40), dtype=np.uint8)
    mask[:, 4:16, 4:16], mask[:, 7:13, 7:13], mask[:, 4:16, 2:4] = 2, 3, 1
    expected = mask.copy()
    for top in (16, 20):  # it touches the wall at a corner, or not at all
        mask = expected.copy()
        mask[:, top:, 16:] = 1
        np.testing.assert_array_equal(keep_largest(mask, ACDC_ANATOMY), expected)


def heart(frames=1):
    """Probabilities of five slices, each with 100 pixels of RV beside 100 of LV."""
    probabilities = torch.zeros(4, frames, 5, 20, 30)
    probabilities[1, ..., 5:15, 5:15] = probabilities[3, ..., 5:15, 15:25] = 1
    return probabilities


def masked(probabilities, clean_up=True, anatomy=ACDC_ANATOMY):
    probabilities[0] = 1 - probabilities[1:].sum(0)
    frames, slices, rows, columns = probabilities.shape[1:]
    grid = grid_of(make_header((columns, rows, slices, frames), "f4", np.diag([-2.0, -2, -10, 1])))
    scan = SimpleNamespace(blank=np.zeros((frames, slices), bool), grid=grid, frames=range(frames))
    return make_prediction(scan, Crop.of_whole(probabilities), anatomy, clean_up)


def counts(case, value):
    return (case.mask == value).sum((2, 3)).tolist()


def test_a_faint_slice_is_drawn_in_the_middle():
    probabilities = heart()
    probabilities[1, 0, 2] *= 0.2
    assert counts(masked(probabilities.clone(), clean_up=False), 1) == [[100, 100, 0, 100, 100]]
    case = masked(probabilities)
    assert (counts(case, 1), case.ends.share[0, :, 0].tolist()) == ([[100] * 5], [1] * 5)


def test_a_faint_slice_at_an_end_is_only_a_guess():
    probabilities = heart()
    probabilities[1, 0, 0] *= 0.2
    case = masked(probabilities)
    assert (counts(case, 1), counts(case, 3)) == ([[0, 100, 100, 100, 100]], [[100] * 5])
    assert (case.guess[0, 0] == 1).sum() == 100


def test_a_structure_that_may_be_in_parts_is_drawn_as_its_pixels_say():
    probabilities = heart()
    probabilities[1, 0, 2] *= 0.3
    case = masked(probabilities, anatomy=replace(ACDC_ANATOMY, single_part=("MYO", "LV")))
    assert counts(case, 1) == [[100, 100, 0, 100, 100]]


def test_an_unsure_slice_is_drawn_whole_counts_in_part_and_shows_in_the_uncertainty():
    probabilities = heart()
    probabilities[1, 0, 0] *= 0.5
    case = masked(probabilities)
    assert counts(case, 1) == [[100] * 5]
    assert case.uncertainty[0, :2, 10, 10] == pytest.approx([np.log(2), 0], abs=0.04)
    assert [part[0, 0, 0] for part in case.ends] == pytest.approx([0.5, 0.25, 0], abs=0.01)


@pytest.mark.parametrize("stray", [0, 7, 19])
def test_a_stray_frame_is_drawn_as_its_neighbours_are(stray):
    probabilities = heart(20)
    probabilities[3, stray, :, :, 15:] = 1
    assert counts(masked(probabilities), 3) == [[100] * 5] * 20


def test_a_slice_that_leaves_at_once_is_drawn_for_as_long_as_it_counts():
    probabilities = heart(20)
    probabilities[1, 5:16, 4] = 0
    probabilities[3, 9:12, :, 5] = 0  # end-systole
    case = masked(probabilities)
    shares = case.ends.share[:, 4, 0]
    assert 0 < shares[5] < shares[4] < 1
    assert [row[4] for row in counts(case, 1)] == (100 * (shares > 0)).tolist()


@pytest.mark.parametrize("frames", [2, 10, 25, 50])
def test_a_true_beat_keeps_its_extremes(frames):
    probabilities = torch.zeros(4, frames, 5, 80, 80)
    radii = 25 + 5 * torch.cos(2 * torch.pi * torch.arange(frames) / frames)
    distance = torch.hypot(*torch.meshgrid([torch.arange(80) - 39.7] * 2, indexing="ij"))
    probabilities[3] = (2 * (radii[:, None, None, None] - distance)).sigmoid()
    areas = np.array(counts(masked(probabilities), 3))
    assert (areas.max(), areas.min()) == pytest.approx((np.pi * 30**2, np.pi * 20**2), rel=0.015)


def test_a_slice_that_is_left_out_is_sized_by_the_guess_that_would_restore_it():
    probabilities = heart()
    probabilities[1, 0, 0] *= 0.2
    case = masked(probabilities)
    assert counts(case, 1) == [[0, *[100] * 4]]
    assert case.ends.voxels[0, 0, 0] == (case.guess[0, 0] == 1).sum() == 100
