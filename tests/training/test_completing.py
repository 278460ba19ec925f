"""What the initial weights add to labels, with a network whose probabilities are given."""

from unittest.mock import Mock

import pytest
import torch

from scripts.core.anatomy import IGNORED, Anatomy, Structures
from scripts.inference.boxes import Box, Crop
from scripts.training import CompleteLabels
from scripts.training.batches.volumes import Volume

NAMES = Structures(["RV", "MYO", "LV", "SCAR"])
# A pixel a row: its label, and the probabilities of background, RV, MYO, LV and SCAR.
PIXELS = [
    (0, [0.9, 0.1, 0.0, 0.0, 0.0]),
    (0, [0.2, 0.8, 0.0, 0.0, 0.0]),
    (0, [0.1, 0.2, 0.7, 0.0, 0.0]),  # a wall that the lab draws thinner
    (2, [0.0, 0.9, 0.1, 0.0, 0.0]),
    (2, [0.0, 0.0, 0.3, 0.0, 0.7]),
    (3, [0.0, 0.0, 0.3, 0.0, 0.7]),
    (IGNORED, [0.0, 1.0, 0.0, 0.0, 0.0]),
]


def completed(*left_out):
    label, probabilities = (torch.tensor(part) for part in zip(*PIXELS, strict=True))
    network = torch.nn.Linear(1, 1)
    network.anatomy = Anatomy.usual(NAMES)
    crop = Crop(probabilities.T.reshape(5, 1, 1, 1, 7), Box(0, 0, 1, 7), (1, 7))
    volumes = [
        Volume(torch.zeros(1, 1, 7), label.byte().view(1, 1, 7), None, (False, *(name in own for name in NAMES)))
        for own in left_out
    ]
    return CompleteLabels(network, Mock(predict_alike=lambda *_: crop))(volumes)[0]


@pytest.mark.parametrize(
    ("left_out", "expected"),
    [(["RV"], [0, 1, 1, 2, 2, 3, IGNORED]), (["RV", "SCAR"], [0, 1, 1, 2, 4, 3, IGNORED])],
)
def test_a_structure_that_no_label_has_takes_only_what_surrounds_it(left_out, expected):
    volume = completed(left_out, left_out)
    assert (volume.label.flatten().tolist(), any(volume.left_out)) == (expected, False)


def test_a_structure_that_some_label_has_is_learnt_from_that_alone():
    volume = completed(["RV"], [])
    assert (volume.label.flatten().tolist(), volume.left_out[1]) == ([label for label, _ in PIXELS], True)
