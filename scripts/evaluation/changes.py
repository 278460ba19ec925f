"""How two models differ on the same scans, and which of them to use."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ..core.anatomy import IGNORED, Structures, anatomy_of
from ..inference.model import Model
from ..inference.prediction import Prediction
from ..measures.site import mean_range
from ..measures.subjects import measure_subject
from ..measures.table import Measurement, from_masks
from ..scans.scan import Scan
from ..study.records import make_record
from .labelled import label_records, was_trained_on
from .metrics import Comparison
from .scoring import comparisons

CHANGE_FORMAT = 1
FRAMES = 4  # of a cine
SHIFT = 5  # pixels
FEWEST_TO_TELL = 5  # patients, to tell a change from chance
# What counts as worse.
DICE_LOST = 0.005
AGREEMENT_LOST = 0.005
SUBJECTS_HARMED = 0.15  # the share that get worse, less the share that get better


class Side(NamedTuple):
    """What one model makes of one subject."""

    row: dict[str, Any]  # of measurements
    agreement: float  # Dice between two views
    dice: float | None  # with the label


class Example(NamedTuple):
    """The slice in which the two masks differ most."""

    image: np.ndarray
    masks: dict[str, np.ndarray]  # by their titles
    pixel_mm: tuple[float, float]


class SubjectChange(NamedTuple):
    name: str
    sides: tuple[Side, Side]
    overlap: float  # Dice between the two models' masks
    example: Example
    truth: dict[str, Any]  # the label's measurements


class Paired(NamedTuple):
    """A figure's mean over the held-out patients."""

    patients: int
    before: float
    after: float
    change_range: tuple[float, float] | None  # the 95% confidence interval of after minus before

    @classmethod
    def of(cls, pairs: Sequence[Sequence[float]]) -> "Paired":
        before, after = np.mean(pairs, axis=0).tolist()
        changes = [second - first for first, second in pairs]
        return cls(len(pairs), before, after, mean_range(changes) if len(pairs) >= FEWEST_TO_TELL else None)

    @property
    def rose(self) -> bool:
        """Beyond chance, as with `fell`."""
        return self.change_range is not None and self.change_range[0] > 0

    @property
    def fell(self) -> bool:
        return self.change_range is not None and self.change_range[1] < 0


class Advice(NamedTuple):
    use_new: bool
    reason: str


@dataclass(frozen=True)
class Change:
    structures: Structures  # those that both models know
    subjects: list[SubjectChange]  # the most changed first
    seen_before: int  # labelled subjects that the first model was trained on; their Dice is left out
    added: Sequence[str] = ()  # the structures that only the second knows

    @property
    def _headlines(self) -> list[Measurement]:
        return [measurement for measurement in from_masks(self.structures) if measurement.headline]

    @property
    def _rows(self) -> list[list[dict[str, Any]]]:
        """Each subject's measurements, before and after."""
        return [[side.row for side in subject.sides] for subject in self.subjects]

    def paired(self, figure: str) -> Paired | None:
        """Of `dice` or `agreement`."""
        pairs = [[getattr(side, figure) for side in subject.sides] for subject in self.subjects]
        known = [pair for pair in pairs if None not in pair]
        return Paired.of(known) if known else None

    def means(self, figure: str) -> list[float] | None:
        paired = self.paired(figure)
        return [paired.before, paired.after] if paired else None

    @property
    def differences(self) -> dict[Measurement, np.ndarray]:
        """(patients, 2): the values before and after, minus the label's, where all three are given."""
        found = {}
        for measurement in self._headlines:
            values = [
                [row.get(measurement.column) for row in (subject.truth, *(side.row for side in subject.sides))]
                for subject in self.subjects
            ]
            known: list[list[Any]] = [triple for triple in values if None not in triple]
            if known:
                found[measurement] = np.array([(old - truth, new - truth) for truth, old, new in known])
        return found

    @property
    def errors(self) -> dict[Measurement, Paired]:
        return {measurement: Paired.of(abs(pairs).tolist()) for measurement, pairs in self.differences.items()}

    @property
    def flagged(self) -> list[int]:
        return [sum(bool(subject.sides[n].row["flags"]) for subject in self.subjects) for n in (0, 1)]

    @property
    def shifts(self) -> dict[Measurement, float]:
        """The mean of after minus before."""
        changes = {
            m: [new[m.column] - old[m.column] for old, new in self._rows if m.column in old.keys() & new.keys()]
            for m in self._headlines
        }
        return {m: fmean(values) for m, values in changes.items() if values}

    def _rises(self, count: Callable[[dict[str, Any]], int]) -> bool:
        """Subject by subject, as a fault of the scans may flag them all with either model."""
        return fmean(np.sign(count(after) - count(before)) for before, after in self._rows) > SUBJECTS_HARMED

    @property
    def worse(self) -> list[str]:
        """The reasons to think so. Labels decide where there are any."""
        if dice := self.paired("dice"):
            found = []
            grown = [measurement.label for measurement, error in self.errors.items() if error.rose]
            if len(grown) > sum(error.fell for error in self.errors.values()):
                found.append(f"the error of {', '.join(grown)} grew beyond chance")
            if dice.after < dice.before - DICE_LOST:
                found.append(f"Dice fell from {dice.before:.3f} to {dice.after:.3f}")
            return found
        before, after = self.means("agreement") or (0, 0)
        headlines = [measurement.column for measurement in self._headlines]
        reasons = {
            f"their views agree less, {after:.3f} against {before:.3f}": after < before - AGREEMENT_LOST,
            "they raise more flags": self._rises(lambda row: len(row["flags"])),
            "they leave more measurements empty": self._rises(lambda row: sum(name not in row for name in headlines)),
        }
        return [reason for reason, holds in reasons.items() if holds]

    @property
    def advice(self) -> Advice:
        dice, errors = self.paired("dice"), self.errors
        shrunk = [measurement.label for measurement, error in errors.items() if error.fell]
        if self.added:
            return Advice(True, f"only they find {', '.join(self.added)}")
        if self.worse:
            return Advice(False, "the new ones look worse")
        if not dice:
            return Advice(True, "nothing that can be checked without a label got worse")
        if dice.patients < FEWEST_TO_TELL:
            return Advice(True, "the held-out labels show no harm, though they are too few to prove a gain")
        if len(shrunk) > sum(error.rose for error in errors.values()):
            return Advice(True, f"the error of {', '.join(shrunk)} fell beyond chance")
        if dice.after > dice.before + DICE_LOST:
            chance = "beyond chance" if dice.rose else "by what may be chance"
            return Advice(True, f"Dice rose {chance}, though the measurements are not shown to be better")
        return Advice(False, "the held-out labels show no gain")

    def stored(self) -> dict[str, Any]:
        subjects = [
            {"subject": x.name, "overlap": x.overlap}
            | {when: side._asdict() for when, side in zip(("before", "after"), x.sides, strict=True)}
            for x in self.subjects
        ]
        figures = {name: self.means(name) for name in ("dice", "agreement")} | {"flagged": self.flagged}
        shifts = {measurement.column: shift for measurement, shift in self.shifts.items()}
        errors = {m.column: x._asdict() | {"beyond_chance": x.rose or x.fell} for m, x in self.errors.items()}
        verdict = {"use": "new" if self.advice.use_new else "initial", "worse": self.worse, "errors": errors}
        return {"format_version": CHANGE_FORMAT, **verdict, **figures, "shifts": shifts, "subjects": subjects}


def _overlap(first: np.ndarray, second: np.ndarray, structures: Structures) -> float:
    return fmean(Comparison(first, second, structures, np.ones(first.shape, dtype=bool)).dice().values())


def _second_view(model: Model, scan: Scan, **settings: Any) -> np.ndarray:
    """The mask of the scan turned by half, or if it must stay upright, shifted."""

    def moved(array: np.ndarray, way: int) -> np.ndarray:
        if anatomy_of(model.network).upright:
            return np.roll(array, way * SHIFT, axis=(2, 3))
        return np.flip(array, (2, 3)).copy()

    return moved(model.predict_scan(replace(scan, voxels=moved(scan.voxels, 1)), **settings).mask, -1)


def _side(model: Model, scans: Sequence[Scan], shared: Structures, **settings: Any) -> tuple[Side, list[np.ndarray]]:
    anatomy = anatomy_of(model.network).in_order(shared)
    values = model.structures.values_in(shared)
    records, masks, agreements, scores = [], [], [], []
    for scan, prediction in zip(scans, model.predict_subject(scans, **settings), strict=True):
        masks.append(mask := values[prediction.mask])
        records.append(make_record(prediction, anatomy))
        agreements.append(_overlap(mask, values[_second_view(model, scan, **settings)], shared))
        if scan.label:
            scores += [fmean(volume.dice().values()) for volume in comparisons(Prediction(scan, anatomy, mask))]
    return Side(measure_subject(records)[0], fmean(agreements), fmean(scores) if scores else None), masks


def _example(scan: Scan, old: np.ndarray, new: np.ndarray, shared: Structures) -> Example:
    masks, changed = {"Before": old, "After": new}, old != new
    if scan.label:
        counted = scan.label.values != IGNORED
        masks["Your label"] = scan.label.structures.values_in(shared)[scan.label.values] * counted
        changed &= counted
    place = np.unravel_index(changed.sum(axis=(2, 3)).argmax(), old.shape[:2])
    return Example(
        scan.voxels[place].copy(), {title: mask[place].copy() for title, mask in masks.items()}, scan.grid.pixel_mm
    )


def compare_models(before: Model, after: Model, subjects: Iterable[Sequence[Scan]], **settings: Any) -> Change | None:
    """Each with one view and its own preprocessing. None if they have no structure in common."""
    shared = Structures(anatomy_of(after.network).learnt).among(anatomy_of(before.network).learnt)
    if not shared:
        return None
    changes, seen_before = [], 0
    for scans in subjects:
        if seen := any(was_trained_on(scan, before.description) for scan in scans):
            scans = [replace(scan, label=None) for scan in scans]
        seen_before += seen
        scans = [scan if scan.label else scan.thinned(FRAMES) for scan in scans]
        (first, olds), (second, news) = (_side(m, scans, shared, views=1, **settings) for m in (before, after))
        overlaps = [_overlap(old, new, shared) for old, new in zip(olds, news, strict=True)]
        worst = int(np.argmin(overlaps))
        example = _example(scans[worst], olds[worst], news[worst], shared)
        labels = label_records(scans, anatomy_of(after.network).in_order(shared))
        truth = measure_subject(labels).row if len(labels) == len(scans) else {}
        changes.append(SubjectChange(scans[0].subject, (first, second), fmean(overlaps), example, truth))
    added = [name for name in anatomy_of(after.network).learnt if not shared.value(name)]
    return Change(shared, sorted(changes, key=lambda subject: subject.overlap), seen_before, added)
