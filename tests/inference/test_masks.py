from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from scripts.inference.boxes import Crop
from scripts.inference.masks import keep_largest
from scripts.inference.predictor import Postprocessing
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


def masked(probabilities, clean_up=True, anatomy=ACDC_ANATOMY, threshold=0.6):
    probabilities[0] = 1 - probabilities[1:].sum(0)
    frames, slices, rows, columns = probabilities.shape[1:]
    grid = grid_of(make_header((columns, rows, slices, frames), "f4", np.diag([-2.0, -2, -10, 1])))
    scan = SimpleNamespace(blank=np.zeros((frames, slices), bool), grid=grid, frames=range(frames))
    return Postprocessing(anatomy, clean_up, slice_threshold=threshold).prediction(scan, Crop.of_whole(probabilities))


def counts(case, value):
    return (case.mask == value).sum((2, 3)).tolist()


def test_a_faint_slice_is_drawn_in_the_middle():
    probabilities = heart()
    probabilities[1, 0, 2] *= 0.2
    assert counts(masked(probabilities.clone(), clean_up=False), 1) == [[100, 100, 0, 100, 100]]
    assert counts(masked(probabilities), 1) == [[100] * 5]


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


@pytest.mark.parametrize(("threshold", "drawn"), [(0.6, 100), (0.7, 0)])
def test_an_unsure_slice_is_drawn_whole_or_not_at_all_and_shows_in_the_uncertainty(threshold, drawn):
    probabilities = heart(2)
    probabilities[1, 1, 0] *= 0.65
    probabilities[3, 1, :, 5] = 0  # so that this frame is the emptier
    case = masked(probabilities, threshold=threshold)
    assert counts(case, 1) == [[100] * 5, [drawn, *[100] * 4]]
    entropy = -0.65 * np.log(0.65) - 0.35 * np.log(0.35)
    assert case.uncertainty[1, :2, 10, 10] == pytest.approx([entropy, 0], abs=0.04)
    assert [part[1, 0, 0] for part in case.ends] == pytest.approx([0.65, 100 - drawn], abs=0.01)


@pytest.mark.parametrize("stray", [0, 7, 19])
def test_a_stray_frame_is_drawn_as_its_neighbours_are(stray):
    probabilities = heart(20)
    probabilities[3, stray, :, :, 15:] = 1
    assert counts(masked(probabilities), 3) == [[100] * 5] * 20


@pytest.mark.parametrize("ed", [0, 7, 19])
def test_a_slice_that_is_seen_in_the_fullest_frame_alone_is_drawn_whole_there(ed):
    probabilities = torch.zeros(4, 20, 5, 20, 30)
    probabilities[1, ..., 5:15, 5:15] = 1
    for frame in range(20):
        probabilities[3, frame, :, 5:15, 15 : 25 - min(frame, 20 - frame, 5)] = 1
    probabilities[:, 1:, 4] = 0
    case = masked(probabilities.roll(ed, 1))
    rv, lv = (np.roll(counts(case, value), -ed, axis=0)[:, 4] for value in (1, 3))
    assert (rv[0], lv[0]) == (100, 100)
    assert not rv[2:-1].any() and not lv[2:-1].any()
    assert case.ends.chance[ed, 4, 2] < 0.5  # so that it is flagged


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
