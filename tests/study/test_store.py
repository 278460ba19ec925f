"""One automatic result that never changes, one log, and all else derived from those."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from scripts.cli import main
from scripts.commands.correct import correct
from scripts.core.anatomy import LV, MYO, RV
from scripts.core.faults import WriteFailed
from scripts.review.report import editing
from scripts.study import Study, folder

from ..fixed import segment_fixed
from ..helpers import refused, rows, save, table, voxels
from ..phantoms import phantom

ML = 0.04  # a voxel
CINE = Path("cine", "cine_seg.nii.gz")


def contents(path, *patterns):
    return {file: file.read_bytes() for pattern in patterns for file in path.rglob(pattern) if file.is_file()}


def assert_tables_count_the_mask(out):
    mask, row = voxels(out / CINE), table(out)["cine"]
    curve = [own for own in rows(out / "volumes.csv") if own["subject"] == "cine"]
    for side, value in (("lv", LV), ("rv", RV)):
        counted = ML * (mask == value).sum(axis=(0, 1, 2))
        assert [float(own[f"{side}_ml"] or 0) for own in curve] == pytest.approx(counted, abs=0.005)
        for phase in ("ed", "es"):
            expected = counted[int(row[f"{phase}_frame"]) - 1]
            assert float(row[f"{side}_{phase}v_ml"]) == pytest.approx(expected, abs=0.005)
    wall_ml = ML * (mask[..., int(row["ed_frame"]) - 1] == MYO).sum()
    assert float(row["lv_mass_g"]) == pytest.approx(1.05 * wall_ml, abs=0.005)


def edit_outside(out, index=3):
    mask = voxels(out / CINE)
    mask[:, :, index][mask[:, :, index] == MYO] = 0
    save(out / CINE, mask)


@pytest.mark.parametrize("seed", range(3))
def test_after_any_edits_each_volume_is_the_count_of_the_saved_mask(results, seed):
    rng, study = np.random.default_rng(seed), Study(results)
    automatic, first = contents(results, "*_record.json", "*_automatic.npz"), voxels(results / CINE)

    def edit(editor, kind):
        moment, index = editor.moment(int(rng.choice([1, 4, 7]))), int(rng.choice([0, 1, 5]))
        if kind == "paint":
            editor.paint(rng.choice(["RV", None]), index, moment, rng.integers(7000, 8000, 40).tolist())
        elif kind in ("remove", "restore"):
            getattr(editor, kind)(str(rng.choice(["RV", "LV,MYO"])), [index], moment)
        else:
            getattr(editor, kind)()

    for kind in rng.choice(["paint", "remove", "restore", "undo", "redo", "outside"], 8):
        if kind == "outside":
            edit_outside(results, int(rng.integers(2, 5)))
            kind = "accept"
        try:
            with editing(study, "cine") as editor:
                edit(editor, kind)
        except ValueError as error:
            assert "changes nothing" in str(error) or "no edit to" in str(error)
        assert_tables_count_the_mask(results)
    with editing(study, "cine") as editor:
        while editor.history.done:
            editor.undo()
    np.testing.assert_array_equal(voxels(results / CINE), first)
    assert contents(results, "*_record.json", "*_automatic.npz") == automatic


def test_erasing_one_voxel_takes_away_one_voxel(results):
    before = voxels(results / CINE)
    with editing(Study(results), "cine") as editor:
        [pixel, *_] = np.flatnonzero(editor.masks["cine/cine"].mask[0, 0] == RV).tolist()
        editor.paint(None, 0, editor.moment("ED"), [pixel])
    assert (before != voxels(results / CINE)).sum() == 1
    assert_tables_count_the_mask(results)


def review_both(out):
    correct(out, "cine", remove="RV", slice=2, es_frame=6, accept=True, reader="Kim")
    correct(out, "pair", exclude="motion", reader="Lee")


def test_every_derived_file_can_be_made_again(results):
    review_both(results)
    derived = ("*.csv", "*.md", "*.html", "accepted.json", "*_seg.nii.gz")
    before, views = contents(results, *derived), contents(results, "*.js")
    for path in (*before, *views):
        path.unlink()
    shutil.rmtree(results / "derived")
    main(["measure", str(results)])
    assert contents(results, *derived) == before and contents(results, "*.js").keys() == views.keys()


def test_measuring_into_another_folder_keeps_every_decision(results, tmp_path):
    review_both(results)
    main(copying := ["measure", str(results), "--output_dir", str(new := tmp_path / "new")])
    assert table(new) == table(results) and (new / "methods.md").read_text() == (results / "methods.md").read_text()
    assert "1 was excluded" in (new / "methods.md").read_text() and table(new)["cine"]["es_frame"] == "6"
    correct(new, "pair", include=True), correct(results, "cine", undo=True)
    main(copying)
    assert (table(new)["pair"]["excluded"], table(new)["cine"]["accepted"]) == ("", "")


def test_another_label_order_is_refused_and_changes_nothing(results):
    review_both(results)
    before = contents(results, "*")
    with refused("hold RV,MYO,LV", "leave out --label_order"):
        main(["measure", str(results), "--label_order", "LV,MYO,RV"])
    main(["measure", str(results), "--label_order", "RV,MYO,LV"])
    assert contents(results, "*") == before


def test_a_mistaken_order_of_unreviewed_masks_can_be_put_right(tmp_path):
    label = phantom(2)[1]
    drawn = save(tmp_path / "p_seg.nii.gz", label).read_bytes()
    for order, value in (("LV,MYO,RV", 1), ("RV,MYO,LV", 3)):
        main(["measure", str(tmp_path), "--label_order", order])
        assert float(table(tmp_path)["p"]["lv_edv_ml"]) == pytest.approx(ML * (label == value).sum(), abs=0.005)
    assert (tmp_path / "p_seg.nii.gz").read_bytes() == drawn


def test_a_users_label_is_never_written_and_never_stale(tmp_path):
    save(tmp_path / "in" / "p.nii", phantom(2)[0])
    for out in (tmp_path / "in", tmp_path / "out")[::-1]:
        label = save(tmp_path / "in" / "p_gt.nii", phantom(2)[1])
        main(["measure", str(tmp_path / "in"), "--output_dir", str(out)])
        assert (out / "p_seg.nii.gz").exists() == (out.name == "out")
        drawn = save(label, phantom(2, 1)[1]).read_bytes()
        assert "run uavit measure" in str(Study(out).subjects().left_out)
        main(["measure", str(out)])
        assert float(table(out)["p"]["lv_edv_ml"]) == pytest.approx(ML * (voxels(label) == LV).sum(), abs=0.005)
        correct(out, "p", remove="RV", slice=2)
        main(["measure", str(out)])
        assert table(out)["p"]["edited"] == "RV in slice 2" and label.read_bytes() == drawn


@pytest.mark.parametrize("command", ["compare", "share", "export", "check"])
def test_no_command_sees_the_mask_as_it_was_before_an_outside_edit(results, tmp_path, command, capsys):
    correct(results, "cine", accept=True)
    edit_outside(results)
    (readings := tmp_path / "readings.csv").write_text("Name,LV mass\ncine,100\npair,90")
    main([command, str(results), *{"compare": [str(readings)], "share": [str(tmp_path / "copy")]}.get(command, [])])
    if command == "check":
        assert "Labelled: 0" in capsys.readouterr().out
        return
    assert_tables_count_the_mask(results)
    row = table(results)["cine"]
    assert not row["accepted"] and row["edited"] == "MYO in slice 4 of frame 1-12"
    if command == "compare":
        corrected = rows(results / "agreement_pairs.csv")[0]["corrected"]
        assert float(corrected) == pytest.approx(float(row["lv_mass_g"]), abs=0.005)
    if command == "share":
        assert row["lv_mass_g"] in [own["lv_mass_g"] for own in table(tmp_path / "copy").values()]


def test_an_exclusion_outlasts_the_loss_of_a_frame_and_a_new_scan(tmp_path):
    scans, out = tmp_path / "p", tmp_path / "out"
    for number, contraction in ((1, 0), (8, 1)):
        save(scans / f"p_frame0{number}.nii", phantom(31, contraction)[0])
    correct(segment_fixed(scans, out), "p", remove="RV", slice=2, exclude="motion", reader="Kim")
    (scans / "p_frame08.nii").unlink()
    row = table(segment_fixed(scans, out))["p"]
    assert (row["excluded"], row["reader"], row["edited"]) == ("motion", "Kim", "RV in slice 2 of frame 1")
    save(scans / "p_frame01.nii", phantom(32)[0])
    row = table(segment_fixed(scans, out))["p"]
    assert (row["excluded"], row["reader"], row["edited"]) == ("motion", "Kim", "")
    np.testing.assert_array_equal(voxels(out / "p_frame01_seg.nii.gz"), phantom(32)[1])


def held_open(monkeypatch, name):
    """As Windows has it: a file that another program holds open cannot be replaced."""
    real = Path.replace

    def replace(path, target):
        if name in os.fspath(target):
            raise PermissionError(13, "Permission denied")
        return real(path, target)

    monkeypatch.setattr(Path, "replace", replace)


@pytest.mark.parametrize("name", ["measurements.csv", CINE.name, "report.html"])
def test_a_file_that_is_held_open_fails_no_edit_and_is_written_by_the_next_command(results, monkeypatch, caplog, name):
    with monkeypatch.context() as patch:
        held_open(patch, name)
        assert "RV in slice 2" in correct(results, "cine", remove="RV", slice=2, accept=True)
        assert "RV in slice 2-3" in correct(results, "cine", remove="RV", slice=3, accept=True)
    assert f"{name}: cannot be written" in caplog.text
    main(["export", str(results)])
    assert_tables_count_the_mask(results)
    assert table(results)["cine"]["accepted"] and not (voxels(results / CINE)[:, :, 1:3] == RV).any()


def test_an_outside_edit_of_a_mask_file_that_is_behind_keeps_both_edits(results, monkeypatch):
    with monkeypatch.context() as patch:
        held_open(patch, CINE.name)
        correct(results, "cine", remove="RV", slice=2)
    edit_outside(results)
    main(["measure", str(results)])
    assert table(results)["cine"]["edited"] == "RV in slice 2 of frame 1-12; MYO in slice 4 of frame 1-12"
    assert_tables_count_the_mask(results)


def test_a_log_that_cannot_be_written_leaves_all_as_it_was(results, monkeypatch):
    before = contents(results, "*.csv", "*.gz")
    held_open(monkeypatch, f"{os.sep}review{os.sep}")
    with pytest.raises(WriteFailed):
        correct(results, "cine", remove="RV", slice=2)
    assert contents(results, "*.csv", "*.gz") == before


def test_a_cut_off_mask_file_is_named_and_can_be_got_back(results):
    review_both(results)
    before = table(results)["cine"]
    (results / CINE).write_bytes((results / CINE).read_bytes()[:500])
    main(["measure", str(results)])
    row = table(results)["cine"]
    assert row["lv_ef_percent"] == "" and "not read: cine/cine_seg.nii.gz" in row["flags"]
    (results / CINE).unlink()
    main(["measure", str(results)])
    assert table(results)["cine"] == before


def test_the_folder_is_listed_no_more_often_for_more_subjects(tmp_path, monkeypatch):
    real, listings = folder.walk, []
    monkeypatch.setattr(folder, "walk", lambda path, **options: listings.append(path.name) or real(path, **options))
    for count in (1, 4):
        for seed in range(count):
            save(tmp_path / f"in{count}" / f"heart{seed}.nii", phantom(seed)[0])
        segment_fixed(tmp_path / f"in{count}", tmp_path / f"out{count}")
    assert listings.count("out1") == listings.count("out4") > 0
