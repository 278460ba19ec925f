"""How the teacher's uncertainty reaches the student."""

from types import SimpleNamespace

import pytest
import torch

from scripts.training.batches.uncertainty_forms import FORMS, unlike_neighbours

from ..helpers import part, refused, same_weights, train, workflow


def test_what_neither_neighbour_has_nearby_is_doubted():
    mask = torch.zeros(5, 40, 40, dtype=torch.uint8)
    for index in range(5):  # an outline that moves three pixels a slice is no cause for doubt
        mask[index, 2:22, 3 * index : 20 + 3 * index] = 1
    assert not unlike_neighbours(mask).any()
    mask[0, 30:34, 30:34], mask[2, 10:12, 14:16] = 2, 0  # a stray region in an end slice, and a hole
    expected = torch.zeros_like(mask, dtype=torch.bool)
    expected[0, 30:34, 30:34] = expected[2, 10:12, 14:16] = True
    assert torch.equal(unlike_neighbours(mask), expected)
    assert torch.equal(unlike_neighbours(mask.flip(0).mT), expected.flip(0).mT)
    assert not unlike_neighbours(mask[:2]).any()


def test_the_surer_of_two_slices_is_drawn_three_times_in_four(pair, tmp_path):
    entropy = torch.tensor([0.5, 0.1])[:, None, None].expand(2, 20, 20)
    volume = FORMS["slices"](torch.zeros(2, 20, 20), torch.ones(2, 20, 20), entropy)
    assert volume.doubts == pytest.approx([200 / 600, 40 / 600])
    sampler, source = part(workflow(pair, tmp_path), "train#sampler"), SimpleNamespace(volumes=[volume])
    assert sum(sampler._place(source)[1] for _ in range(2000)) == pytest.approx(1500, abs=70)


def test_each_form_changes_a_run_and_the_switch_turns_it_off(phantoms, trained, tmp_path):
    short = {"epochs": 1, "calibrate": False, "compare": False, "initial_weights": trained, "teacher_noise": 0.3}
    plain = train(phantoms, tmp_path / "plain", uncertainty_mask=False, **short)
    for form in ("neighbours", "slices"):
        assert not same_weights(plain, train(phantoms, tmp_path / form, uncertainty_form=form, **short))
    off = train(phantoms, tmp_path / "off", uncertainty_form="slices", uncertainty_mask="false", **short)
    assert same_weights(plain, off)
    with refused("uncertainty_form", "neighbours"):
        train(phantoms, tmp_path / "bad", uncertainty_form="variance")
