"""Function is measured only on one whole heartbeat."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from scripts.core.flags import Kind
from scripts.inference.prediction import Prediction
from scripts.measures.subjects import measure_subject
from scripts.scans.entries import EntryReader
from scripts.study.records import make_record

from ..helpers import ACDC, ACDC_ANATOMY, needs_data, save, voxels
from ..phantoms import phantom
from .test_function import alike, frame, record

FUNCTION = {"lv_ef_percent", "rv_ef_percent", "lv_sv_ml", "lv_co_l_min", "lv_gcs_percent", "lv_per_ml_s"}
# Of the stroke volume, through a beat: ejection, early filling, a pause, and an atrial kick of 40%.
PHASES, FILLING = [0, 0.05, 0.35, 0.42, 0.6, 0.85, 0.97, 1], [1, 0.95, 0, 0, 0.55, 0.6, 1, 1]


def cine(phases, ef=0.6, noise=0.0, seed=0, **facts):
    volumes = 3000 * (1 - ef + ef * np.interp(np.mod(phases, 1), PHASES, FILLING))
    volumes *= np.random.default_rng(seed).normal(1, noise, len(volumes))
    return record(*(alike(round(volume)) for volume in volumes), **facts)


def kinds(records):
    row, view, flags = measure_subject(records)
    assert (view.beat is None) == FUNCTION.isdisjoint(row)
    return [flag.kind for flag in flags]


@pytest.mark.parametrize("seed", range(30))
def test_any_whole_or_prospectively_gated_cine_is_a_beat(seed):
    rng = np.random.default_rng(seed)
    frames, (span, start) = rng.integers(4, 40), [(1, rng.random()), (0.9, 0)][seed % 2]
    phases = start + span * np.arange(frames) / frames
    assert measure_subject([cine(phases, ef=rng.choice([0.05, 0.15, 0.6]), noise=0.005, seed=seed)]).view.beat


@pytest.mark.parametrize(("first", "last"), [(0, 5), (0, 9), (2, 6), (8, 14), (8, 20)])
def test_a_part_of_a_beat_is_named_by_its_curve(first, last):
    part = cine(np.arange(first, last) / 20, heart_rate_bpm=60)
    assert kinds([part])[0] == Kind.OPEN_CURVE
    singles = [replace(part, frames=[frame], phase=number) for number, frame in enumerate(part.frames, first + 1)]
    assert kinds(singles)[0] == Kind.OPEN_CURVE


def test_a_part_whose_curve_closes_is_named_by_its_times():
    around_es = np.arange(6, 11) / 20
    assert kinds([cine(around_es, beat_share=0.35)])[0] == Kind.SHORT_OF_A_BEAT
    assert kinds([cine(around_es, frame_ms=40)])[0] == Kind.TOO_BRIEF


def test_a_whole_curve_under_times_that_are_too_short_is_measured_and_flagged():
    row, _, [flag] = measure_subject([cine(np.arange(20) / 20, beat_share=0.3)])
    assert (row["lv_ef_percent"], flag.kind) == (pytest.approx(60), Kind.SHORT_OF_A_BEAT)


# The LV of a real cine of 25 frames, in percent of its largest volume.
REAL = np.array([99, 97, 94, 72, 64, 56, 49, 43, 38, 36, 38, 40, 43, 48, 57, 67, 73, 76, 76, 76, 76, 76, 94, 98, 100])


def of_sizes(sizes, **facts):
    return record(*(alike(round(30 * size)) for size in sizes), **facts)


@pytest.mark.parametrize("rate", [{"heart_rate_bpm": 60}, {"heart_rate_bpm": 125, "typed_heart_rate_bpm": 60}])
def test_a_time_step_and_a_typed_rate_show_a_part_whose_curve_closes(rate):
    row = measure_subject([of_sizes(REAL[4:16], frame_ms=40, **rate)]).row
    assert row["flags"][0] == "only part of a heartbeat: by their times, its frames span 48% of the beat"
    assert ("lv_ef_percent" in row, row["heart_rate_bpm"]) == (False, 60)


def test_without_times_such_a_part_is_flagged_by_its_steep_ends():
    assert (kinds([of_sizes(REAL[4:16])]), Kind.CUT_CURVE in kinds([of_sizes(REAL)])) == ([Kind.CUT_CURVE], False)


@pytest.mark.parametrize(("part", "kind"), [(REAL[4:16], Kind.CUT_CURVE), (REAL[:12], Kind.OPEN_CURVE)])
def test_a_time_step_that_was_made_from_the_typed_rate_vouches_for_nothing(part, kind):
    assert kinds([of_sizes(part, heart_rate_bpm=60, frame_ms=83.333, beat_share=1.0)])[0] == kind


def two_beats():
    """Of 20 frames each: from 150 to 90 ml, and from 170 to 91.8."""
    filling = np.interp(np.arange(20) / 20, PHASES, FILLING)
    return 60 + 40 * filling, 61.2 + 52.1333 * filling


@pytest.mark.parametrize(("order", "ed"), [((0, 1), 21), ((1, 0), 1), ((1, 0, 1), 1)])
def test_of_unequal_beats_one_is_measured_and_not_a_mix(order, ed):
    row = measure_subject([of_sizes(np.concatenate([two_beats()[n] for n in order]))]).row
    assert (row["lv_edv_ml"], row["lv_esv_ml"]) == pytest.approx((170, 91.8), abs=0.1)
    assert (
        row["flags"][0] == f"more than one heartbeat: only one is measured, at ED (frame {ed}) and ES (frame {ed + 7})"
    )


@pytest.mark.parametrize("times", [{}, {"frame_ms": 25}])
def test_two_beats_that_are_timed_as_one_have_no_rates(times):
    row = measure_subject([cine(np.arange(40) / 20, heart_rate_bpm=60, **times)]).row
    assert (row["lv_co_l_min"], "lv_per_ml_s" in row) == (pytest.approx(5.4), False)


@pytest.mark.parametrize("start", [0, 0.5, 0.7, 0.9])
@pytest.mark.parametrize("beats", [1.4, 2, 3.3])
def test_more_than_a_beat_gives_the_values_of_one(start, beats):
    one = measure_subject([cine(np.arange(20) / 20, frame_ms=50)]).row
    row, _, flags = measure_subject([cine(start + np.arange(round(20 * beats)) / 20, frame_ms=50, heart_rate_bpm=60)])
    assert [flag.kind for flag in flags] == [Kind.SEVERAL_BEATS]
    assert (row["lv_ef_percent"], row["lv_co_l_min"]) == pytest.approx((60, 5.4))
    assert row["lv_per_ml_s"] == pytest.approx(one["lv_per_ml_s"], rel=0.1)


def test_the_end_of_one_beat_and_the_start_of_the_next_are_named_as_that():
    assert kinds([cine(np.arange(4, 29) / 20)])[0] == Kind.NO_WHOLE_BEAT


def test_a_slice_that_comes_and_goes_in_a_weak_heart_is_no_second_beat():
    body = 3000 * (0.85 + 0.15 * np.interp(np.arange(20) / 20, PHASES, FILLING))
    slices = [[round(own), 400 * (n not in (15, 16, 17))] for n, own in enumerate(body)]
    frames = [frame(sum(own), sum(own), slice_voxels={"LV": own, "RV": own}) for own in slices]
    assert Kind.SEVERAL_BEATS not in kinds([record(*frames)])


@pytest.mark.parametrize(
    ("facts", "typed"),
    [
        ({"heart_rate_bpm": 80, "rr_interval_ms": 750}, 60),
        ({"heart_rate_bpm": 60}, 60),
        ({"heart_rate_bpm": 110}, 110),
        ({"heart_rate_bpm": 80, "rr_interval_ms": 750}, 77),
    ],
)
def test_measured_times_go_before_a_typed_heart_rate(facts, typed):
    row = measure_subject([cine(np.arange(20) / 20, frame_ms=37.5, typed_heart_rate_bpm=typed, **facts)]).row
    assert (row["heart_rate_bpm"], row["lv_co_l_min"]) == pytest.approx((80, 7.2))
    words = f"heart rates disagree: {typed} was typed, and the scan's times give 80, which is used"
    if "rr_interval_ms" not in facts:
        words += f"; at {typed}, its frames would span {typed / 80:.0%} of a heartbeat"
    assert row["flags"] == ([] if typed == 77 else [words])


def test_prospective_gating_does_not_contradict_a_typed_heart_rate():
    row = measure_subject([cine(np.arange(18) / 20, frame_ms=50, heart_rate_bpm=60)]).row
    assert (row["heart_rate_bpm"], row["flags"]) == (60, [])


def test_ed_and_es_that_are_named_or_alone_are_a_beat():
    assert kinds([cine(np.arange(9) / 20, ed_frame=1, es_frame=8, beat_share=0.45)]) == []
    assert kinds([cine(np.array([0, 0.4]), beat_share=0.1)]) == []


def labelled(folder, name, image, label, affine=None):
    save(folder / f"{name}_gt.nii", label, affine)
    path = save(folder / f"{name}.nii", image, affine)
    scan = EntryReader().read({"image": str(path), "label": str(folder / f"{name}_gt.nii")})
    return make_record(Prediction(scan, ACDC_ANATOMY, scan.label.values), ACDC_ANATOMY)


@pytest.mark.parametrize(
    ("difference", "kept", "affine"),
    [
        ("voxel size", np.s_[:], np.diag([2.0, 2, 8, 1])),
        ("shape", np.s_[4:], None),
        ("position", np.s_[:], nib.affines.from_matvec(np.diag([2.0, 2, 10]), [0, 0, 20])),
    ],
)
def test_frames_on_two_grids_give_volumes_but_no_function(tmp_path, difference, kept, affine):
    ed = labelled(tmp_path, "a_ED", *phantom(1))
    assert measure_subject([ed, labelled(tmp_path, "a_ES", *phantom(1, 1.0))]).view.beat
    es = labelled(tmp_path, "a_ES", *(part[kept] for part in phantom(1, 1.0)), affine)
    assert kinds([ed, es])[0] == Kind.TWO_GRIDS
    row = measure_subject([ed, es]).row
    assert (row["flags"][0].endswith(difference), row["lv_edv_ml"] > row["lv_esv_ml"] > 0) == (True, True)


@needs_data
def test_another_patients_es_on_the_same_grid_is_flagged(tmp_path):
    def frame(patient, index):
        label = sorted((ACDC / patient).glob("*_gt.nii.gz"))[index]
        parts = (voxels(str(label).replace("_gt", "")), voxels(label))
        return labelled(tmp_path, f"a_{('ED', 'ES')[index]}", *(part[:200, :200, :6] for part in parts))

    assert Kind.TWO_PEOPLE not in kinds([frame("patient061", 0), frame("patient061", 1)])
    assert Kind.TWO_PEOPLE in kinds([frame("patient061", 0), frame("patient019", 1)])
