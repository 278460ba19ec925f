"""A reader's decision on an end slice, through a beat of discs whose sizes are known."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from scripts.core.anatomy import LV, MYO, RV
from scripts.measures.cycles import strays
from scripts.study import Study
from scripts.study.editing import Editor, NoChange
from scripts.study.opening import Opened

from ..fixed import predicted, segment_fixed
from ..helpers import save

ROWS, COLUMNS = np.indices((40, 56)) + 0.5
SQUEEZES = [0, 0.1, 0.3, 0.7, 0.9, 1, 0.9, 0.7, 0.35, 0.25, 0.2, 0.1]
EVERY_FRAME, NEAR_ES, NEAR_ED = list(range(12)), [3, 4, 5, 6, 7], [0, 1, 2, 8, 9, 10, 11]
BASE = 5


def hearts(squeezes=SQUEEZES):
    """(frames, six like slices, rows, columns)"""
    lv, rv = np.hypot(ROWS - 20, COLUMNS - 38), np.hypot(ROWS - 20, COLUMNS - 14)
    frames = [np.select([lv < 11 - 4 * x, lv < 14 - 2 * x, rv < 11 - 4 * x], [LV, MYO, RV]) for x in squeezes]
    return np.repeat(np.array(frames, np.uint8)[:, None], 6, axis=1)


def without(mask, frames, slices=(BASE,)):
    mask = mask.copy()
    mask[np.ix_(frames, slices)] = 0
    return mask


def editor_of(folder, mask, guess=None, doubted=(), files=("ann",)):
    """Its edits are never saved. The RV's base is doubtful in the `doubted` frames. Two `files` hold a frame each."""
    guess, parts = (
        0 * mask if guess is None else guess,
        dict(zip(files, np.split(np.arange(len(mask)), len(files)), strict=True)),
    )
    for name, frames in parts.items():
        save(folder / "ann" / f"{name}.nii", (100 * mask[frames] + ROWS).astype(np.int16).T.squeeze())

    def predict(scan):
        return predicted(scan, *(scan.grid.to_stack(own[parts[scan.name]].T) for own in (mask, guess)))

    study = Study(segment_fixed(folder / "ann", folder / "out", predict=predict))
    [results], end = study.by_subject().values(), {"structure": "RV", "slice": BASE + 1, "chance": 0.45, "voxels": 99}
    frames = [replace(x, unsure_ends=[end] if n in doubted else []) for n, x in enumerate(results[0].record.frames)]
    return Editor(Opened(study, [results[0].with_record(frames=frames), *results[1:]]))


def mask_of(editor):
    """With the file's axes, as `editor_of` takes it."""
    grids = {name: own.automatic.grid for name, own in editor.masks.items()}
    files = [grid.to_file(grid.numbered(editor.masks[name].mask)).T for name, grid in grids.items()]
    return np.concatenate([own.reshape(-1, 6, *ROWS.shape) for own in files])


def holding(editor, value, index=BASE):
    return np.flatnonzero((mask_of(editor)[:, index] == value).any(axis=(1, 2))).tolist()


@pytest.mark.parametrize(("phase", "frames"), [("ED", EVERY_FRAME), ("ES", NEAR_ES), (3, [2])])
@pytest.mark.parametrize("slices", [[BASE], [0], [4, 5]])
def test_a_removal_holds_through_the_beat_and_restoring_takes_it_back(tmp_path, phase, frames, slices):
    editor = editor_of(tmp_path, hearts())
    editor.remove("all", slices, editor.moment(phase))
    np.testing.assert_array_equal(mask_of(editor), without(hearts(), frames, slices))
    editor.restore("all", slices, editor.moment(phase))
    np.testing.assert_array_equal(mask_of(editor), hearts())


def test_a_removal_is_taken_back_after_another_structures(tmp_path):
    mask = hearts()
    mask[NEAR_ES, BASE] *= mask[NEAR_ES, BASE] != RV
    editor = editor_of(tmp_path, mask)
    for verb, name in (("remove", "LV"), ("remove", "RV"), ("restore", "LV"), ("restore", "RV")):
        getattr(editor, verb)(name, [BASE], editor.moment("ED"))
    np.testing.assert_array_equal(mask_of(editor), mask)


def test_a_removal_is_not_taken_back_where_that_would_leave_a_gap(tmp_path):
    editor = editor_of(tmp_path, hearts())
    for verb, index, phase in (("remove", BASE, "ED"), ("remove", 4, "ES"), ("restore", BASE, "ED")):
        getattr(editor, verb)("RV", [index], editor.moment(phase))
    assert holding(editor, RV) == holding(editor, RV, 4) == NEAR_ED


@pytest.mark.parametrize("slices", [[2], list(range(6))])
def test_what_is_no_end_slice_is_removed_from_its_frame_alone(tmp_path, slices):
    editor = editor_of(tmp_path, hearts())
    editor.remove("all", slices, editor.moment("ED"))
    np.testing.assert_array_equal(mask_of(editor), without(hearts(), [0], slices))


@pytest.mark.parametrize(("phase", "frames"), [("ED", NEAR_ED), ("ES", EVERY_FRAME)])
def test_a_restored_slice_has_its_guess_and_the_curve_has_no_spike(tmp_path, phase, frames):
    whole, mask = hearts(), without(hearts(), EVERY_FRAME)
    guess = without(whole - mask, [2, 4])
    guess[[1, 6], :, 15:] = 0  # as flickering as a doubtful slice's guesses are
    editor = editor_of(tmp_path, mask, guess)
    editor.restore("RV", [BASE], place := editor.moment(phase))
    assert holding(editor, RV) == frames and not holding(editor, LV)
    np.testing.assert_array_equal(mask_of(editor)[place.place, BASE] == RV, whole[place.place, BASE] == RV)
    volumes = [moment.volume("RV") for moment in editor.view.curve]
    assert not strays(volumes).any() and (np.argmax(volumes), np.argmin(volumes)) == (0, 5)


def test_with_no_guess_a_slice_takes_the_nearest_contour_resized_to_its_frame(tmp_path):
    editor = editor_of(tmp_path, without(hearts(), range(1, 12)))
    editor.restore("all", [BASE], editor.moment("ES"))
    for value in (LV, MYO, RV):
        restored, whole = mask_of(editor)[:, BASE] == value, hearts()[:, BASE] == value
        assert restored.sum(axis=(1, 2)).tolist() == whole.sum(axis=(1, 2)).tolist()
        assert (restored & whole).sum() > 0.9 * whole.sum()


def test_a_decision_leaves_no_gap_in_any_frame(tmp_path):
    editor = editor_of(tmp_path, without(without(hearts(), range(1, 12)), NEAR_ES, [4]))
    editor.restore("RV", [BASE], editor.moment("ES"))
    assert holding(editor, RV, 4) == holding(editor, RV) == EVERY_FRAME
    editor = editor_of(tmp_path / "other", without(hearts(), range(11)))
    editor.set_phases(ED=editor.moment(1))
    editor.remove("RV", [4], editor.moment("ED"))
    assert holding(editor, RV, 4) == holding(editor, RV) == []


def test_what_is_out_at_both_phases_is_out_between_them(tmp_path):
    editor = editor_of(tmp_path, without(hearts(), [0]))
    editor.set_phases(ED=editor.moment(1))
    editor.remove("RV", [BASE], editor.moment("ES"))
    assert not holding(editor, RV)


@pytest.mark.parametrize("files", [["ann"], ["ann_ED", "ann_ES"]])
def test_two_frames_follow_each_other(tmp_path, files):
    whole = hearts([0, 1])
    editor = editor_of(tmp_path, without(whole, [0, 1]), whole - without(whole, [0, 1]), files=files)
    for verb, both in (("restore", True), ("remove", False), ("restore", True)):
        getattr(editor, verb)("all", [BASE], editor.moment("ES"))
        np.testing.assert_array_equal(mask_of(editor), whole if both else without(whole, [1]))
    editor.remove("all", [BASE], editor.moment("ED"))
    np.testing.assert_array_equal(mask_of(editor), without(whole, [0, 1]))


@pytest.mark.parametrize(("verb", "phase", "drawn"), [("restore", "ES", True), ("remove", "ED", False)])
def test_agreeing_with_a_doubtful_slice_settles_it_at_both_phases(tmp_path, verb, phase, drawn):
    mask = hearts() if drawn else without(hearts(), EVERY_FRAME)
    editor = editor_of(tmp_path, mask, doubted=[0, 5])
    getattr(editor, verb)("RV", [BASE], editor.moment(phase))
    np.testing.assert_array_equal(mask_of(editor), mask)
    assert not editor.view.ed.frame.unsure_ends and not editor.view.es.frame.unsure_ends
    with pytest.raises(NoChange):
        getattr(editor, verb)("RV", [BASE], editor.moment(phase))
    editor.undo()
    assert editor.view.ed.frame.unsure_ends and editor.view.es.frame.unsure_ends


def test_out_and_then_in_settles_a_slice_unless_it_is_only_taken_back_in_every_frame(tmp_path):
    editor = editor_of(tmp_path, hearts(), doubted=[0])
    for moment, doubted in ((None, True), (editor.moment("ED"), False)):
        editor.remove("RV", [BASE], moment)
        assert not editor.view.ed.frame.unsure_ends
        editor.restore("RV", [BASE], moment)
        assert bool(editor.view.ed.frame.unsure_ends) == doubted


def test_in_at_ed_leaves_the_doubt_of_es(tmp_path):
    editor = editor_of(tmp_path, without(hearts(), NEAR_ES), doubted=[0, 5])
    editor.restore("RV", [BASE], editor.moment("ED"))
    assert not editor.view.ed.frame.unsure_ends and editor.view.es.frame.unsure_ends


@pytest.mark.parametrize("seed", range(2))
def test_after_any_decisions_a_ventricle_only_shortens_to_es_and_lengthens_after_it(tmp_path, seed):
    random, mask = np.random.default_rng(seed), without(hearts(), NEAR_ES)
    editor = editor_of(tmp_path, mask, hearts() - mask)
    for _ in range(15):
        verb, moment = random.choice(["remove", "restore"]), editor.moment(random.choice(["ED", "ES"]))
        last = int(np.flatnonzero(moment.frame.slice_voxels["RV"])[-1])
        with suppress(NoChange):
            getattr(editor, verb)("RV", [max(last, 2) if verb == "remove" else min(last + 1, BASE)], moment)
        held = (mask_of(editor) == RV).any(axis=(2, 3))
        steps = np.diff(held.sum(axis=1), append=held[0].sum())
        assert (steps[:5] <= 0).all() and (steps[5:] >= 0).all() and (np.diff(held.astype(int)) <= 0).all()
