"""Equation 1, the EMA teacher and its uncertainty, watched inside the trainer that `paper.json` builds."""

import copy
import json
import math
import shutil

import numpy as np
import pytest
import torch
from ignite.engine import Events
from monai.engines import IterationEvents

from scripts.core.events import StepEvents
from scripts.networks import ENet, Segmenter, UNet
from scripts.networks.stochastic import add_noise, monte_carlo
from scripts.training.losses import cross_entropy_dice

from ..helpers import part, save, workflow
from ..phantoms import phantom


def floats(network):
    return {key: value.clone() for key, value in network.state_dict().items() if value.is_floating_point()}


def test_equation_1(pair, tmp_path):
    flow = workflow(pair, tmp_path, ["paper.json"], alpha=0.7, **{"tau#offset": 2.0})
    trainer, seen = part(flow, "train#trainer"), []
    trainer.network.register_forward_hook(lambda module, _, out: seen.append(out.detach()) if module.training else None)

    @trainer.on(Events.ITERATION_COMPLETED)
    def check():
        batch, logits = trainer.state.batch, seen[-1]
        supervised = cross_entropy_dice(logits[:2], batch.label[:2])
        consistency = (logits[2:].softmax(1) - batch.target).abs().sum() / (2 * 2 * 32 * 32)
        weight = math.exp(-5 * (1 - (len(seen) - 1) / 6) ** 2)
        assert consistency > 0.001
        assert trainer.state.output["loss"] == pytest.approx((0.7 * supervised + weight * consistency).item(), rel=1e-5)

    trainer.run()
    assert len(seen) == 6


@pytest.mark.parametrize(
    ("overlays", "settings", "decays"),
    [
        (["paper.json"], {"ema_decay": 0.78}, [0, 1 / 2, 2 / 3, 3 / 4, 0.78, 0.78]),
        ([], {"ema_horizon": 0.5}, [0, 1 / 3, 1 / 2, 3 / 5, 2 / 3, 5 / 7]),
    ],
)
def test_the_teacher_is_the_moving_average_and_gets_no_gradient(pair, tmp_path, overlays, settings, decays):
    flow = workflow(pair, tmp_path, overlays, **settings)
    trainer, teacher, students = part(flow, "train#trainer"), part(flow, "teacher"), []
    trainer.add_event_handler(IterationEvents.MODEL_COMPLETED, lambda: students.append(floats(trainer.network)))
    trainer.run()
    expected = students[0]
    for decay, student in zip(decays, students, strict=True):
        expected = {key: decay * expected[key] + (1 - decay) * student[key] for key in student}
    torch.testing.assert_close(floats(teacher), expected)
    assert any(not torch.allclose(expected[key], students[-1][key]) for key in expected)
    assert all(parameter.grad is None and not parameter.requires_grad for parameter in teacher.parameters())


def test_the_teacher_starts_from_weights_loaded_at_the_start(pair, tmp_path):
    flow = workflow(pair, tmp_path, epochs=1, steps_per_epoch=1)
    trainer, teacher, first = part(flow, "train#trainer"), part(flow, "teacher"), []
    trainer.add_event_handler(Events.STARTED, lambda: trainer.network.transformer.class_tokens.data.fill_(0.5))
    trainer.add_event_handler(StepEvents.BATCH_DRAWN, lambda: first.append(teacher.transformer.class_tokens.clone()))
    trainer.run()
    assert (first[0] == 0.5).all()


def test_the_mask_is_the_entropy_of_eight_different_passes_under_tau(pair, tmp_path):
    flow = workflow(pair, tmp_path, ["paper.json"], teacher_noise=0.0, **{"tau#offset": 1.0, "tau#scale": 0.5})
    trainer, outputs, shares = part(flow, "train#trainer"), [], []
    part(flow, "teacher").register_forward_hook(lambda module, _, out: outputs.append(out))

    @trainer.on(StepEvents.BATCH_DRAWN)
    def check():
        assert len(outputs) == trainer.state.iteration  # one batched call a step
        passes = outputs[-1].softmax(1).view(9, 2, 4, 32, 32)
        assert all(not torch.allclose(passes[a], passes[b]) for a in range(9) for b in range(a))
        uncertainty = torch.distributions.Categorical(passes[1:].mean(0).movedim(1, -1)).entropy()
        tau = 1.0 + 0.5 * math.exp(-5 * (1 - (trainer.state.iteration - 1) / 6) ** 2)
        clear = (uncertainty - tau).abs() > 1e-5
        assert torch.equal(trainer.state.batch.mask.bool()[clear], (uncertainty < tau)[clear])
        assert torch.equal(trainer.state.batch.target, passes[0])
        shares.append(trainer.state.output["kept_share"])

    trainer.run()
    assert any(0 < share < 1 for share in shares)


@pytest.mark.parametrize("build", [lambda: Segmenter("test_vit", depth=1), UNet, ENet])
def test_monte_carlo_passes_differ_and_leave_the_statistics_alone(build):
    network, slices = build().eval(), torch.rand(2, 1, 32, 32)
    before = copy.deepcopy(network.state_dict())
    with monte_carlo(network):
        assert not torch.equal(network(slices), network(slices))
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(network(slices), network(slices))


def test_input_noise_is_clipped():
    noise = add_noise(torch.zeros(100_000), 0.1)
    assert noise.abs().max().item() == pytest.approx(0.2)
    assert noise.std().item() == pytest.approx(0.0959, abs=0.001)  # of a normal clipped at two deviations


def cines(folder, patients, frames):
    for number in range(patients):
        save(
            folder / f"c{number}.nii",
            np.stack([phantom(20 + number, n / frames)[0] for n in range(frames)], axis=-1)[24:-24, 16:-16, :3],
        )
    return folder


@pytest.mark.parametrize(("steps", "patients", "volumes"), [(8, 2, 4), (24, 6, 12), (60, 6, 30)])
def test_the_teacher_reaches_every_patient_and_then_other_frames(small, tmp_path, steps, patients, volumes):
    scans = cines(shutil.copytree(small / "phantom001", tmp_path / "scans" / "phantom001").parent, 6, frames=6)
    settings = {"epochs": 1, "steps_per_epoch": steps, "teacher_interval": 2 if steps == 60 else 10}
    flow = workflow(scans, tmp_path / "run", **settings)
    trainer, bank, seen = part(flow, "train#trainer"), part(flow, "train#teacher_labels"), set()
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: seen.update(x["index"] for x in bank.labels))
    trainer.run()
    assert (len({index // 6 for index in seen}), len(seen)) == (patients, volumes)
    recorded = json.loads((tmp_path / "run" / "model.json").read_text())["training"]
    assert (recorded["unlabeled_patients"], recorded["unlabeled_volumes"]) == (patients, volumes)
    assert not any("image" in x or x["scan"].voxels.size for x in part(flow, "train#unlabeled_dataset").data)


def test_a_method_that_draws_from_the_pool_has_few_volumes_at_hand(small, tmp_path):
    flow = workflow(small, tmp_path, ["paper.json"], steps_per_epoch=11, **{"train#unlabeled_pool#capacity": 2})
    trainer, pool, held = part(flow, "train#trainer"), part(flow, "train#unlabeled_pool"), []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: held.append(set(pool.at_hand)))
    trainer.run()
    assert (max(map(len, held)), set.union(*held)) == (2, {0, 1, 2, 3})


def test_teacher_labels_cover_every_scan_and_stay_few(small, tmp_path):
    flow = workflow(small, tmp_path, steps_per_epoch=12, **{"train#teacher_labels#capacity": 2})
    trainer, bank, held = part(flow, "train#trainer"), part(flow, "train#teacher_labels"), []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: held.append([x["index"] for x in bank.labels]))
    trainer.run()
    assert sorted(map(sorted, held[:8:4])) == [[0, 1], [2, 3]]  # each patient's two frames together
    assert max(map(len, held)) == 2


def test_frames_on_other_grids_are_labelled_apart(small, tmp_path):
    scans = shutil.copytree(small / "phantom001", tmp_path / "scans" / "phantom001").parent
    save(scans / "ann_ED.nii", phantom(20)[0])
    save(scans / "ann_ES.nii", phantom(20, 1.0)[0][4:])
    pool = part(workflow(scans, tmp_path / "run"), "train#unlabeled_pool")
    assert sorted(pool.beat_at(turn, 0) for turn in range(2)) == [[0], [1]]


@pytest.mark.parametrize(("progress", "labeled", "unlabeled"), [(0.0, 8, 1), (0.2, 8, 1), (0.4, 7, 1), (1.0, 2, 6)])
def test_an_unlabelled_slice_takes_a_labelled_ones_place_only_once_it_counts(
    pair, tmp_path, progress, labeled, unlabeled
):
    trainer = part(workflow(pair, tmp_path, batch_size=8, ramp=1.0), "train#trainer")
    trainer.state.iteration = 1
    trainer.sampler.unlabeled.renew(trainer)
    batch = trainer.sampler.draw(progress, trainer.state.device)
    assert (batch.labeled, batch.unlabeled) == (labeled, unlabeled)


@pytest.mark.parametrize(("labeled", "counts"), [(1, (2, 6)), (3, (2, 6)), (4, (4, 4))])
def test_a_few_labelled_patients_leave_more_of_a_batch_to_the_unlabelled(small, tmp_path, labeled, counts):
    flow = workflow(small, tmp_path, labeled_patients=labeled, batch_size=8, ramp=0.3)
    share = part(flow, "unlabeled_share")(1.0)
    assert (8 * (1 - share), 8 * share) == counts
