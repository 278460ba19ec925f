"""How two reads of the same subjects agree."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np

from ..measures.agreement import agreement_of
from ..study.reads import ReadPairs
from ..study.store import Study
from ..study.subjects import Subject


def _dice_at_phases(
    study: Study, first: Subject, second: Subject, reads: tuple[str, str]
) -> Iterator[tuple[str, float]]:
    """Each read's ED against the other's, and so at ES, whichever frames they took for those."""
    opened = study.open(first)
    masks = [opened.masks(read) for read in reads]
    for when in (when for when in first.view.phases if when in second.view.phases):
        moments = first.view.phases[when], second.view.phases[when]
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
        rows.append(row | {"dice": dice.get(structure), "both_automatic": pairs.both_automatic(measurement)})
    return rows
