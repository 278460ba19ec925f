"""A site's calibration: how far uavit's values lie from that site's own, and the intervals that follow."""

import math
from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

COVERAGE = 0.9
SITE_PATIENTS = 12  # with so many, one calibration in twenty still holds for under three patients in four
# The p-value under which a bias is taken to change with the value. It is lax, as a line that is not needed costs one
# degree of freedom, and one that is missed fails the patients at either end.
TREND_P = 0.2

Reference = Literal["labels", "corrections"]  # what gave the site's own values


class Trend(TypedDict):
    """How the bias changes with uavit's value."""

    middle: float  # the patients' mean value, at which `bias` and `half_width` hold
    slope: float
    reach: float  # this far from the middle, the slope's error makes the interval wider by the root of 2


class SiteError(TypedDict):
    """Of one measurement, in units of `Estimate.scale`."""

    patients: int
    bias: float  # uavit's value minus the site's
    half_width: float
    trend: NotRequired[Trend]  # if the patients show one


class Site(TypedDict):
    """It travels with the weights and with each result, so it names no patient."""

    name: str  # of the model's folder
    reference: Reference
    patients: int
    errors: dict[str, SiteError]  # by column. A measurement that is not here keeps the weights' own interval
    largest_doubt: float


def deviations(patients: int, fitted: int = 1) -> float:
    """How many standard deviations reach the next patient, after so many numbers were `fitted`: by Student's t."""
    return float(stdtrit(patients - fitted, (1 + COVERAGE) / 2)) * math.sqrt(1 + 1 / patients)


def fit_error(values: Sequence[float], differences: Sequence[float]) -> SiteError:
    """The prediction interval of a least-squares line in uavit's `values`, or with no trend that of the mean."""
    count, middle, bias = len(values), float(np.mean(values)), float(np.mean(differences))
    across, around = np.subtract(values, middle), np.subtract(differences, bias)
    if squares := float(across @ across):
        slope = float(across @ around) / squares
        scatter = float(np.std(around - slope * across, ddof=2))
        if scatter and 2 * stdtr(count - 2, -abs(slope) * math.sqrt(squares) / scatter) < TREND_P:
            trend = Trend(middle=middle, slope=slope, reach=math.sqrt(squares * (1 + 1 / count)))
            return SiteError(patients=count, bias=bias, half_width=deviations(count, 2) * scatter, trend=trend)
    return SiteError(patients=count, bias=bias, half_width=deviations(count) * float(np.std(around, ddof=1)))


def error_at(error: SiteError, value: float) -> tuple[float, float]:
    """The bias and half the interval's width, for a patient to whom uavit gives this `value`."""
    if not (trend := error.get("trend")):
        return error["bias"], error["half_width"]
    away = value - trend["middle"]
    return error["bias"] + trend["slope"] * away, error["half_width"] * math.hypot(1, away / trend["reach"])


def mean_range(values: Sequence[float]) -> tuple[float, float]:
    """The 95% confidence interval of their mean, by Student's t."""
    half = stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(len(values))
    return float(np.mean(values) - half), float(np.mean(values) + half)


def coverage_range(patients: int) -> tuple[float, float]:
    """The shares of new patients between which nine calibrations in ten hold, if the differences are normal."""
    rng, held = np.random.default_rng(0), []
    for values, differences, new_values in rng.normal(size=(2000, 3, patients)).tolist():
        error = fit_error(values, differences)
        bias, half_width = np.array([error_at(error, value) for value in new_values]).T
        held.append(np.mean(ndtr(bias + half_width) - ndtr(bias - half_width)))
    low, high = np.quantile(held, (0.05, 0.95))
    return float(low), float(high)
