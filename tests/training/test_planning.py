import numpy as np
import pytest

from scripts.scans import LoadScand, split_scans
from scripts.training import plan_training

from ..helpers import ACDC, DATA, needs_data, part, save, workflow


def write(folder, *labels, pixel_mm=1.0):
    affine = np.diag([pixel_mm, pixel_mm, 5.0, 1.0])
    for number, label in enumerate(labels):
        save(folder / f"s{number}.nii", np.random.default_rng(number).random(label.shape), affine)
        save(folder / f"s{number}_gt.nii", label.astype("u1"), affine)
    return folder


def planned(folder, label_order, **split):
    return plan_training(split_scans(folder, **split).labeled, LoadScand(label_order))


def square(side, image=400):
    label = np.zeros((image, image, 4))
    label[:side, :side] = 1
    return label


@pytest.mark.parametrize(
    ("side", "image", "pixel_mm", "expected"),
    [(100, 400, 1, (1.25, 144)), (300, 400, 1, (2.5, 144)), (40, 50, 1, (0.625, 80)), (10, 200, 3, (1.25, 144))],
)
def test_the_window_spans_the_structures(tmp_path, side, image, pixel_mm, expected):
    plan = planned(write(tmp_path, square(side, image), pixel_mm=pixel_mm), "a")
    assert (plan.pixel_mm, plan.window) == expected


def test_the_clean_up_assumes_only_what_every_label_shows(tmp_path):
    first = square(20, 64)
    first[20:30, :10], first[:10, 20:30] = 2, 3
    second = first * (first != 3)
    second[50:60, :10] = 2
    anatomy = planned(write(tmp_path, first), "a,b,c,d").anatomy
    assert (anatomy.learnt, anatomy.single_part, anatomy.joined) == (("a", "b", "c"), ("a", "b", "c"), True)
    anatomy = planned(write(tmp_path, first, second), "a,b,c,d").anatomy
    assert (anatomy.single_part, anatomy.always_present, anatomy.joined) == (("a", "c"), ("a", "b"), False)


def test_one_frame_without_an_rv_does_not_excuse_a_missing_one(tmp_path):
    heart = 2 * square(30, 64)
    heart[5:25, 5:25], heart[30:40, :20] = 3, 1
    entries = split_scans(write(tmp_path, heart, heart * (heart != 1))).labeled
    plan = plan_training(entries, LoadScand("RV,MYO,LV", complete_labels=True))
    assert plan.anatomy.always_present == ("RV", "MYO", "LV")


@needs_data
@pytest.mark.parametrize("patients", [1, 3, 7])
def test_acdcs_plan(patients):
    plan = planned(ACDC, "RV,MYO,LV", datalist=DATA / "acdc-split.json", labeled_patients=patients)
    assert (plan.pixel_mm, plan.window, plan.floor, plan.anatomy.joined) == (1.25, 144, None, True)
    assert plan.anatomy.single_part == plan.anatomy.always_present == ("RV", "MYO", "LV")


def test_a_rare_structure_is_in_a_third_of_the_squares(tmp_path):
    label = square(30, 48).repeat(10, axis=2)
    label[5:15, 5:15, 7] = 2
    flow = workflow(write(tmp_path / "scans", label), tmp_path / "run", label_order="a,b")
    sampler = part(flow, "train#trainer").sampler
    shown = [sampler.labeled.volumes[0].label[sampler._place(sampler.labeled)[1]] for _ in range(300)]
    assert np.mean([bool((piece == 2).any()) for piece in shown]) == pytest.approx(1 / 3, abs=0.08)


@pytest.mark.parametrize(("turns", "names", "upright"), [(0, "a,b", True), (1, "a,b", False), (0, "LV,b", False)])
def test_structures_are_upright_if_they_lie_alike_and_are_not_a_heart(tmp_path, turns, names, upright):
    label = square(20, 64)
    label[20:40, :20] = 2
    assert planned(write(tmp_path, label, np.rot90(label, turns)), names).anatomy.upright == upright


def test_padding_does_not_wash_a_phase_sensitive_scan_out(tmp_path):
    label = square(20, 64)
    image = (2000 + 100 * label + np.random.default_rng(0).uniform(0, 100, label.shape)) * (np.arange(64) < 50)[:, None]
    save(tmp_path / "scans" / "a.nii", image)
    save(tmp_path / "scans" / "a_gt.nii", label.astype("u1"))
    [sample] = part(workflow(tmp_path / "scans", tmp_path / "run", label_order="a"), "train#dataset").data
    assert sample["image"][sample["label"] == 1].mean().item() == pytest.approx(0.75, abs=0.03)  # 2150 of 2000 to 2200
