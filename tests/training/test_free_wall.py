"""A thick free wall, on discs whose depths are known."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from scripts.core.anatomy import IGNORED, LV, MYO, RV, Structures
from scripts.training import RandomFreeWall
from scripts.training.batches.batch import Batch

from ..helpers import part, workflow

BLOOD, MUSCLE, FAT = 0.9, 0.3, 1.0


def hearts(wall, count=24):
    """An LV of radius 12 with a wall of so many pixels, and an RV against it, all in fat."""
    rows, columns = np.ogrid[:96, :96]
    from_lv, from_rv = np.hypot(rows - 48, columns - 62), np.hypot(rows - 48, columns - 40)
    label = np.select([from_lv < 12, from_lv < 12 + wall, from_rv < 28], [LV, MYO, RV])
    label = torch.from_numpy(label).expand(count, -1, -1)
    image = torch.tensor([FAT, BLOOD, MUSCLE, BLOOD])[label][:, None]
    return Batch(image, label, torch.zeros(label.shape), count)


def test_the_rv_loses_its_outer_edge_to_muscle_and_keeps_its_septum():
    torch.manual_seed(0)
    before = hearts(wall=10)
    after = RandomFreeWall(chance=1.0)(before)
    changed = after.label != before.label
    assert set(before.label[changed].tolist()) == {RV}
    assert set(after.label[changed].tolist()) == {0}
    depth = torch.from_numpy(ndimage.distance_transform_edt(before.label[0] > 0)).expand_as(changed)
    assert depth[changed].quantile(0.99) <= 6  # the wall is 4 pixels thicker than a thin one, and uneven
    assert changed[(depth <= 1) & (before.label == RV)].float().mean() > 0.6
    assert after.image[:, 0][changed].median() < (BLOOD + MUSCLE) / 2
    assert after.image[:, 0][after.label == RV].median() == BLOOD
    assert after.image.min() == MUSCLE


def test_the_free_wall_thickens_with_the_lvs():
    torch.manual_seed(0)
    lost = [(RandomFreeWall(1.0)(batch).label != batch.label).sum() for batch in map(hearts, (5, 8, 11))]
    assert lost[0] == 0
    assert 0 < 1.5 * lost[1] < lost[2]


@pytest.mark.parametrize("case", ["no chance", "no wall in the slice", "no RV among the structures", "ignored"])
def test_nothing_is_painted_without_a_reason(case):
    batch = hearts(wall=0 if case == "no wall in the slice" else 10, count=4)
    if case == "no RV among the structures":
        batch.structures = Structures(("SCAR", "MYO", "LV"))
    if case == "ignored":
        batch.label = batch.label.masked_fill(batch.label == 0, IGNORED)
    after = RandomFreeWall(float(case != "no chance"))(batch)
    assert torch.equal(after.label, batch.label)
    assert torch.equal(after.image, batch.image)


@pytest.mark.parametrize(("labeled", "known", "painted"), [(3, False, True), (4, False, False), (3, True, False)])
def test_only_a_few_labels_of_an_unknown_rv_need_it(small, tmp_path, request, labeled, known, painted):
    weights = request.getfixturevalue("trained") if known else None
    flow = workflow(small, tmp_path, labeled_patients=labeled, initial_weights=weights)
    steps = part(flow, "train#augmentation").transforms
    assert [bool(step.chance) for step in steps if isinstance(step, RandomFreeWall)] == [painted]
