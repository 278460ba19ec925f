"""Corrections from a script and from other viewers, and what survives."""

import json
import re
import shutil

import numpy as np
import pytest

from scripts.cli import main
from scripts.scans import LoadScand, split_scans
from scripts.study import Study
from scripts.study.run_lengths import from_runs, to_runs

from ..fixed import segment_fixed
from ..helpers import refused, save, table, train, voxels


def correct(results, *words, subject="cine"):
    main(["correct", str(results), subject, *map(str, words)])
    return table(results)[subject]


def mask(results):
    return voxels(results / "cine" / "cine_seg.nii.gz")


@pytest.mark.parametrize("seed", range(5))
def test_runs_give_the_slice_back(seed):
    pixels = np.random.default_rng(seed).integers(3, size=(7, 9), dtype=np.uint8) * (seed > 0)
    np.testing.assert_array_equal(from_runs(to_runs(pixels), pixels.shape), pixels)


def test_an_edit_moves_neither_ed_nor_es_and_other_frames_keep_their_intervals(results):
    before, automatic = table(results)["cine"], mask(results)
    ed = int(before["ed_frame"])
    row = correct(results, "--remove", "lv,MYO", "--slice", "2,3", "--frame", ed)
    assert (row["ed_frame"], row["es_frame"]) == (before["ed_frame"], before["es_frame"])
    assert float(row["lv_edv_ml"]) == pytest.approx(0.04 * (automatic[:, :, [0, 3, 4, 5], ed - 1] == 3).sum(), abs=0.01)
    assert (row["lv_edv_ml_low"], row["lv_esv_ml_low"]) == ("", before["lv_esv_ml_low"])
    assert row["edited"] == f"MYO in slice 2-3 of frame {ed}; LV in slice 2-3 of frame {ed}"
    assert correct(results, "--restore", "all", "--slice", "2,3") == before
    row = correct(results, "--es_frame", 3)
    assert (row["ed_frame"], row["es_frame"], row["edited"]) == (str(ed), "3", "ES set to frame 3")
    assert correct(results, "--undo") == before


def test_deciding_one_end_slice_leaves_the_flag_of_another(results):
    [path] = results.glob("cine/*_record.json")
    record, ed = json.loads(path.read_text()), int(table(results)["cine"]["ed_frame"])
    ends = [{"structure": "RV", "slice": number, "chance": 0.4, "voxels": -900} for number in (1, 6)]
    record["record"]["frames"][ed - 1]["unsure_ends"] = ends
    path.write_text(json.dumps(record))
    flags = correct(results, "--remove", "RV", "--slice", 1, "--frame", ed)["flags"]
    assert re.findall(r"end slice: RV in slice (\d) at ED", flags) == ["6"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--remove", "LA", "--slice", 1], "it has RV, MYO, LV"),
        (["--remove", "RV", "--slice", 0], "it has 1 to 6"),
        (["--remove", "RV"], "need --slice"),
        (["--remove", "RV", "--slice", 1, "--frame", 13], "it has 1-12"),
        (["--ed_frame", 2, "--es_frame", 2], "the same frame"),
        (["--undo"], "no edit to undo"),
        (["--delete", "RV"], "not an option"),
        ([], "name an edit"),
    ],
)
def test_mistakes_change_nothing(results, words, cause):
    before = table(results)
    with refused(cause):
        correct(results, *words)
    assert table(results) == before


@pytest.mark.parametrize("by_name", [False, True])
def test_one_frame_from_another_viewer(results, tmp_path, by_name):
    expected = mask(results)
    expected[:, :, 3, 4] = 0
    path = (results / "cine" if by_name else tmp_path) / "cine_frame05_seg.nii.gz"
    save(path, expected[..., 4].astype(np.float32))
    main(["measure", str(results)] if by_name else ["correct", str(results), "cine", "--mask", str(path)])
    np.testing.assert_array_equal(mask(results), expected)
    assert "slice 4 of frame 5" in table(results)["cine"]["edited"]
    assert len(table(results)) == 4


def test_edits_survive_a_rerun_with_new_facts_and_settings(study, tmp_path):
    scans, out = shutil.copytree(study / "scans" / "cine", tmp_path / "ann" / "cine").parent, tmp_path / "out"
    segment_fixed(scans, out)
    x, y = 2 * np.argwhere(mask(out)[:, :, 2, 0] == 3).mean(axis=0)
    valve = ["--valve", "LV", "--frame", "ED", "--points", f"{x},{y},2;{x + 20},{y},2;{x},{y + 20},2"]
    correct(out, *valve, subject="ann")
    before = correct(out, "--remove", "RV", "--slice", 1, "--es_frame", 5, "--accept", subject="ann")
    drawn = mask(out)
    (scans / "cine" / "Info.cfg").write_text("Height: 180\nWeight: 80\nES: 9")
    after = table(segment_fixed(scans, out, settings="other"))["ann"]
    np.testing.assert_array_equal(mask(out), drawn)
    assert (after["rv_edv_ml"], after["es_frame"]) == (before["rv_edv_ml"], "5")
    assert after["lv_edv_ml"] == before["lv_edv_ml"] and "LV valve" in after["edited"]
    assert before["accepted"] and not after["accepted"]
    assert after["bsa_m2"] == "2"


def test_only_accepted_frames_become_labels(results, trained, tmp_path):
    correct(results, "--remove", "RV", "--slice", 3)
    assert split_scans(results).labeled == []
    row = correct(results, "--accept")
    split = split_scans(results)
    [scan] = map(LoadScand("LV,MYO,RV").read, split.labeled)
    assert [frame + 1 for frame in scan.frames] == sorted(int(row[key]) for key in ("ed_frame", "es_frame"))
    assert (scan.label.values == 1).sum() == (mask(results)[..., scan.frames] == 3).sum()
    assert len(split.unlabeled) == 4  # the cine's other frames too
    run = train(results, tmp_path / "run", ["adapt.json"], initial_weights=trained, epochs=1, compare=False)
    assert "Labelled: 1 patients, 12 slices" in (run / "log.txt").read_text()
    assert correct(results, "--remove", "RV", "--slice", 2)["accepted"] == ""
    assert split_scans(results).labeled == []


def test_measure_keeps_the_unread_files_and_says_that_a_scan_has_moved(results, capsys):
    study = Study(results)
    study.update(study.result("cine/cine").with_source(place="/gone/cine.nii.gz"))
    before = table(results)
    main(["measure", str(results)])
    assert table(results) == before
    assert "not read" in before["broken"]["flags"]
    assert "has moved: it is no longer at /gone/cine.nii.gz" in capsys.readouterr().out


def test_undo_does_the_rest_after_a_frames_files_were_deleted(results):
    first = results / "pair" / "phantom006_frame01_seg.nii.gz"
    before = voxels(first)
    correct(results, "--remove", "RV", "--slice", 2, subject="pair")
    for path in results.glob("pair/phantom006_frame08_*"):
        path.unlink()
    correct(results, "--undo", subject="pair")
    np.testing.assert_array_equal(voxels(first), before)


def test_one_of_two_frames_swaps_ed_and_es(results):
    before, after = table(results)["pair"], correct(results, "--ed_frame", "ES", subject="pair")
    assert (after["lv_edv_ml"], after["lv_esv_ml"]) == (before["lv_esv_ml"], before["lv_edv_ml"])
    assert correct(results, "--swap", subject="pair") == before
