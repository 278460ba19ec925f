"""The one rule for where a label is silent, and what is said of labels."""

import logging

import numpy as np
import pytest

from scripts.core.anatomy import IGNORED
from scripts.scans import LoadScand, check_scans
from scripts.scans.reading import read_scan

from ..helpers import ACDC, DATA, needs_data, refused, save, voxels
from ..phantoms import phantom

IMAGE, LABEL = (np.pad(array, [(0, 0), (0, 0), (1, 1)]) for array in phantom(3))  # slices 2 to 7 of 8 hold the heart
IMAGE = IMAGE + np.random.default_rng(0).integers(9, size=IMAGE.shape, dtype=np.int16)


def write(folder, label, info=None, affine=None):
    entry = {"image": save(folder / "a.nii", IMAGE), "label": save(folder / "a_gt.nii", label.astype("i2"), affine)}
    if info:
        (folder / "Info.cfg").write_text(info)
    return entry


def labelled_slices(scan):
    return (np.flatnonzero((scan.grid.to_file(scan.label.values) != IGNORED).any(axis=(0, 1))) + 1).tolist()


@pytest.mark.parametrize(
    ("drawn", "info", "settings", "expected"),
    [
        ([2, 3, 4, 5, 6, 7], None, {}, [1, 2, 3, 4, 5, 6, 7, 8]),
        ([2, 5], None, {}, [2, 5]),
        ([4], None, {}, [4]),
        ([3, 4], None, {}, [3, 4]),  # no LV is so short
        ([2, 5], "Labeled slices: 1 - 2, 5", {}, [1, 2, 5]),
        ([2, 5], None, {"complete_labels": True}, [1, 2, 3, 4, 5, 6, 7, 8]),
    ],
)
def test_which_slices_are_labelled(tmp_path, drawn, info, settings, expected):
    scan = LoadScand(**settings).read(write(tmp_path, LABEL * np.isin(np.arange(1, 9), drawn), info))
    assert (labelled_slices(scan), scan.label.partial) == (expected, len(expected) < 8)


@pytest.mark.parametrize("value", [255, -1, 4])
def test_a_value_marks_what_to_ignore(tmp_path, value):
    label = LABEL.astype(int)
    label[..., 2:4], label[:9] = value, value
    with refused("unknown values", "--ignore_value"):
        LoadScand().read(write(tmp_path, label))
    scan = LoadScand(ignore_value=value).read(write(tmp_path, label))
    np.testing.assert_array_equal(scan.grid.to_file(scan.label.values), np.where(label == value, IGNORED, label))


@pytest.mark.parametrize(
    ("values", "info", "settings", "unlabelled"),
    [
        ([0, 0, 2, 1], None, {}, ("RV",)),  # no scar, and no thrombus
        ([0, 0, 2, 1], "Unlabelled: scar", {}, ("RV", "SCAR")),
        ([0, 0, 0, 1], None, {}, ("MYO", "RV", "SCAR")),
        ([0, 0, 0, 0], None, {}, ("LV", "MYO", "RV", "SCAR", "thrombus")),
        ([0, 0, 0, 0], "Not labelled: Thrombus", {"complete_labels": True}, ("thrombus",)),
    ],
)
def test_absent_or_not_labelled(tmp_path, values, info, settings, unlabelled):
    load = LoadScand("LV,MYO,RV,SCAR,thrombus", **settings)
    assert load.read(write(tmp_path, np.array(values)[LABEL], info)).label.unlabelled == unlabelled


@pytest.mark.parametrize(
    ("info", "cause"),
    [("Unlabelled: scars", "scars"), ("Labelled slices: 2-9", "slice 9"), ("Labelled slices: 0", "counted from 1")],
)
def test_an_info_file_that_cannot_be_true(tmp_path, info, cause):
    with refused("Info.cfg", cause):
        LoadScand().read(write(tmp_path, LABEL, info))


def said(caplog, folder, label_order="RV,MYO,LV"):
    with caplog.at_level(logging.INFO, "uavit"):
        check_scans(folder, None, None, label_order)
    return caplog.text


def test_check_lists_each_value_and_has_no_warning_for_a_sound_label(tmp_path, caplog):
    write(tmp_path, LABEL)
    text = said(caplog, tmp_path)
    assert "Value 2, MYO: in 1 of 1 labelled scans" in text
    assert "Warning" not in text


@pytest.mark.parametrize(
    ("label", "shift_mm", "words"),
    [
        (0 * LABEL, 0, "it is empty"),
        (LABEL, 80, "its header puts it 80 mm away"),
        (np.roll(LABEL, 40, axis=0), 0, "edges 80 mm away"),
        (LABEL == 3, 0, "what is read as the RV is round"),
        ((4 - LABEL) % 4, 0, "does not surround the LV"),
        (LABEL * (np.arange(8) % 3 == 1), 0, "Partial labels: 1"),
    ],
)
def test_what_check_warns_of(tmp_path, caplog, label, shift_mm, words):
    affine = np.diag([2.0, 2.0, 10.0, 1.0])
    affine[0, 3] = shift_mm
    write(tmp_path, label, affine=affine)
    assert words in said(caplog, tmp_path)


@needs_data
def test_a_real_label_that_is_off_its_image_is_found_and_a_real_rv_is_not_round(tmp_path, caplog):
    assert "lie off its scan" in said(caplog, DATA / "sunnybrook-lv" / "ed" / "SC-N-06", "LV,MYO")
    caplog.clear()
    path = ACDC / "patient019" / "patient019_frame01.nii.gz"
    save(tmp_path / "a.nii", voxels(path))
    save(tmp_path / "a_gt.nii", (voxels(str(path).replace(".nii", "_gt.nii")) == 1).astype("u1"))
    assert "Warning" not in said(caplog, tmp_path, "RV")


@needs_data
def test_a_small_block_has_true_millimetres_and_is_always_sliced_the_same_way():
    grids = [
        read_scan(DATA / "hippocampus" / f"hippocampus_{n}" / f"hippocampus_{n}.nii.gz").grid for n in ("011", "068")
    ]
    assert [(grid.spacing_mm, grid.axes[0]) for grid in grids] == [((1, 1, 1), 2)] * 2
