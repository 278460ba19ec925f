from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from scripts.core.anatomy import Anatomy, Structures
from scripts.evaluation.voxel_calibration import VoxelCalibration, near_label
from scripts.measures.agreement import agreement
from scripts.measures.frames import Frame, measure_frame
from scripts.measures.intervals import INTERVAL_WIDTH
from scripts.measures.record import Record
from scripts.measures.subjects import measure_subject

from ..helpers import ACDC_ANATOMY
from ..phantoms import phantom

ALL = ("RV", "MYO", "LV")


def frame(lv, rv=3000, myo=2000, unsure=None, doubt=None, **more):
    voxels = {"RV": rv, "MYO": myo, "LV": lv}
    more.setdefault("slice_voxels", {name: [count] for name, count in voxels.items()})
    return Frame(voxels, unsure and dict.fromkeys(ALL, unsure), doubt, **more)


def alike(voxels):
    return frame(voxels, voxels)


def record(*frames, phase=None, voxel_ml=0.05, slices=9, **facts):
    return Record(anatomy=ACDC_ANATOMY, frames=frames, phase=phase, voxel_ml=voxel_ml, slices=slices, facts=facts)


def test_measurements_by_hand():
    cine = record(frame(2000), frame(1200, 1500), frame(3000, 3200), heart_rate_bpm=60, height_cm=180, weight_kg=80)
    row = measure_subject([cine])[0]
    expected = {"lv_edv_ml": 150, "lv_esv_ml": 60, "lv_sv_ml": 90, "lv_ef_percent": 60, "lv_mass_g": 105}
    expected |= {"rv_edv_ml": 160, "rv_esv_ml": 75, "rv_ef_percent": 53.125, "lv_co_l_min": 5.4, "bsa_m2": 2}
    expected |= {"lv_edv_ml_m2": 75, "lv_mass_g_m2": 52.5, "lv_co_l_min_m2": 2.7, "ed_frame": 3, "es_frame": 2}
    assert {key: row[key] for key in expected} == pytest.approx(expected)
    assert row["flags"] == []


def test_intervals_by_hand():
    row = measure_subject([replace(record(frame(2000, unsure=100), frame(1500, 1500, unsure=100)), one_centre=True)])[0]
    half = INTERVAL_WIDTH * 5
    assert (row["lv_edv_ml_low"], row["lv_edv_ml_high"]) == pytest.approx((100 - half, 100 + half))
    assert row["lv_ef_percent_high"] == pytest.approx(25 + 1.25 * half)  # the hypotenuse of 1 and 0.75


@pytest.mark.parametrize(
    ("records", "edv", "esv", "flag"),
    [
        ([record(*map(alike, (3000, 2000, 1000, 900)), ed_frame=2, es_frame=3)], 100, 50, None),
        ([record(alike(n), phase=p, ed_frame=11, es_frame=4) for n, p in ((1000, 4), (2000, 11))], 100, 50, None),
        ([record(frame(1000), phase="ED"), record(frame(2000), phase="ES")], 50, 100, "implausible value: LV EF -100"),
        ([record(alike(1000)), record(alike(2000))], 100, 50, None),
        ([record(*map(alike, (0, 2000, 0, 1000)))], 100, 50, None),
        ([record(frame(2000), frame(1000), es_frame=9)], 100, 50, "ES as frame 9, which is not here"),
        ([record(frame(2000))], 100, None, "one frame only"),
        ([record(frame(2000), phase=7, ed_frame=1, es_frame=7)], None, 100, "one frame only"),
        ([record(frame(2000), frame(1000), voxel_ml=None)], None, None, "unknown voxel size"),
        ([record(frame(2000), frame(1000), slices=1)], None, None, "one slice only"),
        ([record(frame(2000, doubt=0.9), frame(1000))], 100, 50, "high uncertainty"),
    ],
)
def test_which_frames_count(records, edv, esv, flag):
    row = measure_subject(records)[0]
    assert (row.get("lv_edv_ml"), row.get("lv_esv_ml")) == (edv, esv)
    assert ("lv_ef_percent" in row) == (bool(edv and esv) or flag == "unknown voxel size")
    is_note = flag in ("one frame only", "unknown voxel size", "one slice only")
    if flag is None:
        assert (row["notes"], row["flags"]) == ([], [])
    else:
        assert [flag in "; ".join(row[key]) for key in ("notes", "flags")] == [is_note, not is_note]


def test_scar_is_a_part_of_the_wall_and_other_structures_have_volumes():
    one = Frame({"LV": 2000, "MYO": 1500, "SCAR": 500, "left atrium": 900, "thrombus": 0})
    row = measure_subject([record(one)])[0]
    expected = {"lv_mass_g": 105, "scar_ml": 25, "scar_mass_g": 26.25, "scar_percent": 25}
    expected |= {"left_atrium_ml": 45, "thrombus_ml": 0}
    assert {key: row[key] for key in expected} == pytest.approx(expected)


def test_structures_that_are_not_the_hearts_get_no_cardiac_words():
    mask = np.zeros((3, 4, 4), dtype=np.uint8)
    mask[0], mask[2] = 1, 1
    anatomy = Anatomy(Structures(["a", "b", "c"]), ("a", "b", "c"), ("a",), ("a", "b"), joined=False)
    row = measure_subject([record(measure_frame(mask, (10, 2, 2), anatomy), heart_rate_bpm=60)])[0]
    assert row.pop("flags") == ["missing structure: no b was found", "gap in the stack: no a in slice 2"]
    assert row.pop("calibration") == "none"
    assert row == {"a_ml": pytest.approx(1.6), "b_ml": 0, "c_ml": 0, "doubt": None, "warnings": 2, "notes": []}


def test_flags_of_a_mask():
    def flags(mask):
        return "; ".join(map(str, measure_frame(mask, (10, 2, 2), ACDC_ANATOMY).flags))

    heart = phantom(1)[1].T
    assert flags(heart) == ""
    assert flags(heart * (heart != 1)) == "missing structure: no RV was found"
    broken, holed = heart.copy(), heart.copy()
    broken[2, :50][broken[2, :50] == 2] = 0
    assert flags(broken) == "broken myocardial ring in slice 3"
    holed[3] = 0
    assert "gap in the stack: no RV or MYO or LV in slice 4" in flags(holed)
    assert "short-axis" in flags(heart.repeat(2, axis=1))
    assert "short-axis" in flags(0 * heart)
    rv_columns = np.flatnonzero((heart[0] == 1).any(axis=0))
    assert "the image's edge cuts through the RV in slice 1" in flags(heart[..., rv_columns[len(rv_columns) // 2] :])


def test_doubt_by_hand():
    mask = np.array([[[3, 3, 0]]], dtype=np.uint8)
    probabilities = np.zeros((4, 1, 1, 3))
    probabilities[3] = [1, 0.5, 0.1]
    probabilities[0] = 1 - probabilities[3]
    assert measure_frame(mask, None, replace(ACDC_ANATOMY, learnt=("LV",)), probabilities).doubt == pytest.approx(
        (0.25 + 0.09) / 2
    )


def test_agreement_by_hand():
    ours = [{"lv_edv_ml": v, "lv_edv_ml_low": v - 3, "lv_edv_ml_high": v + 3} for v in (102, 96)] + [{}]
    result = agreement(ours, [{"lv_edv_ml": 100}] * 3, ["lv_edv_ml"])["lv_edv_ml"]
    assert result.pop("limits") == pytest.approx([-1 - 1.96 * 18**0.5, -1 + 1.96 * 18**0.5])
    assert result.pop("icc") == pytest.approx(0)
    assert result == {"subjects": 2, "missed": 1, "mean_absolute_error": 3, "bias": -1, "coverage": 0.5}


def test_calibration_against_scipy():
    rng = np.random.default_rng(0)
    entropy = rng.random(4000) ** 3
    wrong = rng.random(4000) < entropy
    calibration = VoxelCalibration(4)
    for half in np.split(np.arange(4000), 2):
        calibration.add(wrong[half], entropy[half], np.full(2000, 0.9))
    auroc = mannwhitneyu(entropy[wrong], entropy[~wrong]).statistic / (wrong.sum() * (~wrong).sum())
    assert calibration.result() == pytest.approx({"auroc": auroc, "ece": abs(0.9 - (~wrong).mean())}, abs=1e-3)
    label = np.zeros((3, 1, 9))
    label[0, 0, 0] = 1
    assert near_label(label, (10, 2, 2)).sum(axis=(1, 2)).tolist() == [6, 1, 0]
