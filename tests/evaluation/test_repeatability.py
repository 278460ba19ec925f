import numpy as np
import pytest
from scipy import ndimage

from scripts.evaluation.repeatability import summarise_changes
from scripts.scans.perturbing import perturbed


def test_a_copy_is_turned_by_six_degrees_in_millimetres_and_keeps_its_areas():
    voxels, pixel_mm = np.zeros((1, 1, 100, 160), np.float32), (2.0, 1.25)
    voxels[..., 45:55, 30:46] = voxels[..., 45:55, 110:126] = 100
    [[copy]] = perturbed(voxels, pixel_mm, np.random.default_rng(0))
    parts, count = ndimage.label(copy > 50)
    first, second = sorted(ndimage.center_of_mass(copy, parts, [1, 2]), key=lambda centre: centre[1])
    down, across = np.subtract(second, first) * pixel_mm
    assert (count, np.hypot(down, across)) == (2, pytest.approx(100, abs=0.3))
    assert abs(np.degrees(np.arctan2(down, across))) == pytest.approx(6, abs=0.2)
    assert (copy[:20].std(), copy.sum()) == (pytest.approx(1, rel=0.05), pytest.approx(voxels.sum(), rel=0.02))


def test_changes_by_hand():
    pairs = [({("a", 1): 50, ("a", 2): 10}, {("a", 1): 46}), ({("a", 1): 10}, {("a", 1): 12})]
    assert summarise_changes(pairs) == {
        "a": {"values": 2, "lost": 1, "mean_change": 3, "largest_change": 4, "largest_change_percent": 20}
    }
