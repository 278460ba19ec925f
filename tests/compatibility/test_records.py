"""Results and edits of earlier releases, converted when they are opened.

`version4/reviewed` is a made-up cine with slices that count in part. `steps.csv` has its row after each of seven edits,
among them two valves and a slice that was counted whole. The last was undone.
"""

import json
import os
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from scripts.cli import main
from scripts.commands.correct import correct
from scripts.core.anatomy import HEART
from scripts.core.flags import Kind
from scripts.study import Study
from scripts.study.log import log_name
from scripts.study.result import read_result, result_bytes
from scripts.study.run_lengths import to_runs
from scripts.study.unread import read_unread
from scripts.upgrade.records import flags_of, weights_in
from scripts.upgrade.reviews import mask_digest

from ..helpers import ROOT, refused, rows, save, table, voxels

STORED = ROOT / "tests" / "stored"
ML = 0.04  # a voxel
RECORD = Path("masks", "phantom001_frame01_record.json")


@pytest.fixture
def copy_of(tmp_path, monkeypatch):
    return lambda name: monkeypatch.chdir(shutil.copytree(STORED / name, tmp_path / name))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def rewrite(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def assert_is_row(found, expected):
    """Volumes are to within the voxels that trimming rounds to."""
    for column, value in expected.items():
        is_size = column.endswith(("_ml", "_g"))
        assert float(found[column]) == pytest.approx(float(value), abs=ML) if is_size else found[column] == value


def test_slices_that_counted_in_part_are_trimmed_so_that_the_numbers_stay_at_every_step(copy_of):
    copy_of("version4/reviewed")
    steps, curve, files = rows("steps.csv"), rows("out/volumes.csv"), contents("out")
    main(["measure", "out"])
    assert_is_row(table("out")["ann"], steps[-2])
    for side, value in (("rv_ml", 1), ("lv_ml", 3)):
        counted = ML * (voxels("out/ann_seg.nii.gz") == value).sum(axis=(0, 1, 2))
        assert counted == pytest.approx([float(row[side]) for row in curve], abs=ML)
    kept = set(contents("out/.replaced").values())
    assert all(content in kept for path, content in files.items() if path.name.startswith(("ann_seg", "ann_rec", "e0")))
    for verb, expected in (("redo", steps[-1:]), ("undo", steps[-2::-1])):
        for row in expected:
            correct("out", "ann", **{verb: True})
            assert_is_row(table("out")["ann"], row)
    row = table("out")["ann"]
    assert row["edited"] == "" and row["lv_edv_ml_low"]


def test_an_outside_edit_that_0_4_had_not_seen_becomes_a_step(copy_of):
    copy_of("version4/reviewed")
    mask = voxels("out/ann_seg.nii.gz")
    mask[:, :, 2] = 0
    save(Path("out/ann_seg.nii.gz"), mask)
    main(["measure", "out"])
    assert not table("out")["ann"]["accepted"] and not voxels("out/ann_seg.nii.gz")[:, :, 2].any()
    correct("out", "ann", undo=True)
    assert_is_row(table("out")["ann"], rows("steps.csv")[-2])


def test_a_read_only_folder_of_0_4_is_shared_and_stays_as_it_is(copy_of, tmp_path, monkeypatch):
    copy_of("version4/reviewed")
    before, access = contents("out"), os.access
    monkeypatch.setattr(os, "access", lambda path, wanted: Path(path).parts[0] != "out" and access(path, wanted))
    main(["share", "out", "--output_dir", str(tmp_path / "copy")])
    [row] = table(tmp_path / "copy").values()
    assert (row["accepted"], contents("out")) == ("yes", before)
    assert float(row["lv_edv_ml"]) == pytest.approx(float(rows("steps.csv")[-2]["lv_edv_ml"]), abs=ML)


def test_a_folder_that_was_segmented_anonymously_opens_as_a_shared_copy(copy_of):
    copy_of("version3")
    before = table("masks")["phantom001"]
    for path in Path("masks").glob("*_record.json"):
        rewrite(path, scan="(withheld)", facts={"ed_frame": 1, "es_frame": 8, "group": "MYOCARDITIS"})
    main(["measure", "masks"])
    row = table("masks")["phantom001"]
    assert [row[key] for key in ("lv_ef_percent", "accepted", "group")] == [
        before["lv_ef_percent"],
        before["accepted"],
        "",
    ]
    assert Study("masks").anonymous and b"MYOCARDITIS" not in RECORD.read_bytes()


def test_an_edit_that_0_3_stored_is_undone(copy_of):
    copy_of("version3")
    automatic = voxels(path := Path("masks/phantom001_frame01_seg.nii.gz"))
    stack = automatic.T[::-1, ::-1, ::-1]
    save(path, automatic * (np.arange(automatic.shape[2]) != 1).astype("u1"), nib.load(path).affine)
    rewrite(RECORD, mask_digest=mask_digest(np.ascontiguousarray(voxels(path).T[::-1, ::-1, ::-1]), HEART))
    patch = ["phantom001_frame01", 0, len(stack) - 2, to_runs(stack[-2])]
    step = {"words": "remove all in slice 2 of frame 1", "phases": {}, "acceptance": None, "slices": [patch]}
    rewrite(Path("masks", log_name("phantom001")), acceptance=None, history=[step])
    assert "Undone: remove all in slice 2" in correct("masks", "phantom001", undo=True)
    np.testing.assert_array_equal(voxels(path), automatic)


@pytest.mark.parametrize("version", sorted(path.name for path in STORED.iterdir()))
def test_a_record_of_any_release_is_written_and_read_back_whole(copy_of, version):
    copy_of(version)
    for result in Study("masks").results():
        again = read_result(json.loads(result_bytes(result)), result.name, RECORD)
        assert again == result and result.made


@pytest.mark.parametrize(
    ("words", "kind", "slices"),
    [
        ("gap in the stack: no RV or MYO in slice 4, 5", Kind.GAP, (4, 5)),
        ("missing structure: no left atrium was found", Kind.MISSING, ()),
        ("made with other weights, or by an earlier uavit, than the latest results here", Kind.OTHER_WEIGHTS, ()),
        ("blank first slice: slice 1 is blank in frame 2 {x}", Kind.IN_WORDS, (1,)),
    ],
)
def test_a_flag_that_was_stored_as_words_keeps_them(words, kind, slices):
    [flag] = flags_of({"flags": [words]})
    assert (str(flag), flag.kind, flag.slices) == (words, kind, slices)


def test_stored_words_are_parsed_once(tmp_path):
    assert weights_in("/runs/a (2)/model.pt (473d0b2f)") == ("/runs/a (2)/model.pt", "473d0b2f")
    (bad := tmp_path / "site: a.nii").touch()
    faults = [{"subject": "a", "cause": f"{bad}: oversize: it has 300 frames"}]
    (tmp_path / "unread.json").write_text(json.dumps({"format_version": 1, "faults": faults}))
    assert read_unread(tmp_path) == [(str(bad), "oversize: it has 300 frames", "a")]


@pytest.mark.parametrize("key", ["facts", "frames", "subject", "voxel_ml", "label_order"])
def test_a_record_that_lacks_a_part_is_named_and_nothing_of_it_is_lost(copy_of, key):
    copy_of("version3")
    stored = json.loads(RECORD.read_text())
    del stored[key]
    RECORD.write_text(damaged := json.dumps(stored))
    with refused(f"{RECORD.name}: not a whole record"):
        correct("masks", "phantom001", accept=True)
    assert RECORD.read_text() == damaged
