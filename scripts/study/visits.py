"""Patients over time: which subjects are one person's visits, and in what order."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import pairwise, zip_longest
from pathlib import Path

from ..scans.formats.opened import Facts
from ..scans.names import person_at
from .result import Result, Visit

YEARS_OF_BIRTH_APART = 5  # as two visits give them. An anonymiser may round ages to five years
# What anonymisers write for everyone.
_NOBODY = re.compile(r"(anon[a-z]*0*|unknown|none|null|removed|no_?id|patient(_?id)?|id|x*|0*)", re.IGNORECASE)
_STAGES = dict.fromkeys(("baseline", "pre", "before"), -1.0) | dict.fromkeys(("followup", "fu", "post", "after"), 0.5)
_NUMBERED = ("visit", "ses", "session", "timepoint", "tp", "v", "t")  # any of these comes after a baseline
_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_DAY_FIRST = re.compile(r"(?<!\d)\d\d?[._-]\d\d?[._-](19|20)\d\d(?!\d)")


def _is_one_person(visits: Sequence[Facts]) -> bool:
    dated = (facts for facts in visits if "age_years" in facts and facts.get("study_date", "")[:4].isdecimal())
    born = [int(facts["study_date"][:4]) - facts["age_years"] for facts in dated]
    has_both_sexes = {facts.get("sex") for facts in visits} >= {"F", "M"}
    return not has_both_sexes and max(born, default=0) - min(born, default=0) <= YEARS_OF_BIRTH_APART


def _patients(first_scans: Mapping[str, Result]) -> dict[str, list[str]]:
    """By DICOM's id, unless that is nobody's or plainly several people's. Else by the names of the folders."""
    by_id = defaultdict(list)
    for result in first_scans.values():
        by_id[result.record.facts.get("patient_id", "")].append(result.record.facts)
    ids = {
        stated
        for stated, facts in by_id.items()
        if not _NOBODY.fullmatch(re.sub(r"\W", "", stated)) and _is_one_person(facts)
    }
    patients = defaultdict(list)
    for subject, result in first_scans.items():
        stated = result.record.facts.get("patient_id", "")
        by_folder = result.source.patient if result.source.patient != stated else None
        patients[stated if stated in ids else by_folder or person_at(Path(subject), Path())].append(subject)
    return patients


def _date(subject: str, result: Result) -> date | None:
    """Of the study, or else one in the subject's name that starts with the year."""
    named = re.search(r"(?<!\d)((?:19|20)\d\d)[_.-]?([01]\d)[_.-]?([0-3]\d)(?!\d)", subject)
    for text in (result.record.facts.get("study_date", ""), "-".join(named.groups()) if named else ""):
        with suppress(ValueError):
            return date.fromisoformat(text)
    return None


def _in_days(days: int, found: re.Match[str]) -> str:
    return f"/{int(found[1] or found[2]) * days}/"


def _time_in(name: str) -> list[str | float]:
    """Its words and numbers, with a time such as `baseline`, `week2` or `6months` as a number of days."""
    text = re.sub(r"follow[_ -]up", "followup", name.lower())
    text = re.sub(r"_(series|study)\d+$", "", text)  # these numbers only tell one folder's stacks apart
    for unit, days in _DAYS.items():
        in_days = rf"(?<![a-z]){unit}s?[_ -]?(\d+)|(\d+)[_ -]?{unit}s?(?![a-z])"
        text = re.sub(in_days, partial(_in_days, days), text)
    parts = re.findall(r"\d+|[^\W\d_]+", text)
    return [float(part) if part.isdecimal() else _STAGES.get(part, part) for part in parts]


def _named_before(first: str, second: str) -> bool:
    """Whether the names say so where they first differ, as `visit2` and `visit10` or `pre` and `post` do."""
    if _DAY_FIRST.search(first):  # or the month first: nobody can tell
        return False
    pairs = zip_longest(_time_in(first), _time_in(second), fillvalue=1.0)  # `followup` comes before `followup2`
    one, other = next(((x, y) for x, y in pairs if x != y), ("", ""))
    if isinstance(one, float) and isinstance(other, float):
        return one < other
    return one == _STAGES["baseline"] and other in _NUMBERED


def _in_order(dates: Mapping[str, date | None]) -> list[str] | None:
    """By date, or else by name. None if neither tells."""

    def is_before(first: str, second: str) -> bool:
        one, other = dates[first], dates[second]
        return one < other if one and other and one != other else _named_before(first, second)

    order = sorted(dates, key=lambda subject: sum(is_before(other, subject) for other in dates))
    return order if all(is_before(*pair) for pair in pairwise(order)) else None


def find_visits(by_subject: Mapping[str, Sequence[Result]]) -> dict[str, Visit]:
    """For every subject. A shared copy has neither ids nor dates, and so states its visits."""
    visits = {name: results[0].visit for name, results in by_subject.items() if results[0].visit}
    first_scans = {name: results[0] for name, results in by_subject.items() if name not in visits}
    for patient, subjects in _patients(first_scans).items():
        dates = {subject: _date(subject, first_scans[subject]) for subject in subjects}
        visits |= dict.fromkeys(subjects, Visit(patient, None, None))
        for number, subject in enumerate(order := _in_order(dates) or [], 1):
            first, day = dates[order[0]], dates[subject]
            visits[subject] = Visit(patient, number, (day - first).days if day and first else None)
    return visits
