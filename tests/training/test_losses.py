import math

import pytest
import torch

from scripts.core.anatomy import IGNORED, Structures
from scripts.networks.stochastic import entropy
from scripts.training import PolynomialDecay, Schedule, SupervisedLoss
from scripts.training.losses import cross_entropy_dice, masked_consistency

from ..helpers import refused


def pixels(*probabilities):
    """One slice of one row, from each pixel's class probabilities."""
    return torch.tensor(probabilities).T[None, :, None]


STUDENT = pixels([0.7, 0.1, 0.1, 0.1], [0.2, 0.5, 0.2, 0.1])
TEACHER = pixels([0.4, 0.3, 0.2, 0.1], [0.1, 0.1, 0.1, 0.7])


@pytest.mark.parametrize(
    ("mask", "squared", "expected"),
    [
        ([1, 0], False, (0.3 + 0.2 + 0.1) / 2),
        ([1, 1], False, (0.6 + 0.1 + 0.4 + 0.1 + 0.6) / 4),
        ([0, 1], True, (0.01 + 0.16 + 0.01 + 0.36) / 2),
    ],
)
def test_equation_2(mask, squared, expected):
    loss = masked_consistency(STUDENT, TEACHER, torch.tensor([[mask]]).float(), squared)
    assert loss.item() == pytest.approx(expected, abs=1e-6)


def test_equation_3():
    cross_entropy = -(math.log(0.7) + math.log(0.5)) / 2
    # 2 sum(py) / (sum(p^2) + sum(y^2)) for the two classes present; the absent two score 0.
    dice = 1 - (2 * 0.7 / (0.49 + 0.04 + 1) + 2 * 0.5 / (0.01 + 0.25 + 1)) / 4
    loss = SupervisedLoss()(STUDENT.log(), torch.tensor([[[0, 1]]]))
    assert loss.item() == pytest.approx((cross_entropy + dice) / 2, abs=2e-4)


@pytest.mark.parametrize(
    "loss",
    [
        lambda logits, mask: masked_consistency(logits.softmax(1), TEACHER, mask),
        lambda logits, mask: cross_entropy_dice(logits, TEACHER.argmax(1), mask),
    ],
)
def test_an_all_uncertain_mask_gives_zero_loss_and_zero_gradient(loss):
    logits = STUDENT.log().requires_grad_()
    value = loss(logits, torch.zeros(1, 1, 2))
    value.backward()
    assert value.item() == 0
    assert not logits.grad.any()


@pytest.mark.parametrize("seed", range(5))
def test_masked_pixels_count_as_if_absent(seed):
    torch.manual_seed(seed)
    logits, label, mask = torch.randn(1, 4, 1, 60), torch.randint(4, (1, 1, 60)), torch.rand(1, 1, 60) < 0.5
    kept = mask.flatten()
    expected = cross_entropy_dice(logits[..., kept], label[..., kept])
    assert cross_entropy_dice(logits, label, mask.float()).item() == pytest.approx(expected.item(), abs=1e-6)


def test_a_structure_left_out_is_not_taught_as_background():
    label = torch.tensor([[[0, 2, 3]]])
    as_background = pixels([0.8, 0.1, 0.05, 0.05], [0.1, 0.1, 0.7, 0.1], [0.1, 0.1, 0.2, 0.6]).log()
    as_rv = as_background[:, [1, 0, 2, 3]]
    loss, no_rv = SupervisedLoss(), torch.tensor([[False, True, False, False]])
    merged = pixels([0.9, 0, 0.05, 0.05], [0.2, 0, 0.7, 0.1], [0.2, 0, 0.2, 0.6]).clamp_min(1e-20).log()
    for logits in (as_rv, as_background):
        assert loss(logits, label, no_rv).item() == pytest.approx(cross_entropy_dice(merged, label).item())
    assert loss(as_rv, label) > loss(as_background, label)
    never_knew = SupervisedLoss(known=["MYO", "LV"])
    assert never_knew(as_rv, label, no_rv) == loss(as_rv, label)


def test_scar_that_is_left_out_may_lie_in_the_wall_and_scar_that_is_absent_may_not():
    loss, label = SupervisedLoss(["LV", "MYO", "SCAR"]), torch.tensor([[[2, 0]]])
    loss.set_structures(Structures(["LV", "MYO", "SCAR"]))
    logits = pixels([0.1, 0.1, 0.2, 0.6], [0.7, 0.1, 0.1, 0.1]).log()
    in_wall = pixels([0.1, 0.1, 0.8, 0], [0.7, 0.1, 0.2, 0]).clamp_min(1e-20).log()
    in_background = pixels([0.9, 0.1, 0, 0], [0.9, 0.1, 0, 0]).clamp_min(1e-20).log()
    for left_out, merged, own in (([], logits, label), ([3], in_wall, label), ([2, 3], in_background, label - 1)):
        flags = torch.tensor([[value in left_out for value in range(4)]])
        own = own.clamp_min(0)
        assert loss(logits, own, flags).item() == pytest.approx(cross_entropy_dice(merged, own).item())


def test_ignored_pixels_count_as_if_absent():
    logits, label = torch.randn(1, 4, 1, 60), torch.randint(4, (1, 1, 60))
    expected = cross_entropy_dice(logits[..., 20:], label[..., 20:])
    label[..., :20] = IGNORED
    assert cross_entropy_dice(logits, label).item() == pytest.approx(expected.item(), abs=1e-6)


def test_entropy():
    found = entropy(pixels([0.25] * 4, [1.0, 0, 0, 0], [0.5, 0.5, 0, 0])).flatten()
    assert found.tolist() == pytest.approx([math.log(4), 0, math.log(2)])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("exponential", [0.0067379, 0.0600547, 0.2865048, 1]),  # equation 8
        ("linear", [0, 0.25, 0.5, 1]),  # equation 9
        ("cosine", [1, 0.8535534, 0.5, 0]),  # equation 10
        ("fixed", [1, 1, 1, 1]),
    ],
)
def test_schedules(shape, expected):
    assert [Schedule(shape)(t) for t in (0, 0.25, 0.5, 1)] == pytest.approx(expected, abs=1e-7)
    scaled = Schedule(shape, scale=0.6, offset=0.1, length=0.5)
    assert [scaled(t) for t in (0, 0.125, 0.25, 0.9)] == pytest.approx([0.1 + 0.6 * v for v in expected], abs=1e-7)


def test_an_unknown_schedule_is_refused():
    with refused("'sigmoid'", "exponential"):
        Schedule("sigmoid")


def test_learning_rate_decay():
    assert [PolynomialDecay(100)(step) for step in (0, 50, 100)] == pytest.approx([1, 0.5358867, 0])
    assert PolynomialDecay(1000, warmup_steps=30)(0) == pytest.approx(1 / 30)
