"""Folders as hospitals keep them: who is who, and what becomes of every file."""

import json
import os
import shutil
import zipfile

import numpy as np
import pytest
import SimpleITK

from scripts.scans import LoadScand, archives
from scripts.scans.formats.dicom.images import is_dicom
from scripts.scans.info import read_info
from scripts.scans.layouts import find_scans, survey
from scripts.scans.reading import read_scan
from scripts.scans.splits import split_scans

from ..helpers import DATA, needs_data, refused, save
from .dicoms import cine, write
from .test_dicom import VOXELS, read

LABEL = np.pad(np.ones((8, 8, 2), np.uint8), [(12, 12), (12, 12), (1, 1)])


def lay_out(root, *names):
    for seed, name in enumerate(names):
        is_label = "gt" in name or "seg" in name
        save(root / name, LABEL if is_label else np.random.default_rng(seed).integers(0, 999, LABEL.shape, np.int16))
    return root


@pytest.mark.parametrize(
    "subjects",
    [
        {"a/patient01_ED.nii": "a", "b/patient01_ES.nii": "b"},
        {"anna_ED.nii": "anna", "anna_ES.nii": "anna", "bert_ED.nii": "bert"},
        {"ann.nii": "ann", "cine/cine.nii": "cine"},
        {"ED/carl.nii": "carl", "ES/carl.nii": "carl"},
        {"ann/visit1/sa.nii": "ann/visit1", "bob/visit2/sa.nii": "bob/visit2"},
        # Names that say neither whose a scan is nor its phase
        {"scan.nii.gz": "scan", "image.nii.gz": "image"},
        {"ann/scan.nii": "ann/scan", "ann/image.nii": "ann/image", "bob/scan.nii": "bob"},
        {"ann/anna.nii": "anna", "ann/scan.nii": "ann/scan"},
        {"ann/sa/image.nii": "ann/sa/image", "ann/cine/image.nii": "ann/cine/image"},
        {"ann/ED.nii": "ann", "ann/ES.nii": "ann", "ann/scan.nii": "ann/scan"},
        {"scan_ED.nii": "scan_ED", "image_ES.nii": "image_ES"},
        {"scan_ED.nii": "scan", "scan_ES.nii": "scan", "image_ED.nii": "image", "image_ES.nii": "image"},
        # Two cines, and two claims to one phase
        {"p_4d.nii": "p_4d", "p_cine.nii": "p_cine"},
        {"p_4d.nii": "p_4d", "p_cine.nii": "p_cine", "p_ED.nii": "p", "p_ES.nii": "p"},
        {"p_ED.nii": "p", "p_ES.nii": "p", "p_sa_ED.nii": "p_sa_ED"},
        {"p_frame1.nii": "p_frame1", "p_frame01.nii": "p_frame01", "p_frame9.nii": "p_frame9"},
        {"p_ED.nii": "p_ED", "p_ED.nii.gz": "p", "p_ES.nii.gz": "p"},
        # Ordinary layouts
        {"p/p_4d.nii": "p", "p/p_frame01.nii": "p", "p/p_frame12.nii": "p"},
        {"1/1_SA_CINE.nii": "1", "1/1_SA_ED.nii": "1", "1/1_SA_ES.nii": "1"},
        {"7/sa.nii": "7", "7/sa_ED.nii": "7", "7/sa_ES.nii": "7"},
        {"ann/ED/image.nii": "ann", "ann/ES/image.nii": "ann"},
        {"imagesTr/p_frame01_0000.nii": "p", "imagesTr/p_frame12_0000.nii": "p"},
    ],
)
def test_a_subject_goes_by_its_source(tmp_path, subjects):
    (lay_out(tmp_path, *subjects) / "Info.cfg").write_text("Height: 180")
    assert {os.path.relpath(x["image"], tmp_path): x["subject"] for x in survey(tmp_path).entries} == subjects


@pytest.mark.parametrize(("slice_mm", "subject"), [(10, "ann"), (8, "ann/cine")])
def test_a_cine_of_another_name_joins_the_frames_on_its_grid(tmp_path, slice_mm, subject):
    lay_out(tmp_path, "ann/ED.nii", "ann/ES.nii")
    save(tmp_path / "ann/cine.nii", np.random.default_rng(0).random((*LABEL.shape, 3)), np.diag([2, 2, slice_mm, 1]))
    assert [entry["subject"] for entry in survey(tmp_path).entries] == ["ann", "ann", subject]


def test_a_dicom_cine_is_a_subject_of_its_own(tmp_path):
    lay_out(write(tmp_path / "ann", cine(VOXELS)), "ED.nii", "ES.nii")
    assert [entry["subject"] for entry in survey(tmp_path).entries] == ["ann_2", "ann_2", "ann"]


def test_an_equal_copy_is_no_second_subject_and_another_scan_is(tmp_path):
    lay_out(lay_out(tmp_path, "x.nii", "y.nii"), "x.nii.gz", "z.nii", "y.nii.gz")
    assert [entry["subject"] for entry in survey(tmp_path).entries] == ["x", "y", "y_2", "z"]


def test_a_patients_visits_stay_on_one_side_of_the_split(tmp_path):
    names = [
        f"{who}/{visit}/sa{kind}.nii" for who in "abcdef" for visit in ("v1", "2021-03-04") for kind in ("", "_gt")
    ]
    split = split_scans(lay_out(tmp_path, *names))
    assert [entry["subject"] for entry in split.validation] == ["e/2021-03-04", "e/v1"]
    assert len(split.labeled) == 10


def test_a_mask_is_paired_or_named_whatever_its_name(tmp_path, said):
    lay_out(tmp_path, "1/sa_ED.nii.gz", "1/seg_sa_ED.nii.gz", "2/lost_gt.nii")
    save(tmp_path / "3" / "drawn.nii", LABEL)
    paired, drawn = survey(tmp_path).entries
    assert paired["label"].endswith("seg_sa_ED.nii.gz")
    with refused("drawn.nii", "label and no scan"):
        LoadScand(None).read(drawn)
    find_scans(tmp_path)
    assert "with no image" in said.text and "lost_gt.nii" in said.text


def test_a_zipped_study_reads_as_its_folder_within_limits(tmp_path, monkeypatch):
    lay_out(write(tmp_path / "plain" / "DICOM", cine(VOXELS)).parent, "b.nii.gz")
    shutil.make_archive(tmp_path / "in" / "ann", "zip", tmp_path / "plain", "DICOM")
    voxels, _ = read(tmp_path / "in")
    np.testing.assert_array_equal(voxels, VOXELS)
    assert survey(tmp_path / "in").entries[0]["subject"] == "ann"
    shutil.make_archive(tmp_path / "all", "zip", tmp_path / "plain")
    assert (
        LoadScand(None).read(survey(tmp_path / "all.zip").entries[0]).digest
        == read_scan(tmp_path / "plain/b.nii.gz").digest
    )
    with zipfile.ZipFile(tmp_path / "out.zip", "w") as file:
        file.writestr("../x.nii", "?")
    with refused("outside itself"):
        survey(tmp_path / "out.zip")
    monkeypatch.setattr(archives, "MAX_BYTES", 1000)
    with refused("oversize", "unzip it"):
        survey(shutil.copy(tmp_path / "all.zip", tmp_path / "large.zip"))


def test_what_cannot_be_listed_or_read_is_named(tmp_path, monkeypatch, said):
    lay_out(tmp_path, "Mixed.nii.gz", "locked/b.nii", "d/" * 101 + "c.nii")
    (tmp_path / "Mixed.nii.gz").rename(tmp_path / "Mixed.Nii.Gz")
    (tmp_path / "old.rar").write_text("?")
    scandir = os.scandir
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda path: scandir("/dev/null" if path.name == "locked" else path))
        found = survey(tmp_path)
    assert [LoadScand(None).read(entry).name for entry in found.entries] == ["Mixed"]
    assert "100 folders deep" in found.bad_files[0].cause and "locked: this folder cannot be read" in str(
        found.bad_files[1]
    )
    assert "old.rar" in said.text


def test_finding_scans_lists_their_folder_once(tmp_path, monkeypatch):
    (lay_out(tmp_path, *(f"s{n}.nii" for n in range(5))) / "Info.cfg").write_text("Height: 180")
    listed = []
    for name in ("scandir", "listdir"):
        own = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path, own=own: listed.append(str(path)) or own(path))
    assert [LoadScand(None).read(entry).facts for entry in survey(tmp_path).entries] == [{"height_cm": 180}] * 5
    assert listed.count(str(tmp_path)) == 1


def test_every_line_of_info_is_used_or_named(tmp_path, said):
    (tmp_path / "Info.cfg.txt").write_text("ED frame: 4\nHeight (cm): 184\nweight_kg = 70\nBlood type: 0")
    assert read_info(tmp_path) == {"ed_frame": 4, "height_cm": 184, "weight_kg": 70}
    assert "'Blood type' is not used" in said.text
    (tmp_path / "Info.cfg.txt").write_text("Weight (lbs): 170")
    with refused("Weight (lbs)", "kg"):
        read_info(tmp_path)


def test_every_list_of_a_datalist_is_used_or_named(tmp_path, said):
    lay_out(tmp_path / "s", *(f"{name}{kind}.nii" for name in ("007", "12", "p3") for kind in ("", "_gt")))
    (tmp_path / "list.json").write_text(json.dumps({"Train": [7, "p3"], "validate": [12], "spare": [1]}))
    split = split_scans(tmp_path / "s", tmp_path / "list.json")
    assert [[x["subject"] for x in part] for part in (split.labeled, split.validation)] == [["007", "p3"], ["12"]]
    assert "'spare' is not used" in said.text
    with refused("--split test needs a --datalist"):
        split_scans(tmp_path / "s").scored("test")


@needs_data
def test_split_chooses_among_ssl4mis_lists():
    split = split_scans(DATA / "acdc-ssl4mis")
    assert [len({x["subject"] for x in split.scored(part)}) for part in ("training", "validation")] == [3, 1]


def test_a_true_voxel_size_of_1_mm_is_known(tmp_path):
    image = SimpleITK.GetImageFromArray(np.random.default_rng(0).random((35, 50, 36)))
    for name in ("a.nii.gz", "a.nrrd"):
        SimpleITK.WriteImage(image, tmp_path / name)
        assert read_scan(tmp_path / name).grid.spacing_mm == (1, 1, 1)


def test_an_nrrd_with_no_space_lies_where_itk_puts_it(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nspace dimension: 3\nsizes: 32 32 4\nencoding: raw\n"
    header += "space directions: (2,0,0) (0,2,0) (0,0,8)\nspace origin: (10,20,30)\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.encode() + np.random.default_rng(0).bytes(4096))
    lps = SimpleITK.ReadImage(tmp_path / "a.nrrd").TransformIndexToPhysicalPoint((3, 5, 2))
    assert (read_scan(tmp_path / "a.nrrd").grid.affine_mm @ [3, 5, 2, 1])[:3] * [-1, -1, 1] == pytest.approx(lps)


def test_a_member_is_unpacked_only_as_far_as_it_is_read(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).bytes(300_000)
    with zipfile.ZipFile(archive := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("noise", noise), file.writestr("zeros.nii", bytes(2**22))
    unpacked, read = [], zipfile.ZipExtFile.read
    monkeypatch.setattr(zipfile.ZipExtFile, "read", lambda *x: (unpacked.append(len(part := read(*x))), part)[1])
    monkeypatch.setattr(archives, "LARGE_BYTES", 2**18)
    assert not is_dicom(archive / "zeros.nii")
    with refused("zeros.nii", "oversize", "100 times"):
        read_scan(archive / "zeros.nii")
    assert sum(unpacked) < 10_000
    with archives.open_binary(archive / "noise") as member:
        for start, size in np.random.default_rng(0).integers(0, 310_000, (20, 2)).tolist():
            member.seek(start)
            assert member.read(size) == noise[start : start + size]
    assert sum(unpacked) < 310_000
