import numpy as np
import pytest
import torch

from scripts.core.anatomy import IGNORED, Structures
from scripts.training import CutMix, RandomAppearance, RandomScanner, RandomWarp, Sampler, Schedule
from scripts.training.batches.batch import Batch
from scripts.training.batches.scanners import CHANGES
from scripts.training.batches.volumes import Volume


def blocks(count, side):
    """A batch whose image and entropy both spell out its label."""
    label = torch.randint(4, (count, side // 16, side // 16)).repeat_interleave(16, 1).repeat_interleave(16, 2)
    return Batch(label[:, None] / 3, label, label.float(), count)


@pytest.mark.parametrize("seed", range(4))
def test_image_label_and_entropy_move_together(seed):
    torch.manual_seed(seed)
    batch = blocks(4, 112)
    warped = RandomWarp(64, angle=0.78, zoom=1.28, stretch=1.1, elastic=3)(batch)
    assert ((warped.image[:, 0] * 3 - warped.label).abs() < 0.01).float().mean() > 0.85
    torch.testing.assert_close(warped.image[:, 0] * 3, warped.entropy)
    assert not torch.equal(warped.label, batch.label[:, 24:88, 24:88])


def test_the_papers_augmentation_is_the_eight_turns_and_flips():
    square = torch.rand(32, 32)
    batch = Batch(square.expand(100, 1, 32, 32), torch.zeros(100, 32, 32).long(), torch.zeros(100, 32, 32), 100)
    views = [np.rot90(side, turns) for side in (square.numpy(), square.numpy().T) for turns in range(4)]
    found = [[np.allclose(image[0].numpy(), v, atol=1e-4) for v in views] for image in RandomWarp(32)(batch).image]
    assert np.all(np.sum(found, axis=1) == 1)
    assert np.all(np.any(found, axis=0))


def test_upright_squares_are_neither_turned_nor_mirrored():
    batch = Batch(torch.rand(20, 1, 32, 32), torch.zeros(20, 32, 32).long(), torch.zeros(20, 32, 32), 20)
    torch.testing.assert_close(RandomWarp(32, upright=True)(batch).image, batch.image, atol=1e-4, rtol=0)


def test_appearance_changes_each_image_in_its_own_way_and_no_label():
    one = blocks(1, 48)
    batch = Batch(one.image.expand(6, -1, -1, -1), one.label.expand(6, -1, -1), one.entropy, 6)
    changed = RandomAppearance(1.7, 1.4, 0.3, 1.5, 0.05, chance=1.0)(batch)
    assert len({image.sum().item() for image in changed.image}) == 6
    assert 0 <= changed.image.min() <= changed.image.max() <= 1
    assert torch.equal(changed.label, batch.label)
    torch.testing.assert_close(RandomAppearance(1.7, 1.4, 0.3, 1.5, 0.05, chance=0.0)(batch).image, batch.image)


@pytest.mark.parametrize("factor", [0.45, 0.7, 1.2])
def test_a_contraction_scales_the_cavity_and_keeps_the_muscle(factor):
    radius = torch.hypot(*torch.meshgrid(torch.arange(160.0) - 70, torch.arange(160.0) - 90, indexing="ij"))
    label = ((radius < 32) * 2 + (radius < 24)).expand(4, -1, -1)
    batch = Batch(label[:, None] / 3, label, torch.zeros(4, 160, 160), 4)
    for warped in RandomWarp(160, cavity=(factor, factor), cavity_chance=1.0)(batch).label:
        assert (warped == 3).sum().item() == pytest.approx(np.pi * (24 * factor) ** 2, rel=0.04)
        assert (warped == 2).sum().item() == pytest.approx(np.pi * (32**2 - 24**2), rel=0.04)


def test_only_an_lv_is_contracted_whatever_its_value():
    label = (torch.hypot(*torch.meshgrid([torch.arange(64.0) - 32] * 2, indexing="ij")) < 20).long()[None]
    warp = RandomWarp(64, cavity=(0.5, 0.5), cavity_chance=1.0)
    for names, share in ((["LV", "MYO"], 0.25), (["aorta", "b", "c"], 1)):
        batch = Batch(label[:, None].float(), label, label.float(), 1, structures=Structures(names))
        assert warp(batch).label.sum() / label.sum() == pytest.approx(share, abs=0.02)


def test_ignored_pixels_move_with_the_image():
    batch = blocks(4, 112)
    batch.label = batch.label.where(batch.label != 2, IGNORED)
    warped = RandomWarp(64, angle=0.78)(batch)
    assert set(warped.label.unique().tolist()) == {0, 1, 3, IGNORED}
    assert (warped.image[:, 0][warped.label == IGNORED] * 3).median() == pytest.approx(2)


def test_a_slice_with_no_cavity_is_not_contracted():
    batch = Batch(torch.rand(3, 1, 32, 32), torch.ones(3, 32, 32).long(), torch.zeros(3, 32, 32), 3)
    warped = RandomWarp(32, cavity=(0.5, 0.5), cavity_chance=1.0)(batch)
    torch.testing.assert_close(*(x.image.flatten(1).sort().values for x in (warped, batch)), atol=1e-4, rtol=0)


def test_unlabelled_slices_change_more():
    batch = Batch(torch.full((400, 1, 16, 16), 0.5), torch.zeros(400, 16, 16).long(), torch.zeros(400, 16, 16), 200)
    spread = RandomAppearance(1, 1, 0, 0.1, 0.05, chance=0.5, unlabeled_strength=2)(batch).image.std((1, 2, 3))
    assert spread[:200].mean().item() == pytest.approx(0.5 * 0.025, rel=0.25)
    assert spread[200:].mean().item() == pytest.approx(1.0 * 0.05, rel=0.15)


@pytest.mark.parametrize("seed", range(8))
def test_cutmix_pastes_one_rectangle_into_unlabelled_slices_only(seed):
    torch.manual_seed(seed)
    label = torch.arange(4)[:, None, None].expand(4, 40, 40)
    left_out = torch.tensor([[False, True, False, False], [False] * 4])
    mixed = CutMix(1.0)(Batch(label[:, None].float(), label, label.float(), 2, left_out))
    assert torch.equal(mixed.label[:2], label[:2])
    assert torch.equal(mixed.image[:, 0], mixed.label)
    assert torch.equal(mixed.entropy, mixed.label)
    for index in (2, 3):
        pasted = mixed.label[index] != index
        height, width = pasted.any(1).sum(), pasted.any(0).sum()
        assert pasted.sum() == height * width
        assert 10 <= min(height, width) <= max(height, width) <= 28
        assert 0 not in mixed.label[index]  # the slice whose label lacks the RV


class Pool(list):
    @property
    def volumes(self):
        return self


@pytest.mark.parametrize(("progress", "unlabeled"), [(0, 1), (0.5, 2), (1, 4)])
def test_every_step_draws_both_kinds_around_the_heart(progress, unlabeled):
    label = torch.zeros(2, 80, 90, dtype=torch.uint8)
    label[:, 60:70, 10:20] = 3
    pools = [Pool([Volume(torch.full((2, 80, 90), value), label)]) for value in (0.25, 0.75)]
    sampler = Sampler(*pools, 8, Schedule("linear", 0.5), window=9, near_heart=1, jitter=2, transform=lambda b: b)
    batch = sampler.draw(progress, torch.device("cpu"))
    assert batch.image[:, 0, 8, 8].tolist() == [0.25] * (8 - unlabeled if progress else 8) + [0.75] * unlabeled
    assert batch.unlabeled == unlabeled
    assert (batch.label == 3).sum((1, 2)).tolist() == [100] * (8 if progress else 9)


@pytest.mark.parametrize("change", CHANGES)
def test_each_scanner_effect_changes_the_image(change):
    label = blocks(1, 96).label[:, None]
    image = torch.tensor([0.4, 0.8, 0.2, 0.9])[label]
    changed = torch.cat([change(image, label) for _ in range(5)])
    assert 1e-3 < (changed - image).abs().mean() < 0.4


def test_another_scanner_leaves_the_labels_and_the_range():
    batch = blocks(40, 48)
    changed = RandomScanner(2.0)(batch)
    assert torch.equal(changed.label, batch.label)
    assert 0 <= changed.image.min() < changed.image.max() <= 1
    assert not torch.equal(changed.image, batch.image)
    assert RandomScanner(0.0)(batch) is batch
