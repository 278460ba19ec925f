"""Each measurement with what is known of its error, and the calibration that makes a 90% interval of that."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist, median
from typing import NamedTuple

from ..core.anatomy import HEART
from .beat import Moment
from .record import Calibration
from .site import COVERAGE, Site, error_at
from .table import Measurement, Volume, from_masks, rounder_cavity_ml
from .view import View

DEVIATIONS = NormalDist().inv_cdf((1 + COVERAGE) / 2)  # each way
MIN_PATIENTS = 9  # of fewer, not even the worst marks the 90th percentile of the next
POOR_DICE = 0.87
# For weights with no calibration. Both suited those of uavit 0.1 on ten ACDC patients.
INTERVAL_WIDTH = 1.5
HIGH_DOUBT = 0.2
UNLIKE_SITE = 1.5  # times the largest doubt of a site's patients: beyond it, their errors say too little of a scan


class Estimate(NamedTuple):
    value: float
    spread: float | None = None  # from the sums of p (1 - p); None for a mask that a person made
    down: float = 0.0  # how far the unsure end slices could move the value
    up: float = 0.0
    between_centres: float = 0.0  # half an interval for another centre's scanner and way of drawing alone
    scale: float = 1.0  # a site's errors grow with it: for the heart's volumes, the root of the volume
    doubt: float = 0.0
    rounder: float = 0.0  # what the value gains if that centre draws a rounder LV at ES

    def bounds(self, width: float) -> tuple[float, float]:
        """The model's own doubt and the difference between centres count as independent."""
        of_model = width * (self.spread or 0)
        below, above = (math.hypot(of_model + ends, self.between_centres) for ends in (self.down, self.up))
        return self.value - below + min(self.rounder, 0), self.value + above + max(self.rounder, 0)

    def bounds_at(self, site: Site, column: str, width: float) -> tuple[float, float]:
        """Around the value without the site's bias, so the value itself may lie outside.

        Corrections start from uavit's masks, and a reader lets pass much that they would have drawn otherwise. So they
        can widen the weights' own interval, and never narrow it.
        """
        bias, half = (self.scale * part for part in error_at(site["errors"][column], self.value))
        low, high = self.value - bias - half, self.value - bias + half
        if site["reference"] == "labels" and self.doubt <= UNLIKE_SITE * site["largest_doubt"]:
            return low, high
        own_low, own_high = self.bounds(width)
        return min(low, own_low), max(high, own_high)

    def width_to_hold(self, truth: float) -> float:
        gap = truth - self.value
        gap = abs(gap) - max(math.copysign(1, gap) * self.rounder, 0)
        of_model = math.sqrt(max(max(gap, 0) ** 2 - self.between_centres**2, 0))
        return max(of_model - (self.down if truth < self.value else self.up), 0) / (self.spread or math.inf)


def _moment(view: View, volume: Volume) -> Moment | None:
    """The frame that gives `volume`, if one does. Only a structure that is not the heart's can have a volume of 0."""
    moment, name = view.at(volume.phase), volume.structures[0]
    if moment and name in moment.frame.voxels and moment.record.slices > 1:
        return moment if moment.volume(name) or name not in HEART else None
    return None


def _estimate(measurement: Measurement, moments: Sequence[Moment], rounder_ml: float) -> Estimate:
    """The errors of the volumes, and those of their end slices, count as independent."""
    parts = list(zip(moments, (volume.structures for volume in measurement.volumes), strict=True))
    volumes = [sum(moment.volume(name) or 0.0 for name in names) for moment, names in parts]
    value = measurement.formula(*volumes)
    of_heart = measurement.volumes[0].structures[0] in HEART  # any other structure may have a volume of 0
    scale = math.sqrt(volumes[0]) if of_heart and measurement.unit != "%" else 1.0

    def moved(index: int, voxels: float) -> float:
        """By how much, to the first order, so many more voxels in one of the volumes move the value."""
        step = 1e-6 * (volumes[index] or 1)
        slope = (measurement.formula(*(v + step * (n == index) for n, v in enumerate(volumes))) - value) / step
        return slope * voxels * moments[index].unit

    spreads, changes = [], []
    for index, (moment, names) in enumerate(parts):
        if not (unsure := moment.frame.unsure_voxels):
            return Estimate(value, scale=scale)
        spreads.append(moved(index, sum(unsure.get(name, 0.0) for name in names)))
        ends = moment.frame.unsure_ends
        changes += [moved(index, end["voxels"]) for end in ends if end["structure"] in names]
    down, up = (math.hypot(*(change for change in changes if sign * change > 0)) for sign in (-1, 1))
    elsewhere = rounder = 0.0
    if measurement.between_centres and not any(moment.record.one_centre for moment in moments):
        elsewhere = DEVIATIONS * measurement.between_centres(*volumes)
        at_es = [volume == Volume(("LV",), "ES") for volume in measurement.volumes]
        redrawn = [ml + rounder_ml if larger else ml for ml, larger in zip(volumes, at_es, strict=True)]
        rounder = measurement.formula(*redrawn) - value
    doubt = max(moment.frame.doubt or 0.0 for moment in moments)
    return Estimate(value, math.hypot(*spreads), down, up, elsewhere, scale, doubt, rounder)


def estimates(view: View) -> dict[str, Estimate]:
    """By column of `measurements.csv`, all that the beat allows."""
    in_ml = all(moment.record.voxel_ml for moment in view.phases.values())
    edv, esv = (moment and moment.volume("LV") for moment in (view.ed, view.es))
    rounder_ml = rounder_cavity_ml(edv, esv) if edv and esv else 0.0
    found = {}
    for measurement in from_masks(view.structures):
        if len({volume.phase for volume in measurement.volumes}) > 1 and not view.beat:
            continue
        moments = [moment for volume in measurement.volumes if (moment := _moment(view, volume))]
        if len(moments) == len(measurement.volumes) and (in_ml or measurement.unit == "%"):
            found[measurement.column] = _estimate(measurement, moments, rounder_ml)
    return found


def _site_of(calibration: Calibration | None) -> Site | None:
    return calibration.get("site") if calibration else None


def with_intervals(found: Mapping[str, Estimate], calibration: Calibration | None) -> dict[str, float]:
    """The values and their `_low` and `_high`. The bounds of a value that can be true stop at 0, and at 100%."""
    row, site = {}, _site_of(calibration)
    for name, estimate in found.items():
        row[name] = estimate.value
        if estimate.spread is None:
            continue
        width = (calibration["widths"] if calibration else {}).get(name, INTERVAL_WIDTH)
        bounds = estimate.bounds_at(site, name, width) if site and name in site["errors"] else estimate.bounds(width)
        least = 0.0 if estimate.value >= 0 else -math.inf
        most = 100.0 if name.endswith("_percent") else math.inf
        row[f"{name}_low"], row[f"{name}_high"] = (min(max(bound, least), most) for bound in bounds)
    return row


def calibration_in_words(calibration: Calibration | None) -> str:
    """Whose calibration a result has."""
    if site := _site_of(calibration):
        people = "labelled patients" if site["reference"] == "labels" else "accepted subjects"
        return f"site {site['name']}: {site['patients']} {people}"
    if not calibration or not calibration["widths"]:
        return "none"
    whose = "initial weights'" if calibration.get("inherited") else "weights' own"
    return f"{whose}: {calibration['patients']} validation patients"


def interval_notes(found: Mapping[str, Estimate], calibration: Calibration | None) -> list[str]:
    """Where the intervals are not what `calibration_in_words` would suggest."""
    site, notes = _site_of(calibration), []
    with_interval = {name for name, estimate in found.items() if estimate.spread is not None}
    others = with_interval - set(site["errors"] if site else ())
    if site and others:
        notes.append(f"intervals not calibrated on this site: {', '.join(name for name in found if name in others)}")
    if site and any(found[name].doubt > UNLIKE_SITE * site["largest_doubt"] for name in with_interval - others):
        notes.append("far more doubtful than the site's calibration patients: its intervals are widened")
    if others - set(calibration["widths"] if calibration else ()):
        notes.append("intervals not calibrated for these weights: they may not hold 90%")
    return notes


def with_site(calibration: Calibration | None, site: Site) -> Calibration:
    of_weights = calibration or Calibration(coverage=COVERAGE, patients=0, widths={}, high_doubt=HIGH_DOUBT)
    return of_weights | {"site": site}


def inherited(fitted: Calibration | None, initial: Calibration | None, columns: Sequence[str]) -> Calibration | None:
    """For weights that were trained further: the initial ones' widths for those `columns` that have none of their own.

    A site's calibration is never handed on, as training moves the bias that it measured.
    """
    widths = {name: width for name, width in (initial["widths"] if initial else {}).items() if name in columns}
    if not initial or not widths:
        return fitted
    if fitted:
        return fitted | {"widths": widths | fitted["widths"]}
    return Calibration(
        coverage=COVERAGE, patients=initial["patients"], widths=widths, high_doubt=initial["high_doubt"], inherited=True
    )


class Trial(NamedTuple):
    """The prediction of one labelled patient."""

    widths: dict[str, float]  # by column: the least at which its interval holds the label's value
    doubt: float
    dice: float


def fit_to(trials: Sequence[Trial]) -> Calibration | None:
    """Split conformal prediction, or None with too few patients."""
    widths = {}
    for name in dict.fromkeys(name for trial in trials for name in trial.widths):
        needed = sorted(trial.widths[name] for trial in trials if name in trial.widths)
        if len(needed) >= MIN_PATIENTS:
            widths[name] = round(needed[math.ceil(COVERAGE * (len(needed) + 1)) - 1], 3)
    if not widths:
        return None
    doubt_per_loss = median(trial.doubt / max(1 - trial.dice, 1e-3) for trial in trials)
    return Calibration(
        coverage=COVERAGE,
        patients=len(trials),
        widths=widths,
        high_doubt=round(doubt_per_loss * (1 - POOR_DICE), 3),
    )
