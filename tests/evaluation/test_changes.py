"""Which weights a before and after advises, on made-up figures."""

import numpy as np
import pytest
from scipy import stats

from scripts.core.anatomy import HEART
from scripts.evaluation.change_report import change_page, describe_change
from scripts.evaluation.changes import Change, Example, Side, SubjectChange

NOISE = np.random.default_rng(0).normal(0, 1, 8)
EXAMPLE = Example(np.eye(8), {"Before": np.eye(8, dtype=int), "After": np.eye(8, dtype=int)}, (1.0, 1.0))


def change(before, after, dice=(0.9, 0.9), added=()):
    """From each patient's error in the LV's EDV."""
    subjects = []
    for errors in zip(before, after, strict=True):
        sides = [Side({"lv_edv_ml": 100 + e, "flags": []}, 0.95, own) for e, own in zip(errors, dice, strict=True)]
        subjects.append(SubjectChange("", tuple(sides), 0.9, EXAMPLE, {"lv_edv_ml": 100} if dice[0] else {}))
    return Change(HEART, subjects, 0, added)


def test_the_page_keeps_held_out_and_taught_patients_apart():
    page = change_page(change([10, -4], [3, -1], dice=(0.85, 0.9)), change([8], [-1]), "Use <these>")
    held_out, taught = page.split("On patients that they were trained on")
    cells = "<td>LV EDV error, ml</td>" + "<td>{}</td>" * 5
    assert cells.format(2, "7.0", "2.0", "+3.0", "+1.0") in held_out
    assert cells.format(1, "8.0", "1.0", "+8.0", "-1.0") in taught
    assert "Use &lt;these&gt;" in held_out and "and there are 2" in held_out and "Verdict" not in page


def test_the_change_of_an_error_is_a_paired_t_test():
    before, after = -10 + 3 * NOISE, 4 * NOISE[::-1]
    [error] = change(before, after).errors.values()
    assert (error.before, error.after) == pytest.approx((abs(before).mean(), abs(after).mean()))
    assert error.change_range == pytest.approx(tuple(stats.ttest_rel(abs(after), abs(before)).confidence_interval()))


@pytest.mark.parametrize(
    ("found", "use", "words"),
    [
        (change(10 + NOISE, NOISE), "new", "better, beyond chance"),
        (change(NOISE, 10 + NOISE, dice=(0.9, 0.92)), "initial", "worse, beyond chance"),
        (change(10 + NOISE, NOISE, dice=(0.9, 0.88)), "initial", "0.900 to 0.880"),
        (change(NOISE, NOISE[::-1]), "initial", "within chance"),
        (change(NOISE, NOISE[::-1], added=["SCAR"]), "new", "within chance"),
        (change([10, 11], [1, 2]), "new", "2 of the 5 patients"),
        (change([1, 2], [1, 2], dice=(0.9, 0.88)), "initial", "2 of the 5 patients"),
        (change(NOISE, NOISE, dice=(None, None)), "new", "cannot know"),
    ],
)
def test_the_advice(found, use, words):
    assert found.stored()["use"] == use
    assert words in "\n".join(describe_change(found))


@pytest.mark.parametrize(
    ("after", "worse"),
    [
        ({"lv_edv_ml": 90, "flags": ["thick slices"]}, []),
        ({"lv_edv_ml": 90, "flags": ["thick slices", "high uncertainty"]}, ["they raise more flags"]),
        ({"flags": ["no heart"]}, ["they leave more measurements empty"]),
    ],
)
def test_harm_is_seen_without_labels_where_every_subject_had_a_flag_already(after, worse):
    sides = Side({"lv_edv_ml": 100, "flags": ["thick slices"]}, 0.95, None), Side(after, 1.0, None)
    found = Change(HEART, [SubjectChange("", sides, 0.5, None, {})] * 3, 0)
    assert (found.worse, found.advice.use_new) == (worse, not worse)
