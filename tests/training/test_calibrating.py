"""How a run calibrates its intervals."""

import json
import shutil

import pytest

from ..helpers import evaluate, part, rows, segment, train, workflow
from ..phantoms import write_phantoms


def description(run):
    return json.loads((run / "model.json").read_text())


def test_too_few_validation_patients_are_said_to_be(phantoms, trained, tmp_path):
    assert "Too few validation patients" in (trained / "log.txt").read_text()
    assert description(trained)["calibration"] is None
    [row] = rows(segment(phantoms / "phantom006", tmp_path, trained) / "measurements.csv")
    assert "not calibrated" in row["notes"]


def test_a_copy_of_a_training_scan_does_not_validate(small, tmp_path):
    scans = shutil.copytree(small, tmp_path / "scans")
    shutil.copy(scans / "phantom001" / "phantom001_ED.nii", scans / "phantom002" / "phantom002_ED.nii")
    split = {"training": ["phantom001"], "validation": ["phantom002", "phantom003"]}
    (tmp_path / "split.json").write_text(json.dumps(split))
    flow = workflow(scans, tmp_path / "run", datalist=tmp_path / "split.json")
    assert part(flow, "data_summary")["validation"]["patients"] == ["phantom003"]
    assert [entry["subject"] for entry in part(flow, "validate#dataset").entries] == ["phantom003"] * 2


def test_a_run_calibrates_on_its_validation_patients(trained, tmp_path):
    scans = write_phantoms(tmp_path / "scans", labeled=10, unlabeled=0)
    names = sorted(path.name for path in scans.iterdir())
    (split := tmp_path / "split.json").write_text(json.dumps({"training": names[:1], "validation": names[1:]}))
    run = train(scans, tmp_path / "run", datalist=split, initial_weights=trained, epochs=1, compare=False)
    assert description(run)["calibration"]["patients"] == 9
    evaluate(scans, tmp_path / "scores", run, datalist=str(split), repeatability=False)
    scores = json.loads((tmp_path / "scores" / "metrics.json").read_text())
    held = [own["coverage"] for own in scores["function"].values() if own["coverage"] is not None]
    assert len(held) == 7 and min(held) >= 5 / 6  # the worst is on its bound, of the six that were not trained on
    [row] = rows(segment(scans / names[1], tmp_path / "masks", run) / "measurements.csv")
    scored = rows(tmp_path / "scores" / "subjects.csv")[0]
    assert [note for note in row["notes"].split("; ") if note and not note.startswith("anterior ")] == []
    assert float(row["lv_edv_ml_high"]) == pytest.approx(float(scored["lv_edv_ml_high"]), abs=0.01)


def test_bare_pairs_of_files_calibrate_their_volumes(trained, tmp_path):
    """As MONAI Label hands them over."""
    labels = sorted(write_phantoms(tmp_path / "scans", labeled=10, unlabeled=0).rglob("*01_gt.nii.gz"))[1:]
    pairs = [{"image": str(path).replace("_gt", ""), "label": str(path)} for path in labels]
    settings = {"validate#dataset#data": pairs, "epochs": 1, "val_interval": 2, "compare": False}
    run = train(tmp_path / "scans" / "phantom001", tmp_path / "run", initial_weights=trained, **settings)
    assert sorted(description(run)["calibration"]["widths"]) == ["lv_edv_ml", "lv_mass_g", "rv_edv_ml"]
