"""A folder of results, run after run: nothing is stale, lost or overwritten."""

import json
import os
import shutil

import nrrd
import numpy as np
import pytest

from scripts.cli import main
from scripts.core.weights import WeightsId
from scripts.inference import Maskd
from scripts.study.planning import OTHER_WEIGHTS

from ..fixed import segment_fixed
from ..helpers import CONFIGS, bundle_command, refused, save, segment, shell, table
from ..phantoms import phantom
from ..scans.dicoms import beating, cine, write


def frame(path, seed=31, contraction=0.0):
    return save(path, phantom(seed, contraction)[0])


def edv(folder):
    return {name: row["lv_edv_ml"] for name, row in table(folder).items()}


def test_two_exports_with_one_folder_name_are_two_results(tmp_path):
    for seed, name in enumerate(("alice", "bob"), 31):
        segment_fixed(write(tmp_path / name / "DICOM", cine(beating(seed), study=f"1.{seed}")), tmp_path / "out")
    assert sorted(found := edv(tmp_path / "out")) == ["alice", "bob"] and found["alice"] != found["bob"]


def test_a_namesake_from_another_site_takes_nothing_over(tmp_path):
    first = edv(segment_fixed(frame(tmp_path / "a" / "patient01_ED.nii").parent, tmp_path / "out"))
    for _ in range(2):
        frame(tmp_path / "b" / "patient01_ED.nii", 32), frame(tmp_path / "b" / "patient01_ES.nii", 32, 1)
        found = table(segment_fixed(tmp_path / "b", tmp_path / "out"))
        assert {name: bool(row["lv_ef_percent"]) for name, row in found.items()} == {
            "patient01": False,
            "b/patient01": True,
        }
        assert found["patient01"]["lv_edv_ml"] == first["patient01"]


def test_a_renamed_scan_or_replaced_frame_leaves_nothing_behind(tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "out"
    frame(scans / "p_frame01.nii"), frame(scans / "p_frame08.nii", contraction=1), frame(scans / "old.nii", 32)
    segment_fixed(scans, out)
    (scans / "old.nii").rename(scans / "new.nii")
    (scans / "p_frame08.nii").unlink()
    frame(scans / "p_frame04.nii", contraction=0.4)
    assert table(segment_fixed(scans, out)) == table(segment_fixed(scans, tmp_path / "fresh"))
    assert len(list(out.glob(".replaced/*/*_seg.nii.gz"))) == 2


def test_a_row_of_other_weights_says_so(tmp_path):
    segment_fixed(frame(tmp_path / "a.nii"), tmp_path / "out")
    found = table(segment_fixed(frame(tmp_path / "b.nii", 32), tmp_path / "out", WeightsId("other.pt", "f" * 16)))
    assert [str(OTHER_WEIGHTS) in found[name]["flags"] for name in "ab"] == [True, False]


def test_changed_data_under_a_header_and_an_emptied_record_are_done_again(tmp_path):
    header, out = {"spacings": [2, 2, 10], "encoding": "raw"}, tmp_path / "out"
    (tmp_path / "s").mkdir()
    nrrd.write(str(tmp_path / "s" / "a.nhdr"), phantom(31)[0], header)
    before = edv(segment_fixed(tmp_path / "s", out))
    (tmp_path / "s" / "a.raw").write_bytes(phantom(32)[0].tobytes("F"))
    assert (after := edv(segment_fixed(tmp_path / "s", out))) != before
    (out / "a_record.json").write_text("")
    assert edv(segment_fixed(tmp_path / "s", out)) == after


def test_a_users_own_mask_is_not_overwritten(tmp_path):
    frame(tmp_path / "a.nii.gz")
    own = save(tmp_path / "a_seg.nii.gz", phantom(31)[1]).read_bytes()
    with refused("a_seg.nii.gz", "overwritten"):
        segment_fixed(tmp_path, tmp_path)
    assert (tmp_path / "a_seg.nii.gz").read_bytes() == own


@pytest.mark.parametrize("name", ["run#1", "@scans", "%scans", "$scans", "1e3"])
def test_a_path_is_text(trained, tmp_path, monkeypatch, name):
    monkeypatch.chdir(frame(tmp_path / name / "a.nii").parents[1])
    shutil.copytree(trained, f"{name}m", ignore=shutil.ignore_patterns("checkpoint.pt"))
    main(["segment", name, "--output_dir", f"{name}0", "--checkpoint", f"{name}m"])
    main(["measure", f"{name}0"])
    assert list(table(tmp_path / f"{name}0")) == ["a"]
    assert len(os.listdir()) == 3


def test_one_scan_never_stops_the_rest(trained, tmp_path, monkeypatch):
    for seed, name in enumerate(("a_huge", os.fsdecode(b"M\xfcller"), "z")):
        frame(tmp_path / "s" / f"{name}.nii", 31 + seed)
    draw = Maskd.__call__
    monkeypatch.setattr(
        Maskd, "__call__", lambda own, x: np.empty(2**60, "u1") if "huge" in x["scan"].name else draw(own, x)
    )
    with refused("a_huge.nii", "memory"):
        segment(tmp_path / "s", tmp_path / "out", trained)
    assert {name for name, value in edv(tmp_path / "out").items() if value} == {"M\ufffdller", "z"}
    assert len(json.loads((tmp_path / "out" / "unread.json").read_text())["faults"]) == 1


def test_a_setting_that_cannot_work_is_named(trained, tmp_path):
    with refused("window is 50", "multiple of 16"):
        segment(frame(tmp_path / "a.nii"), tmp_path / "out", trained, window=50)
    ended = shell(bundle_command("train", CONFIGS / "train.json"), tmp_path)
    assert ended.returncode == 1 and ended.stderr.strip().endswith("the run id is training")


def test_a_bad_file_under_a_colon_is_remembered(tmp_path):
    (bad := tmp_path / "site: a" / "bad.nii").parent.mkdir()
    bad.write_text("?")
    with refused("bad.nii"):
        segment_fixed(bad.parent, tmp_path / "out")
    assert "not read" in table(segment_fixed(frame(tmp_path / "good.nii"), tmp_path / "out"))["bad"]["flags"]
