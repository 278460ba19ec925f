"""What users stored must open in every later release. Files in `stored/` never change; a new format adds a folder.

They come from a tiny Segmenter on two coarse phantoms. `stopped` is its run five steps before the end, `model` what
that run ended with, and `masks` those weights' results for the first phantom.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from monai.bundle import ConfigParser, run

from scripts.cli import main
from scripts.upgrade.runs import migrated_checkpoint, migrated_config

from ..helpers import CONFIGS, dice, refused, rows, segment, train, voxels

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / request.param.name))
    return Path.cwd()


def load(run):
    return torch.load(Path(run, "checkpoint.pt"))


def test_stored_weights_give_the_masks_that_they_gave(stored):
    segment("scans/phantom001", "again", "model/model.pt")
    for name in ("phantom001_frame01_seg.nii.gz", "phantom001_frame08_seg.nii.gz"):
        assert dice(voxels(stored / "again" / name), voxels(stored / "masks" / name)) > 0.99


def assert_ends_as_it_did(stored):
    """Not to the same bits: a stack transformer no longer takes its share of the random draws."""
    before, ours, theirs = load(STORED / stored.name / "stopped"), load("stopped"), torch.load("model/model.pt")
    assert (before["step"], ours["step"], ours["format_version"]) == (495, 500, 4)
    theirs = {key: value for key, value in theirs.items() if not key.startswith("stack.")}
    torch.testing.assert_close(torch.load("stopped/model.pt"), theirs, atol=2e-3, rtol=2e-3)
    assert {float(state["step"]) for state in ours["parts"]["optimizer"]["state"].values()} == {
        0,
        500,
    }  # Muon's, Adam's
    for row, expected in zip(rows("stopped/history.csv"), rows("model/history.csv"), strict=True):
        assert float(row["loss"]) == pytest.approx(
            float(expected["loss"]), abs=1e-4 if stored.name == "version1" else 0.01
        )
        for name in ("learning_rate", "tau", "lambda"):
            assert row[name] == expected[name]


def resume():
    main(["train", "--overlays", "stopped/config.json", "--output_dir", "stopped", "--resume", "True"])


def test_a_stopped_run_goes_on_from_its_own_config(stored):
    resume()
    assert_ends_as_it_did(stored)


@pytest.mark.parametrize("stored", [STORED / "version5"], indirect=True)
def test_a_run_of_todays_recipe_goes_on_from_its_command_too(stored):
    config = json.loads(Path("stopped/config.json").read_text())
    plain = {key: value for key, value in config.items() if isinstance(value, int | float) or key == "label_order"}
    sizes = {f"network_def#{key}": value for key, value in config["network_def"].items()}
    settings = plain | sizes | {"encoder": "test_vit", "device": "cpu", "precision": "fp32", "resume": True}
    run("training", config_file=str(CONFIGS / "train.json"), dataset_dir="scans", output_dir="stopped", **settings)
    assert_ends_as_it_did(stored)


@pytest.mark.parametrize("stored", [STORED / "version3"], indirect=True)
@pytest.mark.parametrize("form", ["neighbours", "slices"])
def test_a_run_with_a_form_of_uncertainty_and_an_anchor_goes_on(stored, form):
    checkpoint = load("stopped")
    config = checkpoint["config"] | {"uncertainty_form": form}
    config["train"]["teacher_labels"]["anchor"] = {"_target_": "scripts.training.make_teacher", "network": "@network"}
    torch.save(checkpoint | {"config": config}, "stopped/checkpoint.pt")
    Path("stopped/config.json").write_text(json.dumps(config))
    resume()
    assert_ends_as_it_did(stored)


@pytest.mark.parametrize("switch", [True, False])
def test_a_stored_uncertainty_mask_also_stands_for_cleaning_the_labels(switch):
    stored = json.loads((STORED / "version4" / "stopped" / "config.json").read_text()) | {"uncertainty_mask": switch}
    config = migrated_config({"clean_labels": True} | stored)  # as an overlay
    assert (config["clean_labels"], config["train"]["teacher_labels"]["clean"]) == (switch, "@clean_labels")


def test_a_switch_that_was_stored_as_text_is_no_difference():
    checkpoint = load(STORED / "version3" / "stopped")
    checkpoint["config"]["strong_views"] = "false"
    assert migrated_checkpoint(checkpoint)["config"]["strong_views"] is False


@pytest.mark.parametrize("stored", sorted(STORED.iterdir())[:3], indirect=True, ids=lambda path: path.name)
def test_what_overlays_changed_in_a_stored_config_is_kept(stored):
    old = ConfigParser(json.loads(Path("stopped/config.json").read_text()))
    own = {"_target_": "mine.Watch", "teacher": "@teacher"}
    kept = {
        "lambda": {"_target_": "scripts.training.Schedule", "shape": "fixed"},
        "network_def": {"_target_": "scripts.networks.UNet", "dropout": 0.5},
        "scored_network": "@network",
        "train#sampler#near_heart": 0.88,
        "train#teacher_labels#lifetime": 1.0,
        "train#dataset#data": [{"image": "a@b.nii", "label": "a_gt.nii"}],
        "train#trainer#max_epochs": 7,
        "epoch": 3,  # misspelt, and to be refused as that
    }
    old.update(kept | {"train#augmentation#transforms": [{"_target_": "scripts.training.RandomWarp", "zoom": 2}]})
    old["train#handlers"] = [own, *(h for h in old["train#handlers"] if not h["_target_"].endswith("EMATeacher"))]
    new = ConfigParser(migrated_config(old.get()))
    assert {name: new[name] for name in kept} == kept
    assert (new["train#augmentation#transforms"], new["warp#zoom"], "warp#angle" in new) == (["@warp"], 2, False)
    names = {handler["_target_"].rpartition(".")[2] for handler in new["train#handlers"]}
    assert (new["train#handlers#0"], "StopOnSignal" in names, "EMATeacher" in names) == (own, True, False)
    assert "stack_" not in json.dumps(new.get())


@pytest.mark.parametrize("stored", [STORED / "version1", STORED / "version3"], indirect=True)
def test_a_checkpoint_of_an_earlier_recipe_says_how_to_resume_it(stored):
    with refused("an earlier uavit", "--overlays stopped/config.json"):
        train("scans", "stopped", resume=True)


def test_stored_results_can_be_corrected_and_get_back_their_numbers(stored):
    [before] = rows("masks/measurements.csv")
    main(["correct", "masks", "phantom001", "--remove", "LV", "--slice", "2"])
    assert float(rows("masks/measurements.csv")[0]["lv_edv_ml"]) < float(before["lv_edv_ml"])
    main(["correct", "masks", "phantom001", "--restore", "LV", "--slice", "2"])
    [after] = rows("masks/measurements.csv")
    assert (after["lv_edv_ml"], after["lv_edv_ml_low"]) == (before["lv_edv_ml"], before["lv_edv_ml_low"])
    had_pictures = '"pictures": {' in (STORED / stored.name / "masks" / "phantom001_frame01_record.json").read_text()
    assert any("UklGR" in path.read_text() for path in stored.glob("masks/report/*")) == had_pictures


@pytest.mark.parametrize("stored", sorted(STORED.iterdir())[2:], indirect=True, ids=lambda path: path.name)
def test_a_stored_acceptance_makes_labels_and_can_be_undone(stored, capsys):
    main(["check", "masks"])
    assert "Labelled: 1 subjects, 2 scans" in capsys.readouterr().out
    assert rows("masks/measurements.csv")[0]["accepted"]
    main(["correct", "masks", "phantom001", "--undo"])
    assert not rows("masks/measurements.csv")[0]["accepted"]


@pytest.mark.parametrize("stored", [STORED / "version5"], indirect=True)
def test_a_stored_second_read_gives_the_rows_that_it_gave(stored):
    expected = rows("masks/reads.csv")
    (stored / "masks" / "reads.csv").unlink()
    main(["measure", "masks"])
    found = rows("masks/reads.csv")
    assert [(row["read"], row["reader"]) for row in found] == [("main", "Kim"), ("second", "Lee")]
    for column in ("rv_edv_ml", "rv_esv_ml", "edited", "accepted"):
        assert [row[column] for row in found] == [row[column] for row in expected]


def test_stored_records_give_the_table_that_they_gave(stored):
    [expected] = rows("masks/measurements.csv")
    (stored / "masks" / "measurements.csv").unlink()
    run("measuring", config_file=str(CONFIGS / "measure.json"), dataset_dir="masks")
    [row] = rows("masks/measurements.csv")
    assert list(row)[: len(expected)] == list(expected)
    for column in expected.keys() - {"flags", "notes", "format_version"}:
        if stored.name == "version4" and column.startswith("rv_") and row[column]:  # trimmed to whole voxels of 0.32 ml
            assert float(row[column]) == pytest.approx(
                float(expected[column]), rel=0.01, abs=1 if "ef" in column else 0.32
            )
        else:
            assert row[column] == expected[column]
