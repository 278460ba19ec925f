"""Edits, on a small made-up cine whose volumes can be counted by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest

from scripts.cli import main
from scripts.core.anatomy import LV, RV
from scripts.review.report import editing
from scripts.study import Study
from scripts.study.log import log_name
from scripts.study.subjects import automatic_row

from ..fixed import predicted, segment_fixed
from ..helpers import refused, save, table, voxels
from .test_tracing import RADIUS, ROWS, circle, heart

ML = 0.04  # a voxel


def made_up(out, name="ann"):
    """Three frames of five slices, with ED first and ES second.

    The RV of slice 5 is doubtful at ED. In the other frames it is left out, and guessed in two pieces.
    """
    mask = np.array([[heart(cavity)] * 5 for cavity in (9, 6, 8.5)])
    guess = np.zeros_like(mask)
    mask[1:, 4, :, :10], guess[1:, 4, 10:15, 2:8], guess[1:, 4, 20:24, 2:7] = 0, RV, RV
    scan = save(out.parent / "scans" / f"{name}.nii.gz", (100 * mask.T + ROWS.T[..., None, None]).astype(np.int16))
    segment_fixed(scan, out, predict=lambda own: predicted(own, own.grid.to_stack(mask.T), own.grid.to_stack(guess.T)))
    result, end = Study(out).result(name), {"structure": "RV", "slice": 5, "chance": 0.45, "voxels": -120}
    ed, *others = result.record.frames
    Study(out).update(result.with_record(frames=[replace(ed, unsure_ends=[end]), *others]))
    return out


def accepted_scans(out):
    return json.loads((out / "accepted.json").read_text())["scans"]


@pytest.fixture
def out(tmp_path):
    return made_up(tmp_path / "out")


def correct(out, *words, subject="ann"):
    main(["correct", str(out), subject, *map(str, words)])
    return table(out)[subject]


def mask(out):
    """(frames, slices, rows, columns), as the file has them."""
    return voxels(out / "ann_seg.nii.gz").T.copy()


def rv_voxels(row):
    return [round(float(row[column]) / ML) for column in ("rv_edv_ml", "rv_esv_ml")]


def subject(out):
    return Study(out).subjects().by_name["ann"]


@pytest.mark.parametrize("structure", ["RV", "MYO"])
def test_the_endocardium_traced_with_another_tool_is_refused(out, structure):
    before = mask(out)
    with refused(f"would leave no {structure}"), editing(Study(out), "ann") as editor:
        y, x = np.argwhere(editor.masks["ann"].mask[0, 1] == LV).mean(axis=0)
        editor.trace(structure, 1, editor.moment("ED"), circle(6, x, y))
    np.testing.assert_array_equal(mask(out), before)


def test_undo_and_redo_walk_through_every_state_and_say_where(out):
    states = [(mask(out), subject(out).row)]
    edits = [
        lambda editor: editor.trace("LV", 1, editor.moment("ES"), circle(3, 18, 20)),
        lambda editor: editor.remove("RV", [0], None),
        lambda editor: editor.restore("RV", [4], editor.moment("ED")),
        lambda editor: editor.swap_phases(),
        lambda editor: editor.accept(),
        lambda editor: editor.exclude("motion"),
    ]
    for edit in edits:
        with editing(Study(out), "ann", "Kim") as editor:
            edit(editor)
        states.append((mask(out), subject(out).row))
    places = []
    for verb, expected in (("undo", states[-2::-1]), ("redo", states[1:])):
        for pixels, row in expected:
            with editing(Study(out), "ann") as editor:
                step = getattr(editor, verb)()
            np.testing.assert_array_equal(mask(out), pixels)
            assert subject(out).row == row
            places.append(([frame for _, frame in step.frames], step.slices))
    assert places[6:] == places[5::-1] == [([1], [1]), ([0, 1, 2], [0]), ([0], [4]), ([1, 0], []), ([], []), ([], [])]
    correct(out, "--undo", "--remove", "LV", "--slice", 1)
    with refused("no edit to redo"):
        correct(out, "--redo")


def test_restore_brings_back_what_was_removed_and_no_more(out):
    with editing(Study(out), "ann") as editor:
        editor.trace("MYO", 2, editor.moment("ED"), circle(10, 18, 20))
        editor.remove("LV", [2], editor.moment(3))
        editor.restore("RV", [4], editor.moment("ED"))  # or the first decision on it would take its flag away
    first, row = mask(out), table(out)["ann"]
    for names, number, *frame in (("MYO", 3, "--frame", "ES"), ("MYO", 3), ("RV", 5), ("all", 3), ("all", 5)):
        assert correct(out, "--remove", names, "--slice", number, *frame) != row
        assert correct(out, "--restore", names, "--slice", number) == row
        np.testing.assert_array_equal(mask(out), first)


def test_restore_adds_all_that_was_left_out(out):
    assert np.count_nonzero(Study(out).with_masks("ann")[1]["ann"].restorable()) == 2 * 50
    row = correct(out, "--restore", "RV", "--slice", 5, "--frame", "ED")
    assert (rv_voxels(row), row["edited"]) == ([600, 480], "RV in slice 5 of frame 3")
    assert not subject(out).view.ed.frame.unsure_ends
    assert rv_voxels(correct(out, "--restore", "RV", "--slice", 5, "--frame", "ES")) == [600, 530]
    assert rv_voxels(automatic_row(subject(out))) == [600, 480]


def test_the_wall_follows_a_contour_in_its_slice_alone(out):
    with editing(Study(out), "ann") as editor:
        rows, columns = np.nonzero(editor.masks["ann"].mask[0, 1] == LV)
        editor.trace("MYO", 1, editor.moment("ED"), circle(15, columns.mean() + 0.5, rows.mean() + 0.5))
    thickness_mm = [np.mean(ring["thickness_mm"]) for ring in subject(out).view.ed.frame.wall["rings"]]
    assert thickness_mm == pytest.approx([6, 12, 6, 6, 6], abs=0.5)


def test_edited_names_each_place(out):
    for number, frame in ((2, 1), (3, 2), (4, 2)):
        row = correct(out, "--remove", "RV", "--slice", number, "--frame", frame)
    assert row["edited"] == "RV in slice 2 of frame 1; RV in slice 3-4 of frame 2"


@pytest.mark.parametrize("measured", [False, True])
def test_an_outside_edit_is_undone_and_redone_as_a_whole(out, measured):
    automatic = mask(out)
    correct(out, "--remove", "RV", "--slice", 3, "--accept")
    removed, outside = mask(out), mask(out)
    outside[0, [2, 3], 0, :3] = RV
    save(out / "ann_seg.nii.gz", outside.T)
    if measured:
        main(["measure", str(out)])
        assert subject(out).read.done[-1].slices == [2, 3]
    for verb, expected in (("undo", removed), ("undo", removed), ("undo", automatic), *[("redo", removed)] * 2):
        row = correct(out, f"--{verb}")
        np.testing.assert_array_equal(mask(out), expected)
    assert row["accepted"] and not correct(out, "--redo")["accepted"]
    np.testing.assert_array_equal(mask(out), outside)


def test_a_cine_and_a_frame_that_itk_has_saved_are_taken(out):
    sitk = pytest.importorskip("SimpleITK")
    expected, cine = mask(out), sitk.ReadImage(out / "ann_seg.nii.gz")
    cine[2:8, 10:30, 0, 0], expected[0, 0, 10:30, 2:8] = 0, 0
    wider = sitk.GetImageFromArray(sitk.GetArrayFromImage(cine).astype(np.uint16), isVector=False)
    wider.CopyInformation(cine)
    sitk.WriteImage(wider, out / "ann_seg.nii.gz")
    frame = cine[:, :, :, 1]
    frame[2:8, 10:30, 3], expected[1, 3, 10:30, 2:8] = 0, 0
    sitk.WriteImage(frame, out / "ann_frame2_seg.nii.gz")
    main(["measure", str(out)])
    np.testing.assert_array_equal(mask(out), expected)
    assert rv_voxels(table(out)["ann"]) == [480, 360]


def test_a_valve_goes_to_the_ed_that_the_same_command_sets(out):
    row = correct(out, "--ed_frame", 3, "--valve", "LV", "--frame", "ED", "--points", "40,20,35;80,20,35;60,60,35")
    assert row["edited"] == "LV valve of frame 3; ED set to frame 3"


def test_a_mask_in_another_order_is_refused_until_that_is_named(out, tmp_path):
    expected = mask(out)
    expected[1, 0] = 0
    path = save(tmp_path / "mms.nii.gz", np.array([0, 3, 2, 1], np.uint8)[expected[1]].T)
    lv_alone = save(tmp_path / "lv.nii.gz", (expected[1] == LV).astype(np.uint8).T)
    for words in ([path], [path, "--label_order", "RV,MYO,LV"], [lv_alone]):
        with refused("its RV lies on the LV", "--label_order"):
            correct(out, "--frame", 2, "--mask", *words)
    correct(out, "--remove", "all", "--slice", "1,2,3,4,5", "--frame", 2)
    with refused("surrounds the RV"):
        correct(out, "--frame", 2, "--mask", path)
    correct(out, "--frame", 2, "--mask", path, "--label_order", "LV,MYO,RV")
    np.testing.assert_array_equal(mask(out), expected)


def test_a_valve_is_an_edit_like_any_other(out):
    accepted = correct(out, "--accept")
    points = "40,20,35;80,20,35;60,60,35"  # between slices 4 and 5
    row = correct(out, "--valve", "LV", "--frame", "ED", "--points", points)
    assert float(row["lv_edv_ml"]) == pytest.approx(4 * ML * (RADIUS < 9).sum(), abs=0.01)
    assert (row["edited"], row["accepted"]) == ("LV valve of frame 1", "")
    assert correct(out, "--undo") == accepted
    assert correct(out, "--redo") == row
    main(["measure", str(out)])
    assert table(out)["ann"] == row
    assert correct(out, "--valve", "LV", "--frame", "ED", "--points", "none") == accepted | {"accepted": ""}


def test_a_valve_on_another_folders_mask_outlasts_measuring_it_again(tmp_path, caplog):
    masks, out = tmp_path / "masks", tmp_path / "out"
    save(masks / "ann_seg.nii.gz", np.array([[heart(cavity)] * 5 for cavity in (9, 6)]).T)
    main(measuring := ["measure", str(masks), "--output_dir", str(out)])
    before = table(out)["ann"]
    row = correct(out, "--valve", "LV", "--frame", "ED", "--points", "40,20,35;80,20,35;60,60,35")
    assert float(row["lv_edv_ml"]) == pytest.approx(0.8 * float(before["lv_edv_ml"]), abs=0.01)
    for command in (measuring, ["measure", str(out)]):
        main(command)
        assert table(out)["ann"] == row
    assert "Not scans" not in caplog.text
    assert correct(out, "--undo") == before


def test_an_excluded_subject_keeps_its_row_and_gives_no_labels(out):
    accepted = correct(out, "--accept", "--reader", "007")
    row = correct(out, "--exclude", "motion, severe", "--reader", "Kim")
    assert row == accepted | {"accepted": "", "excluded": "motion, severe", "reader": "007; Kim"}
    assert accepted_scans(out) == []
    with refused("is excluded"):
        correct(out, "--accept")
    assert correct(out, "--include")["accepted"] and "label" in accepted_scans(out)[0]


@pytest.mark.parametrize("words", [["--exclude"], ["--exclude", " "], ["--valve", "LV", "--points", "1,2"]])
def test_a_command_with_one_bad_edit_makes_none(out, words):
    before = mask(out)
    with refused():
        correct(out, "--remove", "RV", "--slice", 1, "--frame", 1, *words)
    np.testing.assert_array_equal(mask(out), before)
    assert not subject(out).read.done


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:50],
        lambda text: text.replace('"steps"', '"story"'),
        lambda text: text.replace('"decides": {}', '"decides": {"phases": {"ED": 1}}'),
    ],
)
def test_a_damaged_review_stops_only_its_own_subject(out, damage):
    correct(out, "--remove", "RV", "--slice", 1)
    path = out / log_name("ann")
    path.write_text(damage(path.read_text()))
    assert correct(made_up(out, "bob"), "--accept", subject="bob")["accepted"]
    assert path.name in table(out)["ann"]["flags"]
    with refused(path.name, "delete it"):
        correct(out, "--undo")


@pytest.mark.parametrize("junk", [b"", b"junk", b"PK\x03\x04junk"])
def test_a_damaged_automatic_mask_is_named_and_made_again_under_the_edits(out, junk):
    before = mask(out)
    row = correct(out, "--remove", "RV", "--slice", 1)
    (out / "ann_automatic.npz").write_bytes(junk)
    with refused("ann_automatic.npz", "damaged", "uavit segment"):
        correct(out, "--undo")
    assert table(made_up(out))["ann"]["edited"] == row["edited"]
    correct(out, "--undo")
    np.testing.assert_array_equal(mask(out), before)
