"""Patients over time: which subjects are one person's visits, and in what order."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import pairwise
from pathlib import Path

from ..scans.formats.opened import Facts
from ..scans.names import names_nobody, person_at
from ..scans.visit_names import named_before
from .result import Result, Visit

YEARS_OF_BIRTH_APART = 5  # as two visits give them. An anonymiser may round ages to five years
# What anonymisers write for everyone.
_NOBODY = re.compile(r"(anon[a-z]*0*|unknown|none|null|removed|no_?id|patient(_?id)?|id|x*|0*)", re.IGNORECASE)


def _is_one_person(visits: Sequence[Facts]) -> bool:
    dated = (facts for facts in visits if "age_years" in facts and facts.get("study_date", "")[:4].isdecimal())
    born = [int(facts["study_date"][:4]) - facts["age_years"] for facts in dated]
    has_both_sexes = {facts.get("sex") for facts in visits} >= {"F", "M"}
    return not has_both_sexes and max(born, default=0) - min(born, default=0) <= YEARS_OF_BIRTH_APART


def _grouped(names: Mapping[str, str | None]) -> dict[str, list[str]]:
    """The subjects by each name that they go by."""
    groups = defaultdict(list)
    for subject, name in names.items():
        if name:
            groups[name].append(subject)
    return groups


def _patients(first_scans: Mapping[str, Result]) -> tuple[dict[str, list[str]], set[str]]:
    """By DICOM's id, else by the names of the folders, unless either is nobody's or plainly several people's.

    Also returns the subjects that share an id or a folder with another patient.
    """
    ids, folders, patient_of = dict[str, str | None](), dict[str, str | None](), {name: name for name in first_scans}
    for subject, result in first_scans.items():
        stated, found = result.record.facts.get("patient_id", ""), result.source.patient
        folder = found if found and found != stated else person_at(Path(subject), Path())
        ids[subject] = None if _NOBODY.fullmatch(re.sub(r"\W", "", stated)) else stated
        folders[subject] = None if names_nobody(folder) else folder
    linked: set[str] = set()
    for groups in (_grouped(ids), _grouped(folders)):
        for name, subjects in groups.items():
            rest = [subject for subject in subjects if subject not in linked]
            if _is_one_person([first_scans[subject].record.facts for subject in rest]):
                patient_of |= dict.fromkeys(rest, name)
                linked.update(rest)
    alike = [*_grouped(ids).values(), *_grouped(folders).values()]
    parted = {subject for subjects in alike if len({patient_of[x] for x in subjects}) > 1 for subject in subjects}
    return _grouped(patient_of), parted


def _date(subject: str, result: Result) -> date | None:
    """Of the study, or else one in the subject's name that starts with the year."""
    named = re.search(r"(?<!\d)((?:19|20)\d\d)[_.-]?([01]\d)[_.-]?([0-3]\d)(?!\d)", subject)
    for text in (result.record.facts.get("study_date", ""), "-".join(named.groups()) if named else ""):
        with suppress(ValueError):
            return date.fromisoformat(text)
    return None


def _in_order(dates: Mapping[str, date | None]) -> list[str] | None:
    """By date, or else by name. None if neither tells."""

    def is_before(first: str, second: str) -> bool:
        one, other = dates[first], dates[second]
        return one < other if one and other and one != other else named_before(first, second)

    order = sorted(dates, key=lambda subject: sum(is_before(other, subject) for other in dates))
    return order if all(is_before(*pair) for pair in pairwise(order)) else None


def find_visits(by_subject: Mapping[str, Sequence[Result]]) -> dict[str, Visit]:
    """For every subject. A shared copy has neither ids nor dates, and so states its visits."""
    visits = {name: results[0].visit for name, results in by_subject.items() if results[0].visit}
    first_scans = {name: results[0] for name, results in by_subject.items() if name not in visits}
    patients, parted = _patients(first_scans)
    for patient, subjects in patients.items():
        dates = {subject: _date(subject, first_scans[subject]) for subject in subjects}
        visits |= dict.fromkeys(subjects, Visit(patient, None, None))
        for number, subject in enumerate(order := _in_order(dates) or [], 1):
            first, day = dates[order[0]], dates[subject]
            visits[subject] = Visit(patient, number, (day - first).days if day and first else None)
    return visits | {subject: visits[subject]._replace(parted=True) for subject in parted}
