from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from monai.networks import one_hot

from scripts.inference import WindowInferer
from scripts.inference.boxes import Box

from ..helpers import ACDC_ANATOMY


def reader(slices):
    """A network that reads each pixel's class off its value."""
    assert slices.shape[-1] % 16 == slices.shape[-2] % 16 == 0
    return 20 * one_hot(slices.round(), 4)


@pytest.mark.parametrize("seed", range(12))
def test_every_pixel_comes_back_to_its_place(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(44, 120, 2)
    top, left = rng.integers(0, (rows - 40, columns - 40))  # anywhere, up to the image's edge
    scan = torch.zeros(1, 2, 7, rows, columns)
    scan[..., top + 12 : top + 24, left + 10 : left + 26] = torch.from_numpy(rng.integers(1, 4, (2, 7, 12, 16))).float()
    scan[:, :, 0, top + 12 : top + 16, left : left + 40] = 1  # wider than the window, in a slice that is not scouted
    inferer = WindowInferer(window=[32, None][seed % 2], views=int(rng.integers(1, 9)))
    network = partial(reader)
    network.anatomy = replace(ACDC_ANATOMY, upright=seed % 3 == 0, joined=seed % 5 > 0)
    probabilities = inferer(scan, network)
    assert torch.equal(probabilities.argmax(1), scan.long())
    torch.testing.assert_close(probabilities.sum(1), torch.ones_like(scan))


def test_a_box_cuts_anywhere_even_wholly_outside_the_image():
    rng = np.random.default_rng(0)
    image = torch.rand(2, 5, 7)
    padded = np.pad(image, [(0, 0), (20, 20), (20, 20)])
    for top, left, height, width in rng.integers((-15, -15, 1, 1), 12, (300, 4)).tolist():
        expected = padded[:, 20 + top : 20 + top + height, 20 + left : 20 + left + width]
        np.testing.assert_array_equal(Box(top, left, height, width).cut(image), expected)


def test_a_heart_outside_the_middle_slices_or_none_at_all():
    scan = torch.zeros(1, 1, 10, 100, 100)
    assert not WindowInferer(32)(scan, reader).argmax(1).any()
    scan[:, :, 0, 5:15, 80:90] = 3
    assert torch.equal(WindowInferer(32)(scan, reader).argmax(1), scan.long())


def passes_over(scan):
    """The LV's probabilities by frame and slice, and how many slices the network saw. A pixel's value is its logit."""
    seen = []

    def network(slices):
        seen.append(len(slices))
        return torch.cat([0 * slices + 10, 0 * slices, 0 * slices, slices], dim=1)

    return WindowInferer(None, views=4)(scan, network)[0, 3, :, :, 8, 8], sum(seen)


def test_a_doubtful_slice_gets_more_views():
    scan = torch.zeros(1, 2, 3, 16, 16)
    scan[..., 4:12, 4:12] = torch.tensor([20.0, 20, 10])[:, None, None]
    probabilities, passes = passes_over(scan)
    torch.testing.assert_close(probabilities, torch.tensor([[1, 1, 0.5]] * 2), atol=1e-3, rtol=0)
    assert passes == 2 * (4 + 4 + 16)


def beating(slices=3):
    """Frames 19, 0 and 1 are the fullest, and 9, 10 and 11 the emptiest."""
    scan = torch.zeros(1, 20, slices, 16, 16)
    scan[:, :, :3, 4:12, 4:12] = 20
    scan[:, [19, 0, 1], 0, 3:13, 3:13], scan[:, 9:12, :2, :8] = 20, 0
    return scan


@pytest.mark.parametrize(
    ("frames", "side", "further"), [([19, 0, 1], 8, 3 * 5), ([9, 10, 11], 8, 3 * 5), ([5], 8, 0), ([19, 0, 1], 1, 0)]
)
def test_a_cine_has_further_passes_only_where_a_slice_that_matters_is_in_doubt_at_an_extreme(frames, side, further):
    scan = beating()
    scan[:, frames, 2] = 0
    scan[:, frames, 2, 4 : 4 + side, 4 : 4 + side] = 10
    assert passes_over(scan)[1] == 20 * 3 + further


def test_frames_of_a_plateau_that_are_sure_and_disagree_get_further_passes():
    scan = beating()
    scan[:, 19, 2] = 0
    assert passes_over(scan)[1] == 20 * 3 + 3 * 5


def test_slices_beyond_the_heart_are_predicted_in_few_frames_unless_one_of_them_shows_it():
    scan = beating(slices=5)
    probabilities, passes = passes_over(scan)
    assert passes == 20 * 3 + (4 + 2) * 2  # the key frames, and the other two of the fullest
    assert probabilities[:, 3:].max() < 0.001
    scan[:, 17:, 3, 4:12, 4:12] = 20
    assert passes_over(scan)[0][15:, 3].round().tolist() == [0, 0, 1, 1, 1]
