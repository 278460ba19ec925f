"""What the methods paragraph says of intervals and of review."""

from dataclasses import replace

import pytest

from scripts.export.methods import methods_text
from scripts.study.log import Log
from scripts.study.result import Made, Result, Source
from scripts.study.subjects import Subjects, make_subject

from .test_function import frame, record

OWN = {"coverage": 0.9, "patients": 10, "widths": {"lv_edv_ml": 0.0}, "high_doubt": 0.3}
ERROR = {"patients": 19, "bias": 1.0, "half_width": 2.0}
TREND = {"patients": 14, "trend": {"middle": 50, "slope": 0.1, "reach": 40}}
ERRORS = {"lv_edv_ml": ERROR, "lv_esv_ml": ERROR | TREND, "lv_mass_g": ERROR}
SITE = {"name": "here", "reference": "labels", "patients": 20, "errors": ERRORS, "largest_doubt": 0.2}


def subject(name, calibration=None, doubt=0.1, **row):
    scan = record(frame(2000, 2000, unsure=60, doubt=doubt), frame(1000, 1000, unsure=40))
    result = Result(replace(scan, name=name, calibration=calibration), Source(), Made(None, None, "0.5.0"))
    made = make_subject([result], Log(name), {})
    return replace(made, row=made.row | row)


def methods(*subjects):
    return methods_text(Subjects(subjects), 0)


def test_the_default_intervals_are_credited_to_where_their_width_comes_from():
    text = methods(subject("a", OWN))
    assert "M&Ms" in text and "not calibrated for this site" in text and "conformal" not in text


def test_a_sites_calibration_is_claimed_only_for_the_intervals_that_it_has():
    text = methods(subject("a", OWN | {"site": SITE}))
    assert "intervals of LV EDV, LV ESV and LV mass were calibrated on the labels of 14 to 19 patients" in text
    assert "(for LV ESV, a line in the value)" in text
    others = "LV stroke volume, LV EF, RV EDV, RV ESV, RV stroke volume and RV EF"
    assert f"intervals of {others} were not calibrated for this site" in text
    assert "narrowed no interval" in methods(subject("a", OWN | {"site": SITE | {"reference": "corrections"}}))


@pytest.mark.parametrize(
    ("first", "words"),
    [({}, "No subject was reviewed"), ({"accepted": "2026-01-01"}, "2 were not reviewed, of which 1 was flagged")],
)
def test_subjects_that_nobody_looked_at_are_counted_as_that(first, words):
    assert words in methods(subject("a", **first), subject("b", doubt=0.9), subject("c"))
