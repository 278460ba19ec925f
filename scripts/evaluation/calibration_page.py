"""What a site's calibration found, and how sure that is, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path

from .. import __version__
from ..core.weights import WeightsId
from ..measures.site import SITE_PATIENTS, Site, coverage_range, error_at
from ..measures.table import Measurement
from .pages import STYLE, picture, table, tags
from .site_agreement import SAME, Finding, Intervals


def _unit(measurement: Measurement) -> str:
    """Of a difference."""
    return "points" if measurement.unit == "%" else measurement.unit


def _number(value: float | None, measurement: Measurement, sign: str = "+") -> str:
    return "" if value is None else f"{value:{sign}z.{max(1, measurement.decimals)}f}"


def _range(low: float | None, high: float | None, measurement: Measurement) -> str:
    return f"{_number(low, measurement)} to {_number(high, measurement)}"


def _trend_in_words(finding: Finding, site: Site) -> str:
    """The fitted bias at the least and the largest of the patients' values."""
    measurement, error = finding.measurement, site["errors"].get(finding.measurement.column)
    if not error or "trend" not in error:
        return ""
    ends = (
        f"{_number(error_at(error, end.value)[0] * end.scale, measurement)} at {end.value:.0f} {measurement.unit}"
        for end in finding.extremes
    )
    return f" The bias changes with the value, from {' to '.join(ends)}."


def bias_in_words(finding: Finding, site: Site) -> str:
    measurement, found, (low, high) = finding.measurement, finding.agreement, finding.bias_range
    if found.mae <= SAME:
        return f"{measurement.label}: the same as yours in all {found.n} patients."
    unit, size = _unit(measurement), _number(abs(found.bias), measurement, "")
    bias = f"on average {size} {unit} {'higher' if found.bias > 0 else 'lower'} than yours"
    chance = ", which may be chance" if low <= 0 <= high else ""
    error = _number(found.mae, measurement, "")
    return f"{measurement.label}: {bias}{chance}. The typical error, either way, is {error} {unit}." + _trend_in_words(
        finding, site
    )


def cautions(site: Site, findings: Sequence[Finding]) -> Iterator[str]:
    if site["reference"] == "corrections":
        yield (
            "These figures flatter uavit. Your masks started from its own, and a reader lets pass much that they would "
            "have drawn otherwise. So they can only widen an interval. To narrow one, draw labels from scratch."
        )
    others = [finding for finding in findings if finding.before and not finding.after]
    if few := [x.measurement.label for x in others if x.agreement.n < SITE_PATIENTS]:
        yield f"Not calibrated, as fewer than {SITE_PATIENTS} patients have them: {', '.join(few)}."
    if same := [x.measurement.label for x in others if x.agreement.n >= SITE_PATIENTS]:
        yield f"Not calibrated, as your values never differ from uavit's, which shows nothing: {', '.join(same)}."
    if missed := [f"{x.measurement.label} ({x.missed})" for x in findings if x.missed and x.before]:
        yield f"For some patients uavit gave no value, and no figure counts those failures: {', '.join(missed)}."


def _named(measurement: Measurement) -> str:
    return f"{measurement.label}, {_unit(measurement)}"


def _agreement_row(finding: Finding) -> list[str]:
    measurement, found = finding.measurement, finding.agreement
    return [
        *(_named(measurement), str(found.n), _number(found.bias, measurement)),
        *(_range(*finding.bias_range, measurement), _range(found.lower, found.upper, measurement)),
        *(_number(found.mae, measurement, ""), "" if found.icc is None else f"{found.icc:.2f}"),
    ]


def _interval_row(finding: Finding) -> list[str]:
    def cells(intervals: Intervals | None) -> list[str]:
        if not intervals:
            return ["not calibrated", ""]
        return [f"{intervals.held} of {finding.agreement.n}", _number(intervals.mean_width, finding.measurement, "")]

    return [_named(finding.measurement), *cells(finding.before), *cells(finding.after)]


def _how_sure(site: Site) -> Iterator[str]:
    patients = min((error["patients"] for error in site["errors"].values()), default=site["patients"])
    (low, high), (low_then, high_then) = coverage_range(patients), coverage_range(3 * patients)
    yield (
        f"The intervals aim to hold your value for 90% of new patients. With {patients} patients to go by, the true "
        f"share is probably between {low:.0%} and {high:.0%}: nine such calibrations in ten are, if the differences "
        f"are normally distributed. With {3 * patients} it would be between {low_then:.0%} and {high_then:.0%}."
    )
    yield (
        "That holds for patients like these, on the same scanner and protocol, drawn in the same way. If you chose the "
        "easy scans, the intervals are too narrow. A flagged subject still needs a look."
    )


def calibration_page(
    site: Site, findings: Sequence[Finding], remarks: Mapping[str, int], weights: WeightsId, plots: Path
) -> str:
    """One file that needs no other, and names no patient. `remarks` count the patients that each is about."""
    yours = "your labels of" if site["reference"] == "labels" else "what you accepted, after any corrections, for"
    opening = f"uavit's automatic values were compared with {yours} {site['patients']} patients."
    counted = [f"{words}: {count} {'patient' if count == 1 else 'patients'}." for words, count in remarks.items()]
    who = "<h2>Patients left out, and warnings</h2><p>The terminal named them. This page may travel.</p>"
    listed = f"<ul>{tags('li', counted)}</ul>"
    with_intervals = [finding for finding in findings if finding.before]
    agreement = table(
        ["", "Patients", "Bias", "Its 95% confidence interval", "Limits of agreement", "Mean absolute error", "ICC"],
        map(_agreement_row, findings),
    )
    intervals = table(
        ["", "Held before", "Mean width before", "Held now", "Mean width now"], map(_interval_row, with_intervals)
    )
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Calibration: {escape(site["name"])}</title><style>{STYLE}</style>
<h1>How far off uavit is at your site: {escape(site["name"])}</h1>
{tags("p", [opening])}
{tags("p", cautions(site, findings), ' class="caution"')}
{who + listed if counted else ""}
<h2>What was found</h2>
<ul>{tags("li", (bias_in_words(finding, site) for finding in with_intervals))}</ul>
{agreement}
<p>Differences are uavit's values minus yours, and the bias is their mean. About 95% of them lie within the limits of
agreement.</p>
<h2>The new intervals</h2>
<p>With this folder as <code>--checkpoint</code>, masks and values stay the same. Each 90% interval moves against the
bias and takes the width of your differences, so a value may lie outside its own interval. For "held now", each
patient's interval was fitted to the other patients alone. A measurement that is not calibrated, or not listed, keeps
the weights' own interval.</p>
{intervals}
<h2>How sure that is</h2>
{tags("p", _how_sure(site))}
<h2>Bland-Altman plots</h2>
<p>A dot is a patient. The solid line is the bias, and the dashed lines are the limits of agreement.</p>
{picture(plots.read_bytes(), "Bland-Altman plots")}
<p><small>uavit {__version__}, weights sha256:{weights.digest}. The figures are also in agreement.csv.</small></p>
</html>
"""
