"""`uavit calibrate`, on phantoms whose site draws the LV a pixel larger."""

import json
import shutil

import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage

from scripts.cli import main
from scripts.inference.model import Model
from scripts.study.store import Study

from ..helpers import MARKUP, refused, rows, save, segment, table, voxels
from ..phantoms import LV, phantom

NAMES = [f"heart{seed}" for seed in range(40, 52)]
VOXEL_ML = 0.04


def calibrate(scans, target, *options):
    main(["calibrate", str(scans), "--output_dir", str(target), *map(str, options)])
    return {row["measurement"]: row for row in rows(target / "agreement.csv")}


def lv_ml(path):
    return (voxels(path) == LV).sum(axis=(0, 1, 2)) * VOXEL_ML


@pytest.fixture(scope="module")
def site(trained, tmp_path_factory):
    """Cines of ED and ES, and their results. The first is labelled at ES alone, and one label's header is off."""
    folder = tmp_path_factory.mktemp("site")
    for seed, name in enumerate(NAMES, 40):
        frames = zip(phantom(seed), phantom(seed, 1.0), strict=True)
        image, label = (np.stack(own, axis=-1)[20:-20, 12:-12, ::2] for own in frames)
        label[ndimage.binary_dilation(label == LV, axes=(0, 1))] = LV
        label[..., 0] *= name != NAMES[0]
        save(folder / "scans" / f"{name}.nii", image)
        save(
            folder / "scans" / f"{name}_gt.nii",
            label,
            from_matvec(np.diag([2.0, 2, 10]), [30 * (name == NAMES[3]), 0, 0]),
        )
    segment(folder / "scans", folder / "out", trained)
    return folder


def test_labels_give_the_sites_intervals_to_a_folder_with_edits(site, trained, tmp_path, monkeypatch, caplog):
    model = tmp_path / MARKUP
    found = calibrate(site / "scans", model, "--checkpoint", trained, "--complete_labels", True)
    reason = "RV EF, as your masks have no ED frame"
    assert f"{reason}: {NAMES[0]}" in caplog.text
    page = (model / "calibration.html").read_text()
    assert f"{reason}: 1 patient." in page and "its header puts it 30 mm away" in page
    out = shutil.copytree(site / "out", tmp_path / "out")
    main(["correct", str(out), NAMES[1], "--remove", "RV", "--slice", "1", "--frame", "1", "--accept"])
    before = table(out)
    errors = [float(before[x]["lv_esv_ml"]) - lv_ml(site / "scans" / f"{x}_gt.nii")[1] for x in NAMES]
    assert float(found["lv_esv_ml"]["bias"]) == pytest.approx(np.mean(errors), abs=0.01)
    assert (found["lv_edv_ml"]["n"], found["lv_edv_ml"]["width_after"]) == ("11", "")
    written = "".join(path.read_text() for path in model.iterdir() if path.suffix in (".html", ".csv", ".json"))
    assert "heart4" not in written and "<script>" not in (model / "calibration.html").read_text()

    monkeypatch.setattr("scripts.inference.predictor.Predictor._crop", None)  # nothing is segmented again
    after = table(segment(site / "scans", out, model))
    for name, row in after.items():
        assert row["calibration"] == f"site {MARKUP}: 12 labelled patients"
        assert all(row[key] == before[name][key] for key in ("lv_esv_ml", "rv_edv_ml", "edited", "accepted", "flags"))
        assert row["edited"] or float(row["lv_esv_ml_low"]) > float(before[name]["lv_esv_ml_low"])


def test_accepted_subjects_are_compared_with_their_automatic_values(site, trained, tmp_path, capsys):
    out = shutil.copytree(site / "out", tmp_path / "out")
    automatic = table(out)
    study = Study(out)
    for name in NAMES:
        with study.editing(name) as editor:
            if name in NAMES[:3]:
                editor.remove("RV", [1], None)
            if name != NAMES[0]:
                editor.accept()
    with refused("11 count here", "1 more"):
        calibrate(out, tmp_path / "model")
    main(["correct", str(out), NAMES[0], "--accept"])
    found, corrected = calibrate(out, tmp_path / "model"), table(out)
    bias = np.mean([float(automatic[x]["rv_edv_ml"]) - float(corrected[x]["rv_edv_ml"]) for x in NAMES])
    assert float(found["rv_edv_ml"]["bias"]) == pytest.approx(bias, abs=0.01) and bias > 0
    assert "flatter" in capsys.readouterr().out
    errors = json.loads((tmp_path / "model" / "model.json").read_text())["calibration"]["site"]["errors"]
    assert "rv_edv_ml" in errors and "lv_edv_ml" not in errors

    other = Model.load(trained)  # the same network in another file is segmented anew, to the same values
    other.network.state_dict()["masks.project_classes.weight"][0, 0] += 1e-3
    anew = calibrate(out, tmp_path / "anew", "--checkpoint", other.save(tmp_path / "other"))
    assert float(anew["rv_edv_ml"]["bias"]) == pytest.approx(bias, abs=0.1)

    main(["correct", str(out), NAMES[0], "--exclude", "arrhythmia"])
    with refused("11 count here"):
        calibrate(out, tmp_path / "fewer")


def test_bad_input_is_refused_before_anything_is_segmented(site, phantoms, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "predict_subject", None)
    target, weights = tmp_path / "model", ("--checkpoint", trained, "--complete_labels", True)
    with refused("1 count here", "11 more", "4 are left out, as the weights were trained on them"):
        calibrate(phantoms, target, *weights)
    with refused("--label_order"):
        calibrate(site / "scans", target, *weights, "--label_order", "LV,MYO,RV")
    with refused("already holds something"):
        calibrate(site / "scans", trained, *weights)
    with refused("cannot be written"):
        calibrate(site / "scans", trained / "model.pt" / "below", *weights)
    with refused("0 count here"):
        calibrate(site / "out", target, *weights)
    scans = shutil.copytree(site / "scans", tmp_path / "scans")
    for ending in (".nii", "_gt.nii"):
        shutil.copy(scans / f"{NAMES[1]}{ending}", scans / f"{NAMES[2]}{ending}")
    with refused("11 count here", "a copy"):
        calibrate(scans, target, *weights)
    assert not target.exists()
