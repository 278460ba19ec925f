"""How two models differ on the same scans, and whether the second looks worse."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ..anatomy import Structures, anatomy_of
from ..inference.model import Model
from ..inference.prediction import Prediction
from ..measures.segmentation import Comparison
from ..measures.subjects import measure_subject
from ..measures.table import Measurement, from_masks
from ..scans.scan import Scan
from .records import make_record
from .scoring import comparisons, was_trained_on

CHANGE_FORMAT = 1
FRAMES = 4  # of a cine
SHIFT = 5  # pixels
# What counts as worse.
DICE_LOST = 0.005
AGREEMENT_LOST = 0.005
MORE_FLAGGED = 0.15  # of the subjects


class Side(NamedTuple):
    """What one model makes of one subject."""

    row: dict[str, Any]  # of measurements
    agreement: float  # Dice between two views
    dice: float | None  # with the label


class Example(NamedTuple):
    """The slice in which the two masks differ most."""

    image: np.ndarray
    masks: tuple[np.ndarray, np.ndarray]
    pixel_mm: tuple[float, float]


class SubjectChange(NamedTuple):
    name: str
    sides: tuple[Side, Side]
    overlap: float  # Dice between the two models' masks
    example: Example


@dataclass(frozen=True)
class Change:
    structures: Structures  # those that both models know
    subjects: list[SubjectChange]  # the most changed first
    seen_before: int  # labelled subjects that the first model was trained on; their Dice is left out

    def means(self, figure: str) -> list[float] | None:
        """Before and after, of `dice` or `agreement`."""
        pairs = [[getattr(side, figure) for side in subject.sides] for subject in self.subjects]
        known = [pair for pair in pairs if None not in pair]
        return np.mean(known, axis=0).tolist() if known else None

    @property
    def flagged(self) -> list[int]:
        return [sum(bool(subject.sides[n].row["flags"]) for subject in self.subjects) for n in (0, 1)]

    @property
    def shifts(self) -> dict[Measurement, float]:
        """The mean of after minus before."""
        rows = [[side.row for side in subject.sides] for subject in self.subjects]
        changes = {
            m: [
                after[m.column] - before[m.column] for before, after in rows if m.column in before.keys() & after.keys()
            ]
            for m in from_masks(self.structures)
        }
        return {m: fmean(values) for m, values in changes.items() if values and m.headline}

    @property
    def worse(self) -> list[str]:
        """The reasons to think so. Labels decide where there are any."""
        if dice := self.means("dice"):
            return [f"Dice fell from {dice[0]:.3f} to {dice[1]:.3f}"] if dice[1] < dice[0] - DICE_LOST else []
        before, after = self.means("agreement") or (0, 0)
        more = self.flagged[1] - self.flagged[0]
        reasons = {
            f"its views agree less, {after:.3f} against {before:.3f}": after < before - AGREEMENT_LOST,
            f"{more} more of {len(self.subjects)} subjects are flagged": more > MORE_FLAGGED * len(self.subjects),
        }
        return [reason for reason, holds in reasons.items() if holds]

    def stored(self) -> dict[str, Any]:
        subjects = [
            {"subject": x.name, "overlap": x.overlap}
            | {when: side._asdict() for when, side in zip(("before", "after"), x.sides, strict=True)}
            for x in self.subjects
        ]
        figures = {name: self.means(name) for name in ("dice", "agreement")} | {"flagged": self.flagged}
        shifts = {measurement.column: shift for measurement, shift in self.shifts.items()}
        return {"format_version": CHANGE_FORMAT, "worse": self.worse, **figures, "shifts": shifts, "subjects": subjects}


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
    for scan in scans:
        prediction = model.predict_scan(scan, **settings)
        masks.append(mask := values[prediction.mask])
        records.append(make_record(prediction, anatomy))
        agreements.append(_overlap(mask, values[_second_view(model, scan, **settings)], shared))
        if scan.label:
            scores += [fmean(volume.dice().values()) for volume in comparisons(Prediction(scan, anatomy, mask))]
    return Side(measure_subject(records)[0], fmean(agreements), fmean(scores) if scores else None), masks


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
        scan, old, new = scans[worst], olds[worst], news[worst]
        place = np.unravel_index((old != new).sum(axis=(2, 3)).argmax(), old.shape[:2])
        example = Example(scan.voxels[place].copy(), (old[place].copy(), new[place].copy()), scan.grid.pixel_mm)
        changes.append(SubjectChange(scans[0].subject, (first, second), fmean(overlaps), example))
    return Change(shared, sorted(changes, key=lambda subject: subject.overlap), seen_before)
