import numpy as np
import pytest
import torch

from scripts.inference import Maskd
from scripts.inference.masks import keep_largest


def test_clean_up_keeps_one_heart_and_one_of_each_structure():
    mask = np.zeros((3, 12, 12), dtype=np.uint8)
    mask[:2, :6, :6], mask[:2, 1:4, 1:4], mask[2, 6, 6] = 2, 3, 2  # the last touches at a corner
    expected = mask.copy()
    mask[0, 9:, 9:] = 1
    mask[0, 5, 5], expected[0, 5, 5] = 3, 0
    np.testing.assert_array_equal(keep_largest(mask), expected)


def heart(rv_probabilities):
    """Probabilities of a heart that narrows from slice 1 to the last. The RV's edge is in doubt in every slice."""
    probabilities = torch.zeros(4, len(rv_probabilities) + 1, 40, 40)
    for index, probability in enumerate(rv_probabilities, 1):
        side = 20 - 2 * index
        probabilities[1, index, 5 : 5 + side, 20 - side : 20] = 0.6
        probabilities[1, index, 6 : 4 + side, 21 - side : 19] = probability
        probabilities[3, index, 5 : 5 + side, 20:30] = 1
    probabilities[0] = 1 - probabilities.sum(0)
    return probabilities


def mask_of(probabilities, clean_up=True):
    data = {"pred": probabilities[:, None], "blank": np.zeros((1, probabilities.shape[1]), dtype=bool)}
    return Maskd(clean_up)(data)["mask"][0]


@pytest.mark.parametrize("apex_first", [False, True])
@pytest.mark.parametrize(
    ("rv_probabilities", "trimmed"),
    [
        ([0.9, 1, 1, 1, 1], True),
        ([0.99, 1, 1, 1, 1], False),
        ([0.9, 0.95, 0.95, 0.95, 0.95], False),  # a hard scan, not a doubtful slice
        ([1, 1, 1, 1, 0.7], False),  # the apex
        ([0.9, 1, 1], False),  # too few slices to tell the base
    ],
)
def test_a_doubtful_rv_is_removed_from_the_base_only(rv_probabilities, trimmed, apex_first):
    probabilities = heart(rv_probabilities)
    raw = probabilities.argmax(0).numpy()
    expected = raw.copy()
    if trimmed:
        expected[1][raw[1] == 1] = 0
    order = list(range(len(raw)))[:: -1 if apex_first else 1]
    np.testing.assert_array_equal(mask_of(probabilities[:, order]), expected[order])
    np.testing.assert_array_equal(mask_of(probabilities[:, order], clean_up=False), raw[order])
