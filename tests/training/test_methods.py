import math

import pytest
import torch

from scripts.core.anatomy import Structures
from scripts.training import methods
from scripts.training.batches.batch import Batch

from ..helpers import rows, same_weights, segment, train

BASELINES = ["mean_teacher", "uncertainty_aware", "entropy_minimization", "adversarial", "co_training"]
STUDENT, TEACHER = [0.5, 0.25, 0.125, 0.125], [0.25, 0.25, 0.25, 0.25]
SQUARES = 0.25**2 + 2 * 0.125**2


def uniform(probabilities, count=1):
    return torch.tensor(probabilities).view(1, 4, 1, 1).expand(count, 4, 16, 16)


def step(second_view=TEACHER):
    """One labelled slice and one unlabelled, of which the mask keeps the upper half."""
    mask = torch.zeros(1, 16, 16)
    mask[:, :8] = 1
    target = uniform(TEACHER).clone()
    target[:, :, 8:] = uniform(STUDENT)[:, :, 8:]
    batch = Batch(
        torch.rand(2, 1, 16, 16), torch.zeros(2, 16, 16).long(), torch.zeros(2, 16, 16), 1, None, target, mask
    )
    logits = torch.cat([uniform(TEACHER), uniform(STUDENT)]).log()
    return methods.Step(batch, logits, lambda slices: uniform(second_view).log())


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (methods.MeanTeacher(), SQUARES / 4 / 2),
        (methods.UncertaintyAware(), (0.25 + 2 * 0.125) / 2),
        (methods.UncertaintyAware(squared=True), SQUARES / 2),
        (methods.EntropyMinimization(), 1.75 / 2),  # in bits
        (methods.CoTraining(), SQUARES / 4),
        (methods.PseudoLabels(dice=False), math.log(2)),
        (methods.PseudoLabels(wall_dice=True), (math.log(2) + (4 - 2 * 0.5 / (0.25 + 1)) / 4) / 2),
        (methods.PseudoLabels(), (math.log(2) + (3 - 2 * 0.5 / (0.25 + 1)) / 4) / 2),
    ],
)
def test_unlabelled_losses(method, expected):
    assert method.loss(step()).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("names", [("a", "b", "c"), ("RV", "MYO", "SCAR")])
def test_dice_counts_every_structure_where_no_wall_encloses_a_cavity(names):
    given = step()
    given.batch.structures = Structures(names)
    assert methods.PseudoLabels().loss(given) == methods.PseudoLabels(wall_dice=True).loss(given)


def test_co_training_compares_the_same_pixels():
    image = torch.rand(2, 1, 16, 16)
    batch = Batch(image, torch.zeros(2, 16, 16).long(), torch.zeros(2, 16, 16), 1)

    def pixelwise(slices):
        return slices * torch.arange(4.0).view(1, 4, 1, 1)

    assert methods.CoTraining().loss(methods.Step(batch, pixelwise(image), pixelwise)).item() < 1e-12


def test_adversarial_loss_and_its_discriminator():
    frozen = methods.Adversarial(learning_rate=0.0)
    frozen.discriminator[-2].weight.data.zero_()
    frozen.discriminator[-2].bias.data.fill_(math.log(0.2 / 0.8))  # labelled with probability 0.2
    assert frozen.loss(step()).item() == pytest.approx(-math.log(0.2))
    learning = methods.Adversarial(learning_rate=1e-3)
    losses = [learning.loss(step()).item() for _ in range(60)]
    assert losses[-1] > 2 * losses[0]  # it has seen through a student that does not change


@pytest.mark.parametrize("method", [None, *BASELINES])
def test_the_unlabelled_loss_moves_the_weights(pair, tmp_path, method):
    overlays = [f"methods/{method}.json"] if method else []
    settings = {"epochs": 1, "steps_per_epoch": 2, "tau#offset": 2.0}
    weighted = train(pair, tmp_path / "with", overlays, **settings)
    assert not same_weights(weighted, train(pair, tmp_path / "zero", overlays, **settings, **{"lambda#scale": 0}))


@pytest.mark.parametrize("paper", [[], ["paper.json"]], ids=["default", "paper"])
@pytest.mark.parametrize("network", ["segmenter", "unet", "enet"])
@pytest.mark.parametrize("method", ["supervised", *BASELINES])
def test_every_method_runs_on_every_network(pair, tmp_path, method, network, paper):
    overlays = [*paper, f"methods/{method}.json", f"networks/{network}.json"]
    train(pair, tmp_path, overlays, epochs=1, steps_per_epoch=2)
    [row] = rows(tmp_path / "history.csv")
    assert bool(row["consistency_loss"]) == (method != "supervised")
    segment(pair / "b.nii", tmp_path / "masks", tmp_path)
    assert len(list(tmp_path.glob("masks/*_seg.nii.gz"))) == 1
