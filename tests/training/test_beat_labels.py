"""What the beat tells the teacher, on hearts of squares whose answers can be counted."""

import math

import numpy as np
import pytest
import torch
from monai.networks import one_hot

from scripts.core.anatomy import Anatomy, Structures
from scripts.training import UncertaintyMask
from scripts.training.batches.beat_labels import beat_labels

from ..helpers import ACDC_ANATOMY, part, save, workflow

SIDES = np.array([8, 12, 16, 18, 20, 20])  # of the LV at ED, from the apex


def beat(es_scale=0.6):
    mask = np.zeros((2, len(SIDES), 48, 64), np.uint8)
    for frame, scale in zip(mask, (1, es_scale), strict=True):
        for piece, side in zip(frame, (SIDES * scale / 2).round().astype(int), strict=True):
            piece[20 - side : 28 + side, 16 - side : 44 + side] = 1
            piece[20 - side : 28 + side, 36 - side : 44 + side] = 2
            piece[24 - side : 24 + side, 40 - side : 40 + side] = 3
    return mask


def sure_of(mask):
    return one_hot(torch.from_numpy(mask.copy())[None], 4, dim=0).float()


def labels_of(probabilities, slice_mm=10.0, anatomy=ACDC_ANATOMY, clean=True):
    return beat_labels(probabilities, np.zeros(probabilities.shape[1:3], bool), slice_mm, anatomy, clean)


@pytest.mark.parametrize("base_first", [False, True])
@pytest.mark.parametrize("es_first", [False, True])
@pytest.mark.parametrize(("slice_mm", "es_scale", "left"), [(10, 0.6, 1), (5, 0.6, 2), (25, 0.6, 0), (10, 0.96, 0)])
def test_the_rv_leaves_the_slices_at_the_base_as_the_heart_empties(base_first, es_first, slice_mm, es_scale, left):
    mask = beat(es_scale)
    expected = mask.copy()
    expected[1, 6 - left :][mask[1, 6 - left :] == 1] = 0
    order = (slice(None, None, -1 if es_first else 1), slice(None, None, -1 if base_first else 1))
    labels = labels_of(sure_of(mask[order]), slice_mm)
    np.testing.assert_array_equal(labels.mask[order], expected)
    assert labels.entropy.max() < 0.3
    assert sorted(np.arange(6)[order[1]][labels.telling]) == ([5 - left, 6 - left] if left else [])


def test_one_frame_and_other_organs_keep_every_slice():
    mask = beat()
    np.testing.assert_array_equal(labels_of(sure_of(mask[1:])).mask, mask[1:])
    np.testing.assert_array_equal(labels_of(sure_of(mask), slice_mm=None).mask, mask)
    other = Anatomy(Structures("abc"), ("a", "b", "c"), ("a", "b", "c"), (), joined=True)
    np.testing.assert_array_equal(labels_of(sure_of(mask), anatomy=other).mask, mask)


@pytest.mark.parametrize(("chance", "drawn", "entropy"), [(0.5, True, 0), (0.33, False, 0.634), (0.1, False, 0.325)])
def test_a_structure_that_is_left_out_of_a_slice_has_the_entropy_of_its_chance(chance, drawn, entropy):
    mask = beat()[:1]
    probabilities, place = sure_of(mask), mask == 1
    place[:, :-1] = False
    probabilities[0, place], probabilities[1, place] = 1 - chance, chance
    labels = labels_of(probabilities)
    np.testing.assert_array_equal(labels.mask, mask if drawn else mask * ~place)
    np.testing.assert_allclose(labels.entropy, entropy * place, atol=0.005)


@pytest.mark.parametrize(("chance", "drawn", "doubt"), [(0.65, True, False), (0.55, False, True), (0.2, False, False)])
def test_at_es_a_wide_end_slice_must_be_surer_than_at_ed(chance, drawn, doubt):
    mask = beat()
    probabilities, place = sure_of(mask), np.zeros(mask.shape, bool)
    place[1, -1] = mask[1, -1] == 1
    probabilities[0, place], probabilities[1, place] = 1 - chance, chance
    labels = labels_of(probabilities, slice_mm=None)
    np.testing.assert_array_equal(labels.mask, mask if drawn else mask * ~place)
    np.testing.assert_array_equal(labels.entropy > 0.6, place & doubt)


@pytest.mark.parametrize("base_first", [False, True])
def test_the_slice_past_a_structures_apex_is_not_taught_as_background(base_first):
    mask = np.pad(beat(0.96), ((0, 0), (2, 2), (0, 0), (0, 0)))
    mask[:, 2][mask[:, 2] == 1] = 0  # the RV ends one slice before the LV
    expected = np.zeros(mask.shape, bool)
    expected[:, 1], expected[:, 2] = mask[:, 2] > 0, mask[:, 3] == 1
    order = (slice(None), slice(None, None, -1 if base_first else 1))
    labels = labels_of(sure_of(mask[order]))
    np.testing.assert_array_equal(labels.mask[order], mask)
    np.testing.assert_array_equal(labels.entropy[order] > 0.6, expected)


def test_a_slice_whose_cavity_grows_as_the_heart_empties_is_not_trusted():
    mask = beat()
    mask[1, 1] = mask[0, 3]
    entropy = labels_of(sure_of(mask)).entropy
    assert entropy[:, 1].min() == pytest.approx(math.log(4), abs=1e-3)
    assert np.median(np.delete(entropy, 1, axis=1), axis=(2, 3)).max() == 0


def test_without_cleaning_the_labels_are_the_likeliest_classes_and_the_doubt_is_the_same():
    mask = np.pad(beat(), ((0, 0), (1, 0), (0, 0), (0, 0)))
    plain, cleaned = labels_of(sure_of(mask), clean=False), labels_of(sure_of(mask))
    np.testing.assert_array_equal(plain.mask, mask)
    np.testing.assert_array_equal(plain.entropy, cleaned.entropy)
    assert (plain.telling, plain.entropy.any(), (cleaned.mask != mask).any()) == ([], True, True)


def test_a_heart_that_does_not_taper_has_no_base_to_descend():
    mask = beat()[:, [4] * 6]
    np.testing.assert_array_equal(labels_of(sure_of(mask)).mask, mask)


@pytest.mark.parametrize(("off", "expected"), [("clean_labels", (False, True)), ("uncertainty_mask", (True, False))])
def test_cleaning_and_doubt_each_have_a_switch(pair, tmp_path, off, expected):
    flow = workflow(pair, tmp_path, **{off: False})
    [mask] = [handler for handler in part(flow, "train#handlers") if isinstance(handler, UncertaintyMask)]
    assert (part(flow, "train#teacher_labels").clean, mask.enabled) == expected


@pytest.mark.parametrize(
    ("kinds", "descends"), [("d", True), ("s", False), ("dss", True), ("dsss", False), ("e", False)]
)
def test_the_base_descends_only_if_the_labs_own_labels_show_it(tmp_path, kinds, descends):
    """In a label the RV's base descends, or stays, or only ED is drawn."""
    for patient, kind in enumerate(kinds):
        mask = beat()
        mask[1, -1][mask[1, -1] == 1] = kind == "s"
        for phase, frame in zip(("ED",) if kind == "e" else ("ED", "ES"), mask, strict=False):
            noise = np.random.default_rng(patient).random(frame.shape)
            save(tmp_path / "scans" / f"p{patient}_{phase}.nii", (frame + noise).T)
            save(tmp_path / "scans" / f"p{patient}_{phase}_gt.nii", frame.T)
    assert part(workflow(tmp_path / "scans", tmp_path / "run"), "train#teacher_labels").descends is descends
