"""How two reads of the same subjects agree."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ..measures.agreement import agreement_of
from ..measures.table import BODY_SURFACE, HEART_RATE, Measurement, every_measurement
from ..study.store import Study
from ..study.subjects import Subject, Subjects, accepted_in_both, is_automatic


class ReadPairs(NamedTuple):
    """The subjects that both reads accepted, and why the others are left out."""

    pairs: list[tuple[Subject, Subject]]
    left_out: dict[str, list[str]]

    @classmethod
    def of(cls, first: Subjects, second: Subjects) -> "ReadPairs":
        left_out: dict[str, list[str]] = {"With no numbers": sorted({str(fault.subject) for fault in first.left_out})}
        for name, subject in sorted(first.by_name.items()):
            by_read = ((first.read, subject), (second.read, second.by_name[name]))
            if excluding := [read for read, x in by_read if x.excluded]:
                left_out.setdefault(f"Excluded in {' and '.join(excluding)}", []).append(name)
            elif lacking := [read for read, x in by_read if not x.row["accepted"]]:
                left_out.setdefault(f"Not accepted in {' or '.join(lacking)}", []).append(name)
        return cls(accepted_in_both(first, second), left_out)

    @property
    def both_automatic(self) -> int:
        return sum(is_automatic(first) and is_automatic(second) for first, second in self.pairs)

    def values(self, structures: list[str]) -> dict[Measurement, list[tuple[float, float]]]:
        """The second read's and the first's, of all that a reader draws."""
        found = {}
        for measurement in every_measurement(structures):
            if measurement in (HEART_RATE, BODY_SURFACE):
                continue
            values = [
                (second.row.get(measurement.column), first.row.get(measurement.column)) for first, second in self.pairs
            ]
            found[measurement] = [(ours, theirs) for ours, theirs in values if ours is not None and theirs is not None]
        return {measurement: values for measurement, values in found.items() if values}


def _dice_at_phases(
    study: Study, first: Subject, second: Subject, reads: tuple[str, str]
) -> Iterator[tuple[str, float]]:
    """Each read's ED against the other's, and so at ES, whichever frames they took for those."""
    opened = study.open(first)
    masks = [opened.masks(read) for read in reads]
    for moments in zip(first.view.phases.values(), second.view.phases.values(), strict=True):
        one, other = (
            by_scan[moment.record.name].mask[moment.place] for by_scan, moment in zip(masks, moments, strict=True)
        )
        anatomy = moments[0].record.anatomy
        for name in anatomy.learnt if one.shape == other.shape else ():
            ours, theirs = (mask == anatomy.structures.value(name) for mask in (one, other))
            if total := np.count_nonzero(ours) + np.count_nonzero(theirs):
                yield name, 2 * np.count_nonzero(ours & theirs) / total


def mean_dice(study: Study, pairs: ReadPairs, reads: tuple[str, str]) -> dict[str, float]:
    """By structure."""
    scores = [score for pair in pairs.pairs for score in _dice_at_phases(study, *pair, reads)]
    return {
        name: fmean(dice for structure, dice in scores if structure == name)
        for name in dict.fromkeys(x for x, _ in scores)
    }


def agreement_rows(pairs: ReadPairs, structures: list[str], dice: dict[str, float]) -> list[dict[str, Any]]:
    """Of `agreement.csv`. `dice` is that of the structure that a measurement is of."""
    rows = []
    for measurement, values in pairs.values(structures).items():
        structure = measurement.volumes[0].structures[0] if measurement.volumes else ""
        row = {"measurement": measurement.column, **agreement_of(values)._asdict()}
        rows.append(row | {"dice": dice.get(structure), "both_automatic": pairs.both_automatic})
    return rows
