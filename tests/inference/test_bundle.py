"""Inference and evaluation, through their configs."""

import json
import math
import shutil

import nibabel as nib
import numpy as np
import pytest

from ..helpers import dice, evaluate, refused, rows, save, segment, train, voxels
from ..phantoms import phantom
from ..scans.test_geometry import ORIENTATIONS, oblique


def test_masks_lie_on_their_images(trained, tmp_path, capsys):
    image, label = phantom(20)
    affine = oblique(0, (2, 2, 10))
    ways = {f"way {n} é": ORIENTATIONS[n] for n in (0, 5, 9)}
    for name, orientation in ways.items():
        turned = nib.Nifti1Image(image, affine).as_reoriented(orientation)
        save(tmp_path / "in" / f"{name}.nii.gz", np.asarray(turned.dataobj), turned.affine)
    save(tmp_path / "in" / "way 0 é_gt.nii.gz", label, affine)
    out = segment(tmp_path / "in", tmp_path / "out", trained / "model.pt")
    assert str(trained / "model.pt") in capsys.readouterr().out
    assert len(list(out.glob("*_seg.nii.gz"))) == 3
    for name, orientation in ways.items():
        scan = nib.load(tmp_path / "in" / f"{name}.nii.gz")
        mask, uncertainty = (nib.load(out / f"{name}_{kind}.nii.gz") for kind in ("seg", "uncertainty"))
        for result in (mask, uncertainty):
            assert (result.shape, result.header.get_zooms()) == (scan.shape, scan.header.get_zooms())
            np.testing.assert_array_equal(result.affine, scan.affine)
        truth = nib.apply_orientation(label, orientation)
        assert mask.get_data_dtype() == np.uint8
        assert dice(mask.get_fdata(), truth) > 0.75
        entropy, wrong = uncertainty.get_fdata(), mask.get_fdata() != truth
        assert 0 <= entropy.min() < entropy.max() <= math.log(4) + 1e-3
        assert entropy[wrong].mean() > 3 * entropy[~wrong].mean()


def test_label_order_applies_to_what_is_written(phantoms, trained, tmp_path):
    scan = phantoms / "phantom006" / "phantom006_frame01.nii.gz"
    usual, turned, partial = (
        voxels(segment(scan, tmp_path / str(n), trained, label_order=order) / "phantom006_frame01_seg.nii.gz")
        for n, order in enumerate(["RV,MYO,LV", ("LV", "MYO", "RV"), "LV"])
    )
    assert set(np.unique(usual)) == {0, 1, 2, 3}
    np.testing.assert_array_equal(turned, (4 - usual) % 4)
    np.testing.assert_array_equal(partial, usual == 3)


def test_evaluation_scores_the_masks_that_inference_saves(phantoms, trained, tmp_path):
    masks = segment(phantoms, tmp_path / "masks", trained, views=2)
    scores = evaluate(phantoms, tmp_path / "scores", trained, views=2, include_trained=True)
    separately = {
        str(path.relative_to(phantoms)).removesuffix("_gt.nii.gz"): dice(
            voxels(masks / str(path.relative_to(phantoms)).replace("_gt", "_seg")), voxels(path)
        )
        for path in phantoms.glob("*/*_gt.nii.gz")
    }
    assert {row["scan"]: float(row["mean_dice"]) for row in rows(scores / "cases.csv")} == pytest.approx(
        separately, abs=1e-5
    )
    metrics = json.loads((scores / "metrics.json").read_text())
    assert metrics["per_structure"]["mean"]["dice"] == pytest.approx(np.mean(list(separately.values())))
    assert set(metrics["per_structure"]) == {"RV", "MYO", "LV", "mean"}
    assert set(metrics["pooled_foreground"]) == {
        "dice",
        "iou",
        "accuracy",
        "precision",
        "sensitivity",
        "specificity",
        "rvd",
        "hd",
        "assd",
    }


def test_validation_in_training_is_evaluation(phantoms, trained, tmp_path):
    metrics = json.loads((evaluate(phantoms / "phantom005", tmp_path, trained) / "metrics.json").read_text())
    during = float(rows(trained / "history.csv")[-1]["val_dice"])
    assert metrics["per_structure"]["mean"]["dice"] == pytest.approx(during, abs=0.001)


def test_patients_that_the_weights_were_trained_on_are_marked_and_not_counted(phantoms, trained, tmp_path, capsys):
    scans = shutil.copytree(phantoms / "phantom005", tmp_path / "scans" / "phantom005").parent
    for ending, array in zip(("", "_gt"), phantom(1), strict=True):  # renamed, turned and of another type
        turned = nib.Nifti1Image(array.astype("f4"), np.diag([2, 2, 10, 1])).as_reoriented(ORIENTATIONS[5])
        save(scans / f"other{ending}.nii", np.asarray(turned.dataobj), turned.affine)
    tuned = train(phantoms / "phantom002", tmp_path / "run", initial_weights=trained, epochs=1, compare=False)
    scores = evaluate(scans, tmp_path / "scores", tuned)
    subjects = {row["subject"]: row for row in rows(scores / "subjects.csv")}
    assert {name: row["trained_on"] for name, row in subjects.items()} == {"other": "True", "phantom005": "False"}
    mean = json.loads((scores / "metrics.json").read_text())["per_structure"]["mean"]["dice"]
    assert mean == pytest.approx(float(subjects["phantom005"]["mean_dice"]), abs=1e-5)
    evaluate(phantoms / "phantom002", tmp_path / "own", tuned)
    assert "trained on 1 of these 1 patients" in capsys.readouterr().out


def test_missing_weights_are_named(phantoms, tmp_path):
    with refused("gone.pt", "no such weights"):
        segment(phantoms, tmp_path, tmp_path / "gone.pt")
