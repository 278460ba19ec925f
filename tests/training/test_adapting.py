"""Adapting without a label, and the before and after of every run from initial weights."""

import json
import shutil

import numpy as np
import pytest
import torch

from scripts.cli import main
from scripts.inference.stored import read_description

from ..helpers import flags, part, refused, rows, save, tiny, train, workflow
from ..phantoms import phantom

SETTINGS = {key: value for key, value in tiny().items() if key in ("batch_size", "precision", "device")}


def comparison(run):
    return json.loads((run / "comparison.json").read_text())


@pytest.fixture(scope="module")
def washed_out(tmp_path_factory):
    """Scans without labels, whose tissues are all bright beside their padding."""
    folder = tmp_path_factory.mktemp("washed")
    for seed in range(30, 34):
        image = phantom(seed)[0] + 400
        image[:8] = 0
        save(folder / f"w{seed}.nii", image if seed > 30 else np.stack([image] * 6, axis=-1))
    return folder


def test_adapt_needs_no_label_and_finds_what_the_scans_need(washed_out, trained, tmp_path, capsys):
    with refused("no training scan has a label", "uavit adapt"):
        train(washed_out, tmp_path)
    initial, run = shutil.copytree(trained, tmp_path / "initial"), tmp_path / "run"
    fitted = {"coverage": 0.9, "patients": 10, "widths": {"lv_mass_g": 0.2}, "high_doubt": 0.3}
    (initial / "model.json").write_text(json.dumps(read_description(initial) | {"calibration": fitted}))
    settings = {"initial_weights": initial, "output_dir": run, "steps_per_epoch": 20}
    main(["adapt", str(washed_out), *flags(SETTINGS | settings)])
    description = json.loads((run / "model.json").read_text())
    assert description["preprocessing"]["floor"] == 3
    assert description["calibration"] == fitted | {"inherited": True}
    assert (description["training"]["labeled_patients"], description["training"]["unlabeled_patients"]) == (0, 4)
    assert float(rows(run / "history.csv")[0]["consistency_loss"]) > 0
    change = comparison(run)
    assert (change["dice"], change["worse"], len(change["subjects"])) == (None, [], 4)
    assert capsys.readouterr().out.splitlines()[-1].startswith(f"Use the new weights, {run / 'model.pt'}")
    assert (run / "comparison.png").exists()


def test_new_structures_cannot_be_adapted_to_without_a_label(washed_out, trained, tmp_path):
    with refused("no training scan has a label"):
        main(["adapt", str(washed_out), *flags({"initial_weights": trained, "label_order": "LV,SCAR"})])


def test_adapting_keeps_the_statistics(small, trained, tmp_path):
    settings = {"initial_weights": trained, "compare": False}
    flow = workflow(small, tmp_path, ["adapt.json"], labeled_patients=0, **settings)
    before = {key: value.clone() for key, value in part(flow, "network").state_dict().items()}
    part(flow, "train#trainer").run()
    changed = [key for key, value in part(flow, "teacher").state_dict().items() if not torch.equal(value, before[key])]
    assert ("masks.refine.1.weight" in changed, [key for key in changed if "running" in key]) == (True, [])


@pytest.mark.parametrize(("patients", "early", "late", "weight"), [(0, (0, 8), (0, 8), 1), (3, (8, 1), (6, 2), 0.25)])
def test_labels_come_first_if_there_are_any(small, trained, tmp_path, patients, early, late, weight):
    flow = workflow(small, tmp_path, ["adapt.json"], initial_weights=trained, labeled_patients=patients, batch_size=8)
    trainer = part(flow, "train#trainer")
    trainer.state.iteration = 1
    trainer.sampler.unlabeled.renew(trainer)
    batches = [trainer.sampler.draw(progress, trainer.state.device) for progress in (0.1, 0.6)]
    assert [(batch.labeled, batch.unlabeled) for batch in batches] == [early, late]
    assert (trainer.consistency_weight(0.6), trainer.method.dice) == (weight, False)
    assert bool(part(flow, "warp").cavity_chance) == (not patients)  # it would draw ES as the lab draws ED


@pytest.mark.parametrize("held_out", [True, False])
@pytest.mark.parametrize("rate", [1e-6, 0.05])
def test_a_run_that_does_harm_says_so(phantoms, trained, tmp_path, capsys, held_out, rate):
    scans = shutil.copytree(
        phantoms, tmp_path / "scans", ignore=shutil.ignore_patterns(*["*005*_gt*"] * (not held_out))
    )
    settings = {"learning_rate": rate, "keep_statistics": True, "epochs": 1, "steps_per_epoch": 5}
    run = train(scans, tmp_path / "run", initial_weights=trained, **settings)
    change, harmed = comparison(run), rate > 1e-3
    assert (bool(change["worse"]), "WORSE" in capsys.readouterr().out) == (harmed, harmed)
    if held_out:
        expected = [float(rows(folder / "history.csv")[-1]["val_dice"]) for folder in (trained, run)]
        assert change["dice"] == pytest.approx(expected, abs=0.01)
        assert harmed or change["errors"]["lv_edv_ml"]["before"] < 20  # of about 100 ml
        assert change["use"] == ("initial" if harmed else "new")
        assert (run / "comparison.html").read_text().count("<td>Dice</td>") == 1  # the initial weights saw the others
    else:
        assert change["dice"] is None
