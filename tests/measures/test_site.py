"""A site's intervals, on made-up measurements."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from scripts.evaluation.omissions import omissions, omitted_subjects
from scripts.evaluation.site_agreement import Pair, find_agreement, fit_site
from scripts.measures.intervals import Estimate, inherited, with_intervals, with_site
from scripts.measures.site import coverage_range
from scripts.measures.subjects import measure_subject
from scripts.measures.table import CARDIAC

from .test_function import frame, record

EDV, EF = "lv_edv_ml", "lv_ef_percent"
OWN = {"coverage": 0.9, "patients": 10, "widths": {EDV: 0.5, EF: 0.7}, "high_doubt": 0.3}


def pair(column, ours, theirs):
    estimate = Estimate(ours, spread=2.0, scale=ours**0.5 if column == EDV else 1.0, doubt=0.1)
    return Pair("", {column: estimate}, {column: ours}, {column: theirs})


def fitted(pairs, reference="labels"):
    return with_site(OWN, fit_site(pairs, "here", reference))


def bounds(row, column):
    return row[f"{column}_low"], row[f"{column}_high"]


def row_with(calibration, doubt=0.1):
    scan = record(frame(2000, 2000, unsure=60, doubt=doubt), frame(1000, 1000, unsure=40))
    return measure_subject([replace(scan, calibration=calibration)]).row


def test_an_interval_by_hand_carries_the_bias_and_leaves_the_value():
    """Twelve hearts of 400 ml that are 40 ml too small, give or take 20. At 100 ml the errors are half as large."""
    row = row_with(fitted([pair(EDV, 400, 440 + 20 * (-1) ** n) for n in range(12)]))
    half = 1.796 * 10 * (12 / 11) ** 0.5 * (13 / 12) ** 0.5  # t with 11 degrees of freedom, from a table
    assert (row[EDV], *bounds(row, EDV)) == pytest.approx((100, 120 - half, 120 + half), abs=0.01)
    assert row["calibration"] == "site here: 12 labelled patients"
    assert bounds(row, EF) == bounds(row_with(OWN), EF)
    assert EF in row["notes"][0] and EDV not in row["notes"][0]


@pytest.mark.parametrize("tails", [4, 1000])
@pytest.mark.parametrize("patients", [12, 19])
def test_nine_in_ten_new_patients_are_held(patients, tails):
    rng, shares = np.random.default_rng(0), []
    for _ in range(300):
        ours = rng.uniform(60, 350, patients + 30)
        theirs = ours + np.sqrt(ours) * (1.5 + rng.standard_t(tails, len(ours)))
        pairs = [pair(EDV, *values) for values in zip(ours, theirs, strict=True)]
        calibration = fitted(pairs[:patients])
        ranges = np.array([bounds(with_intervals(own.estimates, calibration), EDV) for own in pairs[patients:]])
        shares.append(np.mean((ranges[:, 0] <= theirs[patients:]) & (theirs[patients:] <= ranges[:, 1])))
    assert np.mean(shares) == pytest.approx(0.9, abs=0.02)
    assert np.percentile(shares, 5) == pytest.approx(coverage_range(patients)[0], abs=0.07)


def test_too_few_or_no_differences_calibrate_nothing():
    assert not fit_site([pair(EF, 50, 50 + n) for n in range(11)], "", "labels")["errors"]
    assert not fit_site([pair(EF, 50 + n, 50 + n) for n in range(20)], "", "corrections")["errors"]


@pytest.mark.parametrize("reference", ["corrections", "labels"])
def test_uavits_own_masks_never_narrow_an_interval(reference):
    pairs = [pair(EDV, 100 + n, 100 + n + 0.1 * (n == 0)) for n in range(12)]
    assert bounds(row_with(fitted(pairs, reference)), EDV) == bounds(row_with(OWN), EDV)


def test_large_corrections_widen_an_interval_on_their_side():
    calibration = fitted([pair(EF, 50, 65 + (-1) ** n) for n in range(12)], "corrections")
    assert bounds(row_with(calibration), EF) == (bounds(row_with(OWN), EF)[0], pytest.approx(66.95, abs=0.01))


@pytest.mark.parametrize("value", [30.0, 55.0, 80.0])
def test_a_bias_that_changes_with_the_value_gives_a_regressions_prediction_interval(value):
    ours = np.linspace(25, 80, 19)
    theirs = ours - np.random.default_rng(0).normal(0.2 * (ours - 40), 3)
    calibration = fitted([pair(EF, *values) for values in zip(ours, theirs, strict=True)])
    line, covariance = np.polyfit(ours, theirs, 1, cov=True)
    scatter = np.var(theirs - np.polyval(line, ours), ddof=2)
    half = 1.7396 * np.sqrt(scatter + np.array([value, 1]) @ covariance @ [value, 1])  # t with 17 degrees of freedom
    expected = np.polyval(line, value) + np.array([-half, half])
    assert bounds(with_intervals(pair(EF, value, 0).estimates, calibration), EF) == pytest.approx(expected, abs=0.01)


def test_a_calibration_that_was_stored_with_one_bias_keeps_its_interval():
    errors = {EF: {"patients": 19, "bias": 3.0, "half_width": 8.0}}
    site = {"name": "here", "reference": "labels", "patients": 19, "errors": errors, "largest_doubt": 0.2}
    assert bounds(row_with(OWN | {"site": site}), EF) == pytest.approx((39, 55))


def test_a_far_more_doubtful_scan_is_not_given_the_sites_narrow_interval():
    calibration = fitted([pair(EF, 50, 50 + (-1) ** n) for n in range(12)])
    assert np.ptp(bounds(row_with(calibration), EF)) < 4
    doubtful = row_with(calibration, doubt=0.16)
    assert bounds(doubtful, EF) == bounds(row_with(OWN), EF)
    assert any("widened" in note for note in doubtful["notes"])


def test_a_bias_never_takes_a_bound_past_what_can_be_true():
    calibration = fitted([pair(EF, 30, 90 + n / 10) for n in range(12)])
    assert bounds(row_with(calibration), EF) == (100, 100)


def test_no_patient_is_judged_by_an_interval_that_was_fitted_to_them():
    differences = np.array([*[-1, 1] * 6, 2.2])  # the last lies within the interval of all, but not of the others
    pairs = [pair(EF, 50, 50 - difference) for difference in differences]
    site = fit_site(pairs, "", "labels")
    error = site["errors"][EF]
    [finding] = find_agreement([*pairs, Pair("", {}, {}, {EF: 50})], CARDIAC, site, None)
    assert (error["bias"] + error["half_width"] > 2.2, finding.after.held, finding.missed) == (True, 12, 1)
    assert finding.bias_range == pytest.approx(tuple(stats.ttest_1samp(differences, 0).confidence_interval()))


def test_weights_that_are_trained_further_keep_the_widths_and_not_the_site():
    initial = fitted([pair(EF, 50, 60 + n) for n in range(12)])
    row = row_with(inherited(None, initial, [EDV, EF]))
    assert (bounds(row, EF), row["calibration"]) == (
        bounds(row_with(OWN), EF),
        "initial weights': 10 validation patients",
    )
    assert inherited(OWN | {"widths": {EF: 2.0}}, initial, [EDV, EF])["widths"] == {EDV: 0.5, EF: 2.0}
    assert inherited(None, initial, ["anterior_ml"]) is None


def test_each_patient_that_a_measurement_lacks_is_named_with_the_cause():
    whole = [record(frame(2000), frame(1000))]
    theirs = {
        "whole": whole,
        "ed": [record(frame(2000), phase="ED")],
        "no_rv": [record(frame(2000), frame(1000, 0))],
        "part": [record(*(frame(lv) for lv in (2000, 1700, 1400, 1100)))],
    }
    ours = measure_subject(whole).view
    pairs = [Pair(name, {}, {}, {}, omissions(ours, measure_subject(own).view)) for name, own in theirs.items()]
    found = omitted_subjects(pairs, [own for own in CARDIAC if own.unit == "%"])
    assert found == {
        "Left out of LV EF, RV EF, as your masks have no ES frame": ["ed"],
        "Left out of RV EF, as your masks have no RV at ES": ["no_rv"],
        'Left out of LV EF, RV EF, as your masks are flagged "only part of a heartbeat: its 4 frames do not end where '
        'they began"': ["part"],
    }
