"""Fitting a site's calibration to pairs of uavit's values and the site's own, and what those pairs show."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from ..measures.agreement import Agreement, agreement_of
from ..measures.intervals import Estimate, with_intervals, with_site
from ..measures.record import Calibration
from ..measures.site import SITE_PATIENTS, Reference, Site, SiteError, fit_error, mean_range
from ..measures.table import Measurement

SAME = 1e-6  # two values that differ by no more come from one mask
HARDLY_CHANGED = 0.005  # of a value. Two drawings from scratch do not agree so well in everything


class Pair(NamedTuple):
    """One patient. `ours` and `theirs` are rows of measurements."""

    subject: str
    estimates: Mapping[str, Estimate]  # of ours
    ours: Mapping[str, Any]
    theirs: Mapping[str, Any]
    omitted: Mapping[str, str] = {}  # by column: why one side has no value


class Intervals(NamedTuple):
    """How one rule's intervals fare on some patients."""

    held: int
    mean_width: float


class Finding(NamedTuple):
    """Of one measurement. Differences are uavit's values minus the site's."""

    measurement: Measurement
    readings: list[tuple[float, float]]
    missed: int  # patients for whom only the site has a value
    agreement: Agreement
    bias_range: tuple[float, float]  # its 95% confidence interval
    before: Intervals | None
    after: Intervals | None  # each patient's from the others alone. None if the measurement is not calibrated
    extremes: list[Estimate]  # uavit's least and largest


def _with_both(pairs: Sequence[Pair], column: str) -> list[Pair]:
    return [pair for pair in pairs if None not in (pair.ours.get(column), pair.theirs.get(column))]


def _differences(pairs: Sequence[Pair], column: str) -> list[float]:
    return [(pair.ours[column] - pair.theirs[column]) / pair.estimates[column].scale for pair in pairs]


def _fit(pairs: Sequence[Pair], column: str) -> SiteError:
    return fit_error([pair.ours[column] for pair in pairs], _differences(pairs, column))


def _is_automatic(pair: Pair) -> bool:
    both = [(pair.ours[x], pair.theirs[x]) for x in pair.estimates if pair.theirs.get(x)]
    return bool(both) and all(math.isclose(*values, rel_tol=HARDLY_CHANGED) for values in both)


def fit_site(pairs: Sequence[Pair], name: str, reference: Reference) -> Site:
    """A measurement is left out if too few patients have it, or if it never differs, which shows nothing.

    Labels count as corrections if over a quarter of them are uavit's own masks, or as good as that.
    """
    if sum(map(_is_automatic, pairs)) > len(pairs) / 4:
        reference = "corrections"
    errors = {}
    for column in dict.fromkeys(column for pair in pairs for column in pair.estimates):
        differences = _differences(both := _with_both(pairs, column), column)
        if len(differences) >= SITE_PATIENTS and max(differences) - min(differences) > SAME:
            errors[column] = _fit(both, column)
    doubt = max((estimate.doubt for pair in pairs for estimate in pair.estimates.values()), default=0.0)
    return Site(name=name, reference=reference, patients=len(pairs), errors=errors, largest_doubt=doubt)


def _tried(pairs: Sequence[Pair], column: str, calibrations: Sequence[Calibration | None]) -> Intervals:
    held, widths = 0, []
    for pair, calibration in zip(pairs, calibrations, strict=True):
        row = with_intervals({column: pair.estimates[column]}, calibration)
        low, high = (row.get(f"{column}_{end}", math.nan) for end in ("low", "high"))
        held += low <= pair.theirs[column] <= high
        widths.append(high - low)
    return Intervals(held, fmean(widths))


def _each_left_out(pairs: Sequence[Pair], column: str, site: Site, earlier: Calibration | None) -> Intervals:
    errors = [_fit([*pairs[:n], *pairs[n + 1 :]], column) for n in range(len(pairs))]
    return _tried(pairs, column, [with_site(earlier, site | {"errors": {column: error}}) for error in errors])


def find_agreement(
    pairs: Sequence[Pair], measurements: Sequence[Measurement], site: Site, earlier: Calibration | None
) -> list[Finding]:
    """For each measurement that two patients or more have. `earlier` is the calibration that the weights had."""
    findings = []
    for measurement in measurements:
        column = measurement.column
        if len(both := _with_both(pairs, column)) < 2:
            continue
        readings = [(pair.ours[column], pair.theirs[column]) for pair in both]
        missed = sum(pair.theirs.get(column) is not None for pair in pairs) - len(both)
        bias_range = mean_range([ours - theirs for ours, theirs in readings])
        before = _tried(both, column, [earlier] * len(both)) if column in both[0].estimates else None
        after = _each_left_out(both, column, site, earlier) if column in site["errors"] else None
        ordered = sorted((pair.estimates[column] for pair in both if column in pair.estimates), key=lambda x: x.value)
        found, extremes = agreement_of(readings), ordered[:1] + ordered[-1:]
        findings.append(Finding(measurement, readings, missed, found, bias_range, before, after, extremes))
    return findings
