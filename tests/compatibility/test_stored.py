"""What users stored must open in every later release. Files in `stored/` never change; a new format adds a folder.

They come from a tiny Segmenter on two coarse phantoms. `stopped` is its run five steps before the end, `model` what
that run ended with, and `masks` those weights' results for the first phantom.
"""

import shutil
from pathlib import Path

import pytest
import torch
from monai.bundle import run

from scripts.cli import main

from ..helpers import CONFIGS, dice, refused, rows, segment, train, voxels

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    return Path.cwd()


def test_stored_weights_give_the_masks_that_they_gave(stored):
    segment("scans/phantom001", "again", "model/model.pt")
    for name in ("phantom001_frame01_seg.nii.gz", "phantom001_frame08_seg.nii.gz"):
        assert dice(voxels(stored / "again" / name), voxels(stored / "masks" / name)) > 0.99


@pytest.mark.parametrize("installed", [False, True])
def test_a_stored_checkpoint_resumes_to_the_weights_that_it_did(stored, installed):
    if installed:
        main(["train", "--overlays", "stopped/config.json", "--output_dir", "stopped", "--resume", "True"])
    else:
        run("training", config_file="stopped/config.json", output_dir="stopped", resume=True)
    ours, theirs = (torch.load(stored / name / "model.pt") for name in ("stopped", "model"))
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=2e-3)  # CPUs round differently
    for row, expected in zip(rows("stopped/history.csv"), rows("model/history.csv"), strict=True):
        assert float(row["loss"]) == pytest.approx(float(expected["loss"]), abs=1e-4)


@pytest.mark.parametrize("stored", [STORED / "version1"], indirect=True)
def test_a_checkpoint_of_an_earlier_recipe_says_how_to_resume_it(stored):
    with refused("an earlier uavit", "--config_file stopped/config.json"):
        train("scans", "stopped", resume=True)


def test_stored_results_can_be_corrected_and_get_back_their_numbers(stored):
    [before] = rows("masks/measurements.csv")
    main(["correct", "masks", "phantom001", "--remove", "LV", "--slice", "2"])
    assert float(rows("masks/measurements.csv")[0]["lv_edv_ml"]) < float(before["lv_edv_ml"])
    main(["correct", "masks", "phantom001", "--restore", "LV", "--slice", "2"])
    [after] = rows("masks/measurements.csv")
    assert (after["lv_edv_ml"], after["lv_edv_ml_low"]) == (before["lv_edv_ml"], before["lv_edv_ml_low"])
    had_pictures = '"pictures"' in (stored / "masks" / "phantom001_frame01_record.json").read_text()
    assert any("UklGR" in path.read_text() for path in stored.glob("masks/report/*")) == had_pictures


@pytest.mark.parametrize("stored", [STORED / "version3"], indirect=True)
def test_a_stored_acceptance_makes_labels_and_can_be_undone(stored, capsys):
    main(["check", "masks"])
    assert "Labelled: 1 subjects, 2 scans" in capsys.readouterr().out
    assert rows("masks/measurements.csv")[0]["accepted"]
    main(["correct", "masks", "phantom001", "--undo"])
    assert not rows("masks/measurements.csv")[0]["accepted"]


def test_stored_records_give_the_table_that_they_gave(stored):
    [expected] = rows("masks/measurements.csv")
    (stored / "masks" / "measurements.csv").unlink()
    run("measuring", config_file=str(CONFIGS / "measure.json"), dataset_dir="masks")
    [row] = rows("masks/measurements.csv")
    assert list(row)[: len(expected)] == list(expected)
    for column in expected.keys() - {"flags", "notes", "format_version"}:
        assert row[column] == expected[column]
