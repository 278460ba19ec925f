"""A lab's own structures, from training to every command that follows it, and from Python."""

import json
import shutil
import sys

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.bundle import load

import scripts
from scripts.bundle.packaging import write_bundle
from scripts.cli import main

from .helpers import TINY, evaluate, part, refused, rows, save, segment, shell, train, voxels, workflow
from .phantoms import phantom

NAMES = ("LV", "MYO", "SCAR", "right side")


def scarred(seed):
    """A phantom with the values of `NAMES`. Those with an odd number have two bright scars."""
    image, label = phantom(seed)
    label = np.array([0, 4, 2, 1], dtype=np.uint8)[label]
    if seed % 2:
        scar = (label == 2) & (abs(np.arange(label.shape[0]) - np.argwhere(label == 1)[:, 0].mean()) < 7)[:, None, None]
        image[scar], label[scar] = 600, 3
    return image, label


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scarred")
    for seed in range(1, 8):
        for ending, array in zip(("", "_gt")[: 1 + (seed < 7)], scarred(seed), strict=False):
            save(folder / f"p{seed}{ending}.nii.gz", array)
    return folder


@pytest.fixture(scope="module")
def run(scans, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    settings = {key: value for key, value in TINY.items() if key.startswith(("teacher_v", "batch", "prec", "dev", "v"))}
    settings |= {"epochs": 1, "steps_per_epoch": 200, "teacher_interval": 40}
    model = scripts.train(scans, label_order=NAMES, initial_weights=trained, output_dir=folder, **settings)
    assert model.structures == NAMES
    return folder


def test_the_plan_is_said_and_stored_and_the_weights_keep_their_preprocessing(run):
    assert "Plan: pixels of 3.0 mm; windows of 48 pixels" in (run / "log.txt").read_text()
    description = json.loads((run / "model.json").read_text())
    assert (description["label_order"], description["network"]["classes"]) == (list(NAMES), 5)
    assert description["single_part"] == ["LV", "right side"]  # the scars cut the wall in two
    assert description["always_present"] == ["LV", "MYO", "right side"]


def test_every_command_follows_the_models_structures(scans, run, tmp_path):
    scores = json.loads((evaluate(scans, tmp_path / "scores", run) / "metrics.json").read_text())["per_structure"]
    assert list(scores) == [*NAMES, "mean"]
    assert min(scores[name]["dice_where_present"] for name in NAMES) > 0.55
    out = segment(scans, tmp_path / "out", run)
    table = {row["subject"]: row for row in rows(out / "measurements.csv")}
    counts = np.bincount(voxels(out / "p7_seg.nii.gz").ravel())
    expected = {"scar_ml": 0.04 * counts[3], "right_side_ml": 0.04 * counts[4], "lv_edv_ml": 0.04 * counts[1]}
    expected |= {"lv_mass_g": 0.042 * counts[2:4].sum(), "scar_percent": 100 * counts[3] / counts[2:4].sum()}
    assert {key: float(table["p7"][key]) for key in expected} == pytest.approx(expected, abs=0.01)
    assert float(table["p2"]["scar_percent"]) < 2 < 15 < float(table["p7"]["scar_percent"])
    assert "right side" in (out / "report.html").read_text()
    mask = nib.load(out / "p7_seg.nii.gz")
    save(out / "p7_seg.nii.gz", np.array([0, 1, 2, 2, 4], dtype=np.uint8)[np.asarray(mask.dataobj)], mask.affine)
    main(["measure", str(out)])
    [row] = [row for row in rows(out / "measurements.csv") if row["subject"] == "p7"]
    assert (row["scar_ml"], row["lv_mass_g"]) == ("0", table["p7"]["lv_mass_g"])


def test_its_bundle_names_them(run, tmp_path):
    bundle = write_bundle(tmp_path / "uavit", run)
    outputs = json.loads((bundle / "configs" / "metadata.json").read_text())["network_data_format"]["outputs"]["pred"]
    assert (outputs["num_channels"], list(outputs["channel_def"].values())) == (5, ["background", *NAMES])
    assert load("uavit", bundle_dir=tmp_path, device="cpu")(torch.rand(1, 1, 32, 32)).shape[1] == 5


def test_weights_without_scar_score_it_as_wall_and_refuse_names_that_they_lack(scans, trained, tmp_path):
    scores = json.loads((evaluate(scans, tmp_path / "scores", trained, label_order=NAMES) / "metrics.json").read_text())
    assert [scores["per_structure"][name]["dice"] is None for name in NAMES] == [False, False, True, True]
    with refused("label_order is a,b", "RV, MYO, LV"):
        scripts.segment(scans / "p1.nii.gz", checkpoint=trained, label_order="a,b")


@pytest.mark.parametrize(("settings", "kept"), [({}, "masks.refine.0.weight"), ({"decoder": "paper"}, None)])
def test_initial_weights_keep_the_class_tokens_of_the_names_that_they_know(scans, trained, tmp_path, settings, kept):
    network = part(workflow(scans, tmp_path, label_order=NAMES, initial_weights=trained, **settings), "network")
    ours, theirs = network.state_dict(), {k: v.float() for k, v in torch.load(trained / "model.pt").items()}
    assert torch.equal(ours["transformer.class_tokens"][0, :3], theirs["transformer.class_tokens"][0, [0, 3, 2]])
    assert network.definition["decoder"] == settings.get("decoder", "fine")
    assert all(torch.equal(ours[key], theirs[key]) for key in filter(None, (kept, "transformer.project.weight")))


@pytest.mark.parametrize("overlays", [["networks/unet.json", "methods/adversarial.json"], ["networks/enet.json"]])
def test_the_baselines_take_other_structures_too(scans, tmp_path, overlays):
    first = train(scans, tmp_path / "first", overlays, label_order=NAMES, epochs=1)
    brief = {"epochs": 1, "steps_per_epoch": 1, "val_interval": 2, "compare": False}
    again = train(scans, tmp_path / "again", overlays, label_order="LV,MYO,SCAR,RV", initial_weights=first, **brief)
    assert scripts.Model.load(again).structures == ("LV", "MYO", "SCAR", "RV")


def test_with_every_third_slice_labelled_fine_tuning_holds_and_scoring_counts_those_alone(phantoms, trained, tmp_path):
    scans = shutil.copytree(phantoms / "phantom001", tmp_path / "scans")
    for path in scans.glob("*_gt.nii.gz"):
        save(path, voxels(path) * (np.arange(6) % 3 == 1))
    tuned = train(scans, tmp_path / "run", initial_weights=trained, steps_per_epoch=30)
    assert "Labelled: 1 patients, 4 slices" in (tuned / "log.txt").read_text()
    assert rows(tuned / "history.csv")[0]["consistency_loss"]  # the other slices are unlabelled ones
    for folder, volume in ((phantoms / "phantom005", True), (scans, False)):
        [row] = rows(evaluate(folder, tmp_path / folder.name / "scores", tuned) / "subjects.csv")
        assert (float(row["mean_dice"]) > 0.75, bool(row["lv_edv_ml_label"])) == (True, volume)


def test_a_model_loads_once_and_its_results_save_and_plot(scans, run, tmp_path):
    model = scripts.Model.load(shutil.copytree(run, tmp_path / "weights"))
    shutil.rmtree(tmp_path / "weights")
    results = [model.predict(scans / "p7.nii.gz"), model.predict(scarred(7)[0], (2, 2, 10))]
    out = segment(scans / "p7.nii.gz", tmp_path / "out", run)
    for result in results:
        saved = nib.load(result.save(tmp_path / "saved"))
        np.testing.assert_array_equal(saved.dataobj, voxels(out / "p7_seg.nii.gz"))
        np.testing.assert_array_equal(result.affine, np.diag([2, 2, 10, 1]))
        assert [text.get_text() for text in result.plot().legends[0].texts] == list(NAMES)
    [expected] = rows(out / "measurements.csv")
    named = {"subject": "p7", "patient": "p7"}
    assert [row | named for row in rows(tmp_path / "saved" / "measurements.csv")] == [expected] * 2


def test_a_cohort_gives_rows_and_goes_on_past_a_bad_file(scans, run, tmp_path):
    paths = [shutil.copy(scans / "p1.nii.gz", tmp_path / name) for name in ("a.nii.gz", "@b.nii.gz", "other.nii.gz")]
    (bad := tmp_path / "bad.nii").write_text("?")
    with pytest.warns(UserWarning, match="bad.nii"):
        found = scripts.segment_all([*paths[:2], bad], tmp_path / "out", checkpoint=run)
    assert sorted(row["subject"] for row in found) == ["@b", "a", "bad"]
    assert [list(row) for row in found] == [list(row) for row in rows(tmp_path / "out" / "measurements.csv")]
    assert found[0]["scar_ml"] == found[1]["scar_ml"] > 0
    assert (found[2]["scar_ml"], "not read" in found[2]["flags"]) == (None, True)


@pytest.mark.parametrize(
    "call",
    [
        lambda: scripts.Model.load("gone"),
        lambda: scripts.segment([[1, 2], [3]]),
        lambda: scripts.segment(np.ones((20, 20)), "big"),
        lambda: scripts.segment_all("gone"),
        lambda: scripts.segment_all(".", view=1),
        lambda: scripts.train("gone"),
        lambda: scripts.train(".", label_order=""),
    ],
)
def test_bad_input_raises_input_error_itself(call):
    with pytest.raises(scripts.InputError):
        call()


def test_calls_leave_the_program_as_it_was(scans, run, tmp_path):
    code = f"""
import logging, sys, uavit
uavit.Model
def state():
    loggers = logging.getLogger(), logging.getLogger("uavit")
    return list(sys.path), sys.excepthook, [(log.level, list(log.handlers)) for log in loggers]
before = state()
model = uavit.train({str(scans)!r}, initial_weights={str(run)!r}, epochs=1, steps_per_epoch=1, views=1)
model.predict({str(scans / "p1.nii.gz")!r})
uavit.segment_all({str(scans / "p1.nii.gz")!r}, "out", checkpoint={str(run)!r})
print(state() == before)
"""
    result = shell([sys.executable, "-c", code], cwd=tmp_path)
    assert result.stdout == "True\n", result.stderr
