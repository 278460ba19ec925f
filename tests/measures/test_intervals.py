from dataclasses import replace

import numpy as np
import pytest

from scripts.inference.prediction import Ends
from scripts.measures.frames import measure_frame
from scripts.measures.intervals import Estimate, Trial, fit_to
from scripts.measures.subjects import measure_subject

from ..helpers import ACDC_ANATOMY
from .test_function import frame, record

FIT = {"patients": 9, "widths": dict.fromkeys(["rv_edv_ml", "rv_esv_ml", "rv_ef_percent"], 2.0), "high_doubt": 0.5}


def bounds(row, name):
    return row[f"{name}_low"], row[f"{name}_high"]


def test_a_doubtful_slice_widens_its_own_side_by_its_volume():
    left_out = [{"structure": "RV", "slice": 1, "chance": 0.3, "voxels": 300}]
    scan = record(frame(2000, 2000, unsure=60), frame(1000, 1000, unsure=40, unsure_ends=left_out))
    row = measure_subject([replace(scan, calibration=FIT, one_centre=True)])[0]
    assert bounds(row, "rv_edv_ml") == pytest.approx((94, 106))
    assert bounds(row, "rv_esv_ml") == pytest.approx((46, 54 + 15))
    assert bounds(row, "rv_ef_percent") == pytest.approx((45 - 15, 55))  # a spread of hypot(1.5, 2) points
    assert row["flags"] == ["doubtful end slice: RV in slice 1 at ES (frame 2), 15 ml left out"]


def test_no_bound_is_clipped_to_its_own_value():
    row = measure_subject([record(frame(2000, 2000, unsure=100), frame(1000, 2340, unsure=100))])[0]
    assert row["rv_ef_percent"] == pytest.approx(-17)
    for name in ("rv_ef_percent", "rv_sv_ml"):
        assert sum(bounds(row, name)) / 2 == pytest.approx(row[name])


def test_the_weights_own_calibration_sets_the_notes_and_the_doubt_that_is_high():
    scan = record(frame(2000, 2000, unsure=60, doubt=0.3), frame(1000, 1000, unsure=40))
    plain = measure_subject([scan])[0]
    assert (plain["flags"], "not calibrated" in plain["notes"][0]) == (
        ["high uncertainty, look at RV in slice 1 at ED (frame 1)"],
        True,
    )
    fitted = measure_subject([replace(scan, calibration=FIT | {"widths": dict.fromkeys(plain, 1.0)})])[0]
    assert (fitted["flags"], fitted["notes"]) == ([], [])


def test_another_centres_differences_are_a_floor_that_the_models_doubt_adds_to():
    def halves(unsure):
        row = measure_subject([record(frame(2000, 2000, unsure=unsure), frame(1000, 1000, unsure=1e-9))]).row
        return [row[f"{name}_high"] - row[name] for name in ("lv_edv_ml", "lv_ef_percent", "rv_ef_percent")]

    assert halves(1e-9) == pytest.approx([1.645 * 17, 1.645 * 6.2, 1.645 * 8.5], rel=1e-3)
    assert halves(400)[0] == pytest.approx(np.hypot(1.645 * 17, 1.5 * 20), rel=1e-3)


def test_a_strong_hearts_intervals_allow_for_a_rounder_cavity_at_es():
    """At an EF of 80% that is 0.6 x 15 points, or 9 ml of the 100."""
    row = measure_subject([record(frame(2000, 2000, unsure=1e-9), frame(400, 400, unsure=1e-9))]).row
    assert bounds(row, "lv_ef_percent") == pytest.approx((80 - 10.2 - 9, 80 + 10.2), abs=0.01)
    assert bounds(row, "lv_esv_ml") == pytest.approx((20 - 12.5, 20 + 12.5 + 9), abs=0.01)
    assert bounds(row, "lv_sv_ml") == pytest.approx((80 - 27.96 - 9, 80 + 27.96), abs=0.01)
    assert sum(bounds(row, "rv_ef_percent")) / 2 == pytest.approx(80)


def ends_of_an_rv():
    mask = np.zeros((4, 4, 5), dtype=np.uint8)
    mask[1:] = 1
    ends = Ends(*(np.tile(np.array(part)[:, None], 3) for part in ([0.2, 1, 0.95, 0.6], [7] * 4)))
    return mask, measure_frame(mask, None, ACDC_ANATOMY.in_order("RV"), np.zeros((4, *mask.shape)), ends)


def test_unsure_ends_of_a_frame_by_hand():
    measured = ends_of_an_rv()[1]
    assert measure_subject([record(measured)]).row["rv_edv_ml"] == pytest.approx(0.05 * 60)
    assert measured.unsure_ends == [
        {"structure": "RV", "slice": 1, "chance": 0.2, "voxels": 7},
        {"structure": "RV", "slice": 4, "chance": 0.4, "voxels": -20},
    ]


@pytest.mark.parametrize("truth", [60, 84, 125])
@pytest.mark.parametrize("rounder", [-3, 0, 3])
def test_the_least_width_puts_a_bound_on_the_truth(truth, rounder):
    estimate = Estimate(100, spread=2, down=1, up=10, between_centres=12, rounder=rounder)
    assert truth in [pytest.approx(bound) for bound in estimate.bounds(estimate.width_to_hold(truth))]


@pytest.mark.parametrize(("truth", "width"), [(100, 0), (108, 0), (116, 3), (91, 4)])
def test_the_width_that_just_holds_the_truth(truth, width):
    assert Estimate(100, spread=2, down=1, up=10).width_to_hold(truth) == width


@pytest.mark.parametrize("patients", [9, 19, 39])
def test_nine_in_ten_new_patients_are_held(patients):
    errors = np.abs(np.random.default_rng(0).standard_t(3, (1500, patients + 1)))
    fits = [fit_to([Trial({"v": error}, 0.1, 0.9) for error in row[1:]]) for row in errors]
    assert np.mean(errors[:, 0] <= [fit["widths"]["v"] for fit in fits]) == pytest.approx(0.9, abs=0.025)


def test_nine_patients_give_the_width_of_the_worst():
    trials = [Trial({"v": 3 * n}, 0.2, 0.9) for n in range(1, 10)]
    assert fit_to(trials) == {"coverage": 0.9, "patients": 9, "widths": {"v": 27}, "high_doubt": 0.26}
    assert fit_to(trials[1:]) is None
