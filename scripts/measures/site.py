"""A site's calibration: how far uavit's values lie from that site's own, and the intervals that follow."""

import math
from collections.abc import Sequence
from typing import Literal, TypedDict

import numpy as np
from scipy.special import ndtr, stdtrit

COVERAGE = 0.9
SITE_PATIENTS = 12  # with so many, one calibration in twenty still holds for under three patients in four


Reference = Literal["labels", "corrections"]  # what gave the site's own values


class SiteError(TypedDict):
    """Of one measurement, in units of `Estimate.scale`."""

    patients: int
    bias: float  # uavit's value minus the site's
    half_width: float


class Site(TypedDict):
    """It travels with the weights and with each result, so it names no patient."""

    name: str  # of the model's folder
    reference: Reference
    patients: int
    errors: dict[str, SiteError]  # by column. A measurement that is not here keeps the weights' own interval
    largest_doubt: float


def deviations(patients: int) -> float:
    """How many of a sample's standard deviations reach the next patient: Student's t prediction interval."""
    return float(stdtrit(patients - 1, (1 + COVERAGE) / 2)) * math.sqrt(1 + 1 / patients)


def fit_error(differences: Sequence[float]) -> SiteError:
    half_width = deviations(len(differences)) * float(np.std(differences, ddof=1))
    return SiteError(patients=len(differences), bias=float(np.mean(differences)), half_width=half_width)


def mean_range(values: Sequence[float]) -> tuple[float, float]:
    """The 95% confidence interval of their mean, by Student's t."""
    half = stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(len(values))
    return float(np.mean(values) - half), float(np.mean(values) + half)


def coverage_range(patients: int) -> tuple[float, float]:
    """The shares of new patients between which nine calibrations in ten hold, if the differences are normal."""
    rng, draws = np.random.default_rng(0), 20_000
    centre = rng.normal(0, 1 / math.sqrt(patients), draws)
    half_width = deviations(patients) * np.sqrt(rng.chisquare(patients - 1, draws) / (patients - 1))
    low, high = np.quantile(ndtr(centre + half_width) - ndtr(centre - half_width), (0.05, 0.95))
    return float(low), float(high)
