"""A result is never stale: it follows its source's voxels, geometry and facts."""

import json
import os
import shutil

import nibabel as nib
import numpy as np
import pytest

from scripts.cli import main
from scripts.commands.correct import correct
from scripts.study import Study
from scripts.study.labels import current_entries

from ..fixed import segment_fixed
from ..helpers import ROOT, refused, save, table, voxels
from ..phantoms import phantom
from ..review.serving import review_client
from ..scans.dicoms import beating, cine, write

THIN = np.diag([2.0, 2.0, 8.0, 1.0])
FRAMES = {"p_frame01.nii": 0, "p_frame08.nii": 1}


@pytest.fixture
def accepted(tmp_path):
    """The subject `p`, with slices 8 mm apart, corrected and accepted. Returns its row."""
    for name, contraction in FRAMES.items():
        save(tmp_path / "p" / name, phantom(31, contraction)[0], THIN)
    (tmp_path / "p" / "Info.cfg").write_text("Height: 180\nWeight: 80")
    segment_fixed(tmp_path / "p", tmp_path / "out")
    correct(tmp_path / "out", "p", remove="RV", slice=2, accept=True)
    return table(tmp_path / "out")["p"]


@pytest.fixture(params=["segment", "measure", "review", "export"])
def look(request, tmp_path):
    """Runs a command that reads the results, and returns the row of `p`."""

    def run():
        out = tmp_path / "out"
        if request.param == "segment":
            segment_fixed(tmp_path / "p", out, settings="other")
        elif request.param == "review":
            assert review_client(out).get("/").status_code == 200
        else:
            main([request.param, str(out)])
        return table(out)["p"]

    run.command = request.param
    return run


def labels(out):
    return [entry["name"] for entry in json.loads((out / "accepted.json").read_text())["scans"] if "label" in entry]


def mend_spacing(folder):
    for path in folder.glob("*.nii*"):
        save(path, np.array(voxels(path)))


def test_a_mended_header_keeps_the_edits_and_withdraws_the_acceptance(accepted, look, tmp_path):
    out = tmp_path / "out"
    drawn = voxels(out / "p_frame08_seg.nii.gz")
    mend_spacing(tmp_path / "p")
    row = look()
    for column in ("lv_esv_ml", "rv_edv_ml"):
        assert float(row[column]) == pytest.approx(float(accepted[column]) * 10 / 8, abs=0.02)
    assert (row["edited"], row["accepted"], labels(out)) == (accepted["edited"], "", [])
    np.testing.assert_array_equal(voxels(out / "p_frame08_seg.nii.gz"), drawn)
    assert nib.load(out / "p_frame08_seg.nii.gz").header.get_zooms() == (2, 2, 10)
    for _ in ("accept", "remove"):
        correct(out, "p", undo=True)
        assert table(out)["p"]["accepted"] == ""
    assert table(out)["p"]["edited"] == ""


def test_another_patients_scan_has_no_numbers_and_no_label_from_the_old_mask(accepted, look, tmp_path):
    out = tmp_path / "out"
    drawn = (out / "p_frame08_seg.nii.gz").read_bytes()
    save(tmp_path / "p" / "p_frame08.nii", phantom(9, 1)[0], THIN)
    row = look()
    assert (row["accepted"], labels(out)) == ("", [])
    assert drawn in [path.read_bytes() for path in out.rglob("p_frame08_seg.nii.gz")]
    if look.command == "segment":
        assert row["lv_esv_ml"] not in ("", accepted["lv_esv_ml"])
        assert row["edited"] == "RV in slice 2 of frame 1"
    else:
        assert row["lv_esv_ml"] == "" and "have changed" in row["flags"]
        with refused("p_frame08.nii", "uavit segment"):
            correct(out, "p", accept=True)


@pytest.mark.parametrize(("info", "area"), [("Height: 160\nWeight: 90\nED: 8\nES: 1", "2"), (None, "")])
def test_facts_follow_info_cfg(accepted, look, tmp_path, info, area):
    (tmp_path / "p" / "Info.cfg").unlink()
    if info:
        (tmp_path / "p" / "Info.cfg").write_text(info)
    row = look()
    assert (row["bsa_m2"], row["ed_frame"]) == (area, "8" if info else "1")  # accepting chose no frames
    assert (row["edited"], row["accepted"]) == (accepted["edited"], "")


def test_a_scan_that_was_touched_or_saved_again_is_unchanged(accepted, look, tmp_path):
    os.utime(tmp_path / "p" / "p_frame01.nii")
    path = tmp_path / "p" / "p_frame08.nii"
    turned = nib.load(path, mmap=False).as_reoriented([[1, -1], [0, 1], [2, 1]])
    save(path, turned.get_fdata(dtype=np.float32), turned.affine)
    (tmp_path / "p" / "Info.cfg").write_text("Weight = 80 kg\nHeight = 1.8 m\n")
    assert look() == accepted


def test_a_moved_scan_is_unchanged_and_is_watched_in_its_new_place(accepted, tmp_path):
    moved = shutil.move(tmp_path / "p", tmp_path / "elsewhere" / "p")
    assert table(segment_fixed(moved, tmp_path / "out"))["p"] == accepted
    mend_spacing(moved)
    main(["measure", str(tmp_path / "out")])
    assert table(tmp_path / "out")["p"]["accepted"] == ""


def test_a_scan_that_is_put_back_has_its_result_again(accepted, tmp_path):
    path = tmp_path / "p" / "p_frame08.nii"
    whole = path.read_bytes()
    for content, esv in ((whole[:999], ""), (whole, accepted["lv_esv_ml"])):
        path.write_bytes(content)
        main(["measure", str(tmp_path / "out")])
        assert table(tmp_path / "out")["p"]["lv_esv_ml"] == esv


@pytest.mark.parametrize("change", ["voxels", "geometry", "facts", "mask"])
def test_training_gets_no_label_of_a_changed_source(accepted, tmp_path, change):
    out, scan = tmp_path / "out", tmp_path / "p" / "p_frame08.nii"
    os.utime(scan)
    assert ["label" in entry for entry in current_entries(out)] == [True, True]
    if change == "voxels":
        dates = scan.stat()
        os.utime(save(scan, phantom(9)[0], THIN), ns=(dates.st_atime_ns, dates.st_mtime_ns))
    elif change == "geometry":
        mend_spacing(scan.parent)
    elif change == "facts":
        (scan.parent / "Info.cfg").unlink()
    else:
        save(out / "p_frame08_seg.nii.gz", phantom(9)[1], THIN)
    assert ["label" in entry for entry in current_entries(out)] == ([] if change == "voxels" else [False, False])


def test_doubt_outlasts_a_new_geometry_and_the_wall_follows_it(accepted, tmp_path):
    def frames():
        [record, _] = Study(tmp_path / "out").subjects().by_name["p"].records
        return [*record.frames, *record.automatic_frames]

    before = frames()
    for name, contraction in FRAMES.items():
        save(tmp_path / "p" / name, phantom(31, contraction)[0], np.diag([3.0, 3.0, 8.0, 1.0]))
    assert [bool(frame.doubt) for frame in before] == [False, True]
    for old, new in zip(before, frames(), strict=True):
        assert (new.voxels, new.doubt) == (old.voxels, old.doubt)
        assert new.wall["thickest_mm"] == pytest.approx(1.5 * old.wall["thickest_mm"], rel=0.01)


def test_a_dicom_study_is_watched_too(tmp_path):
    study, out = write(tmp_path / "ann", cine(beating())), tmp_path / "out"
    segment_fixed(study, out)
    correct(out, "ann", accept=True)
    before = table(out)
    for path in study.iterdir():
        os.utime(path)
    main(["measure", str(out)])
    assert table(out) == before
    (study / "Info.cfg").write_text("Height: 180\nWeight: 80")
    main(["measure", str(out)])
    assert (table(out)["ann"]["bsa_m2"], table(out)["ann"]["accepted"]) == ("2", "")


def test_measured_labels_follow_their_info_cfg(tmp_path):
    save(tmp_path / "p" / "p_seg.nii.gz", phantom(2)[1])
    (tmp_path / "p" / "Info.cfg").write_text("Height: 180\nWeight: 80")
    main(["measure", str(tmp_path / "p")])
    correct(tmp_path / "p", "p", accept=True)
    assert table(tmp_path / "p")["p"]["bsa_m2"] == "2"
    (tmp_path / "p" / "Info.cfg").unlink()
    main(["measure", str(tmp_path / "p")])
    assert (table(tmp_path / "p")["p"]["bsa_m2"], table(tmp_path / "p")["p"]["accepted"]) == ("", "")


def test_an_earlier_releases_acceptance_holds_until_its_source_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / "stored" / "version3", tmp_path / "stored"))
    before = table("masks")["phantom001"]
    main(["measure", "masks"])
    row = table("masks")["phantom001"]
    assert (row["lv_esv_ml"], row["accepted"]) == (before["lv_esv_ml"], before["accepted"])
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / "stored" / "version3", tmp_path / "mended"))
    for path in (tmp_path / "mended" / "scans" / "phantom001").glob("*[0-9].nii.gz"):
        save(path, voxels(path), nib.load(path).affine @ np.diag([1, 1, 0.5, 1]))
    main(["measure", "masks"])
    row = table("masks")["phantom001"]
    assert (float(row["lv_esv_ml"]), row["accepted"]) == (pytest.approx(float(before["lv_esv_ml"]) / 2, abs=0.01), "")
