"""NRRD, Slicer's segmentations, HDF5, Info.cfg, and files that are bad."""

import gzip
from pathlib import Path

import h5py
import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

from scripts.scans import LoadScand, check_scans, split_scans
from scripts.scans.heart_shapes import contradicts_order
from scripts.scans.info import read_info

from ..helpers import ACDC, DATA, needs_data, refused, save
from ..phantoms import phantom
from .test_geometry import oblique, read_label, read_scan

IMAGE, LABEL = phantom(2)
AFFINE = oblique(3, (2, 2, 10))
LPS = np.diag([-1, -1, 1]) @ AFFINE[:3]
SPACE = {"space": "left-posterior-superior", "space directions": LPS[:, :3].T, "space origin": LPS[:, 3]}
LAYERED = SPACE | {"space directions": np.vstack([[np.nan] * 3, LPS[:, :3].T]), "kinds": ["list", *["domain"] * 3]}


@pytest.fixture
def nifti(tmp_path):
    return read_scan(save(tmp_path / "scan.nii.gz", IMAGE, AFFINE))


def test_nrrd_as_itk_converts_it(tmp_path, nifti):
    sitk.WriteImage(sitk.ReadImage(tmp_path / "scan.nii.gz"), tmp_path / "scan.nrrd", useCompression=True)
    stack, grid = read_scan(tmp_path / "scan.nrrd")
    np.testing.assert_array_equal(stack, nifti[0])
    np.testing.assert_allclose(grid.header.get_best_affine(), AFFINE, atol=1e-4)


def test_time_never_becomes_depth(tmp_path, nifti):
    frames = np.stack([IMAGE + n for n in range(3)])
    nrrd.write(str(tmp_path / "cine.nrrd"), frames, LAYERED)
    np.testing.assert_array_equal(read_scan(tmp_path / "cine.nrrd")[0], nifti[0] + np.arange(3)[:, None, None, None])
    beating = np.stack([phantom(2, n / 9)[0][..., 2] for n in range(10)], axis=-1)
    nrrd.write(str(tmp_path / "slice.nrrd"), beating, {"kinds": ["domain", "domain", "time"], "spacings": [2, 2, 30]})
    save(tmp_path / "four.nii", beating[:, :, None])
    save(tmp_path / "five.nii", beating[:, :, None, None])
    save(tmp_path / "three.nii", beating, np.diag([2, 2, 0.04, 1]))
    for name in ("slice.nrrd", "four.nii", "five.nii", "three.nii"):
        stack, grid = read_scan(tmp_path / name)
        assert stack.shape[:2] == (10, 1)
        np.testing.assert_array_equal(stack[:, 0].sum((1, 2), dtype=int), beating.sum((0, 1)))
        np.testing.assert_array_equal(grid.to_file(stack).squeeze(), beating)
    assert "hardly differ" in str(LoadScand()({"image": save(tmp_path / "either.nii", beating)})["scan"].flags[0])


def segments(*entries):
    fields = ("Name", "Layer", "LabelValue")
    return {f"Segment{n}_{k}": str(v) for n, entry in enumerate(entries) for k, v in zip(fields, entry, strict=True)}


def test_slicer_segmentations(tmp_path, nifti):
    path, grid = tmp_path / "scan.seg.nrrd", nifti[1]
    expected = grid.to_stack(LABEL)
    layers = np.stack([(LABEL == 3) + 2 * (LABEL == 1), LABEL >= 2]).astype(np.uint8)  # the epicardium is filled
    nrrd.write(str(path), layers, LAYERED | segments(("Left ventricle", 0, 1), ("LV myocardium", 1, 1), ("rv", 0, 2)))
    np.testing.assert_array_equal(read_label(path, grid, "LV,MYO,RV"), (4 - expected) % 4)
    cropped = SPACE | {"space origin": LPS @ [9, 7, 0, 1]} | segments(*((f"Segment_{n}", 0, n) for n in (1, 2, 3)))
    nrrd.write(str(path), LABEL[9:-5, 7:-5], cropped)
    np.testing.assert_array_equal(read_label(path, grid), expected)
    nrrd.write(str(path), LABEL, SPACE | segments(("scar", 0, 1)))
    with refused("scan.seg.nrrd", "'scar'"):
        read_label(path, grid)


@pytest.mark.parametrize("name", ["LVM", "LV scar", "LVOT", "LA endo", "epicardial fat", "RVOT", "RV wall"])
def test_a_segment_is_never_guessed_from_a_part_of_its_name(tmp_path, nifti, name):
    nrrd.write(str(path := tmp_path / "scan.seg.nrrd"), LABEL, SPACE | segments(("LV", 0, 3), (name, 0, 1)))
    with refused(repr(name), "rename"):
        read_label(path, nifti[1])
    expected = nifti[1].to_stack(np.array([0, 2, 0, 1])[LABEL])
    np.testing.assert_array_equal(read_label(path, nifti[1], ["LV", name.lower()]), expected)


@pytest.mark.parametrize("folder", ["data", "data/slices"])
def test_ssl4mis_slices_are_stacked_by_number(tmp_path, folder):
    image, label = (np.tile(array.T, (2, 1, 1)) for array in (IMAGE, LABEL))
    (tmp_path / folder).mkdir(parents=True)
    parts = {f"{folder}/p1_frame01_slice_{n + 1}.h5": n for n in range(12)} | {"data/p2_frame01.h5": slice(None)}
    for name, part in parts.items():
        with h5py.File(tmp_path / name, "w") as file:
            file["image"], file["label"] = image[part], label[part]
    (tmp_path / "train_slices.list").write_text("p1_frame01_slice_2\np1_frame01_slice_1\n")
    (tmp_path / "val.list").write_text("p2_frame01\n")
    split = split_scans(tmp_path)
    for [case] in (split.labeled, split.validation):
        loaded = LoadScand()(case)
        np.testing.assert_array_equal(loaded["scan"].grid.to_file(loaded["label"].numpy()), label)
        assert (loaded["image"].shape[:2], loaded["scan"].grid.spacing_mm) == ((1, 12), None)


@needs_data
def test_ssl4mis_holds_acdcs_labels():
    case = LoadScand()(split_scans(DATA / "acdc-ssl4mis").validation[0])
    expected = nib.load(ACDC / "patient028" / "patient028_frame01_gt.nii.gz").get_fdata().T
    np.testing.assert_array_equal(case["scan"].grid.to_file(case["label"].numpy()), expected)


@pytest.mark.parametrize(
    "text",
    [
        "ED: 4\nES: 11\nGroup: RV\nHeight: 150.0\nNbFrame: 12\nWeight: 66.5\n",
        "\ufeffPatient info\r\n\r\ned = 04\r\nes=11.0\r\ngroup = RV\r\nheight = 1,50 m\r\nWEIGHT = 66,5kg\r\nHR =\r\n",
        "# typed by hand\nED\t4\n ES : 11  # the smallest\nGroup: 'RV'\nHeight: 1.5\nWeight: 66.5\nHeart rate: n/a",
    ],
)
def test_info_cfg_as_people_type_it(tmp_path, text):
    (tmp_path / "info.CFG").write_bytes(text.encode())
    assert read_info(tmp_path) == {"ed_frame": 4, "es_frame": 11, "group": "RV", "height_cm": 150, "weight_kg": 66.5}


@pytest.mark.parametrize(
    ("text", "sex", "age"),
    [
        ("Sex: F\nAge: 54", "F", 54),
        ("Sex: F\nAge: >89", "F", 90),
        ("Gender = male\nAge = 54,5 years", "M", 54.5),
        ("PatientSex: m\nPatientAge: 054Y", "M", 54),
        ("Sex (M/F): Female\nAge (months): 18", "F", 1.5),
        ("sex: w\nage_years: 54 y/o", "F", 54),
        ("Patient's sex: other\nAge at scan: 6 months old", "O", 0.5),
        ("Sex: unknown\nAge: n/a", None, None),
    ],
)
def test_sex_and_age_as_people_type_them(tmp_path, text, sex, age):
    (tmp_path / "Info.cfg").write_text(text)
    facts = read_info(tmp_path)
    assert (facts.get("sex"), facts.get("age_years")) == (sex, age)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"Sex: 1", "F, M or O"),
        (b"Age: 1970", "up to 120"),
        (b"ED: 0", "counted from 1"),
        (b"Weight: 150 lb", "in kg"),
        (b"ED: 1\nED: 2", "twice"),
        ("ED: 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_ambiguous_info_cfg_names_the_cause(tmp_path, text, cause):
    (tmp_path / "Info.cfg").write_bytes(text)
    with refused("Info.cfg", cause):
        read_info(tmp_path)


def write_bad_files(folder):
    """Each file's name, and a word of the cause that it must be given."""
    whole = save(folder / "cut.nii.gz", IMAGE).read_bytes()
    (folder / "cut.nii.gz").write_bytes(whole[: len(whole) // 2])
    (folder / "empty.nii.gz").touch()
    for name in ("text.nii", "text2.nrrd", "text3.h5", "text4.dcm"):
        (folder / name).write_text("no image\n" * 99)
    save(folder / "nan.nii", np.full(IMAGE.shape, np.nan, dtype=np.float32))
    save(folder / "constant.nii", np.full_like(IMAGE, 7))
    header = nib.load(save(folder / "zero.nii", IMAGE)).header
    header["pixdim"][1] = 0
    (folder / "zero.nii").write_bytes(header.binaryblock + (folder / "zero.nii").read_bytes()[348:])
    header["pixdim"][1] = 2
    header.set_data_shape((2000, 2000, 200, 200))
    (folder / "huge.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    causes = {
        "cut": "cut short",
        "empty": "empty",
        "text": "not a NIfTI",
        "text2": "not an NRRD",
        "text3": "not an HDF5",
    }
    return causes | {
        "text4": "not a DICOM",
        "nan": "NaN",
        "constant": "constant",
        "zero": "of zero",
        "huge": "oversize",
    }


def test_the_check_lists_every_fault_with_file_and_cause(tmp_path, caplog):
    causes = write_bad_files(tmp_path) | {
        "a_gt": "its shape is",
        "b_gt": "unknown values, such as 7",
        "c_gt": "no image",
    }
    for name, array in {"a": IMAGE + 1, "a_gt": LABEL[1:], "b": IMAGE + 2, "b_gt": LABEL * 7, "c_gt": LABEL}.items():
        save(tmp_path / f"{name}.nii", array)
    for name, array in {"d": IMAGE, "d_gt": (4 - LABEL) % 4, "twin": IMAGE.astype(np.float32)}.items():
        save(tmp_path / f"{name}.nii", array)
    with pytest.raises(ValueError, match="13 faults") as caught:
        check_scans(tmp_path, None, None, "RV,MYO,LV")
    lines = {Path(line.split(": ")[0]).name.split(".")[0]: line for line in str(caught.value).splitlines()[1:]}
    assert [name for name, cause in causes.items() if cause not in lines[name].split(": ", 1)[1]] == []
    assert "the same scan under 2 names" in caplog.text
    assert "d_gt.nii, the myocardium does not surround the LV" in caplog.text


@pytest.mark.parametrize(
    ("values", "odd"),
    [
        ([0, 1, 2, 3], False),
        ([0, 0, 2, 3], False),
        ([0, 0, 0, 3], False),
        ([0, 3, 2, 1], True),
        ([0, 0, 2, 1], True),
        ([0, 1, 3, 2], True),
    ],
)
def test_label_order_against_geometry(values, odd):
    assert contradicts_order(np.array(values, dtype=np.uint8)[LABEL.T[None]]) == odd
