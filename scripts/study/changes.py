"""Each later visit against a patient's first, and the reasons not to take a change for the patient's own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..core.flags import Flag, Kind, by_priority
from ..measures.table import Measurement, every_measurement
from .result import Visit
from .subjects import Subject, is_corrected, once_a_subject

UNORDERED = "neither dates nor names order this patient's visits: no changes"
PARTED = "it shares an id or a folder with another patient, but their ids, sexes or ages differ"


class Change(NamedTuple):
    """A row of `changes.csv`."""

    patient: str
    baseline: str
    subject: str
    measurement: str
    before: float
    after: float
    change: float
    flags: list[str]


def _weights(subject: Subject) -> set[object]:
    return {result.made and (result.made.weights and result.made.weights.digest,) for result in subject.results}


def _doubts(baseline: Subject, subject: Subject) -> Iterator[Flag]:
    """One that names a structure is about that structure's measurements alone."""
    since = {"baseline": baseline.row["visit"]}
    for visit in (baseline, subject):
        for structure in sorted({flag.structure for flag in visit.flags if flag.kind is Kind.DOUBTFUL_END}):
            yield Flag(Kind.CHANGE_AT_DOUBTFUL_END, structure, values=since | {"visit": visit.row["visit"]})
    if _weights(baseline) != _weights(subject):
        yield Flag(Kind.CHANGE_OF_WEIGHTS, values=since)
    if baseline.row["visit"] > 1:
        yield Flag(Kind.CHANGE_WITHOUT_FIRST, values=since)


def _corrected_once(baseline: Subject, subject: Subject, column: str) -> list[Flag]:
    corrected = [visit.row["visit"] for visit in (baseline, subject) if is_corrected(visit, column)]
    values = [{"baseline": baseline.row["visit"], "visit": visit} for visit in corrected]
    return [Flag(Kind.CHANGE_CORRECTED_ONCE, values=values[0])] if len(values) == 1 else []


def _concerns(flag: Flag, measurement: Measurement) -> bool:
    return measurement.column.startswith(flag.structure.lower())


@once_a_subject
def _at_visit(subject: Subject, visit: Visit) -> Subject:
    notes = [*subject.row["notes"], *([] if visit.number else [UNORDERED]), *([PARTED] if visit.parted else [])]
    return replace(subject, row=subject.row | visit.cells | {"notes": notes}, derived={})


def _compared(subject: Subject, baseline: Subject) -> Subject:
    if subject.derived.get(_compared, [None])[0] is baseline:
        return subject.derived[_compared][1]
    doubts, changes, row = list(_doubts(baseline, subject)), [], subject.row
    once: dict[str, Flag] = {}  # by their words
    for measurement in every_measurement(subject.view.structures):
        before, after = baseline.row.get(measurement.column), row.get(measurement.column)
        if before is not None and after is not None:
            corrected = {str(flag): flag for flag in _corrected_once(baseline, subject, measurement.column)}
            reasons = [*(str(flag) for flag in doubts if _concerns(flag, measurement)), *corrected]
            once |= corrected
            names = (row["patient"], baseline.name, subject.name, measurement.column)
            changes.append(Change(*names, before, after, after - before, reasons))
    flags = by_priority([*subject.flags, *doubts, *once.values()])
    row = row | {"flags": list(map(str, flags)), "warnings": len(flags)}
    subject.derived[_compared] = baseline, replace(subject, row=row, flags=flags, changes=changes, derived={})
    return subject.derived[_compared][1]


def over_time(subjects: Sequence[Subject], visits: Mapping[str, Visit]) -> list[Subject]:
    """With their visits, and the later ones with their changes. An excluded subject is compared with none."""
    found = {subject.name: _at_visit(subject, visits[subject.name]) for subject in subjects}
    by_patient = defaultdict(list)
    for subject in found.values():
        if subject.row["visit"] and not subject.excluded:
            by_patient[subject.row["patient"]].append(subject)
    for visited in by_patient.values():
        baseline, *later = sorted(visited, key=lambda subject: subject.row["visit"])
        found |= {subject.name: _compared(subject, baseline) for subject in later}
    return list(found.values())
