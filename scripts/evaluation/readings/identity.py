"""Which subject each row is of. Only a column of names or ids can say that, and a date or a visit must not differ."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ...core.faults import InputError
from .dates import dates_of, holds_dates, is_same_day
from .numbers import is_empty
from .sheets import Row, tidy
from .tables import Table

ROLES = ("subject", "patient_id", "study_date", "visit")
_NUMBERED = r"(id|no|nr|num|number|code|name)"
_SCAN = r"(study|scan|exam(ination)?|mri?|cmr|acquisition|series|visit)"
_VISIT_WORDS = ("visit", "ses", "session", "timepoint", "tp", "v")
# At the end of a plain name. Its last word tells it from the other visits.
_VISIT = re.compile(rf" (({'|'.join(_VISIT_WORDS)}) \d+|baseline|follow ?up( \d+)?|pre|post|rest|stress)$")
# By their letters alone. The first that fits holds.
_HEADINGS = {
    "patient_id": r"pat(ient)?id|pid|mrn",
    "subject": rf"subj(ect)?{_NUMBERED}?|folder|file(name)?",
    "person": rf"(patient|pat|pt|case|participant){_NUMBERED}?|(last|sur|full)?name|pseudonym",
    "counter": r"(study|scan|exam|record)?(no|nr|num|number)|study|scan|exam|record",
    "id": rf"(study|scan|exam|record){_NUMBERED}|s?id|code",
    "reader": r".*(reader|observer|rater|readby).*",
    "study_date": rf"{_SCAN}?(date(time)?|year)|(date|year)of{_SCAN}",
    "visit": rf"(visit|session|timepoint){_NUMBERED}?",
    "birth": r".*(birth|born|dob|geb|naiss|nacim).*",
}


class Unpaired(Exception):
    """Why a row is of no subject here."""


class _Key(NamedTuple):
    """A column that says whose a row is."""

    place: int
    role: str
    by_number: bool = False  # 7 is patient007


def _plain(name: str) -> str:
    """Without letter case, punctuation, leading zeros or a file's suffix. `1_1` is still not `11`."""
    name = re.sub(r"\.(nii(\.gz)?|nrrd|zip)$", "", re.sub(r"^(\d+)\.0$", r"\1", tidy(name).lower()))
    return " ".join(word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|\d+", name))


def _role(heading: str) -> str | None:
    letters = re.sub(r"[\W_]", "", re.sub(r"\(.*\)", "", heading.lower()))
    return next((role for role, pattern in _HEADINGS.items() if re.fullmatch(pattern, letters)), None)


class _Names:
    """The folder's subjects, by every way of typing their names."""

    def __init__(self, subjects: Sequence[Mapping[str, Any]]) -> None:
        self.index = defaultdict[tuple[str, Callable[[str], str], str], set[str]](set)
        numbered = {}
        for row in subjects:
            name = row["subject"]
            for field, text in (("subject", name), ("patient_id", row["patient_id"]), ("end", name.rpartition("/")[2])):
                for form in (tidy, _plain):
                    if text and form(text):
                        self.index[field, form, form(text)].add(name)
            match = re.fullmatch(r"(\D+) (\d+)", _plain(name))
            if match and not _VISIT.search(match[0]):
                numbered[name] = match
        if len({match[1] for match in numbered.values()}) == 1:  # else a number is not a name
            for name, match in numbered.items():
                self.index["number", _plain, match[2]].add(name)
        self.other_ids = {
            x["subject"] for x in subjects if x["patient_id"] and _plain(x["patient_id"]) != _plain(x["subject"])
        }

    def meant(self, typed: str, key: _Key) -> set[str]:
        """By the strictest rule that finds any."""
        first, second = ("patient_id", "subject") if key.role == "patient_id" else ("subject", "patient_id")
        groups = [(first,), (second,)] if key.role in ROLES else [(first, second)]
        for fields in [*groups, ("end",), *([("number",)] if key.by_number else [])]:
            for form in (tidy, _plain):
                if found := set[str]().union(*(self.index.get((field, form, form(typed)), ()) for field in fields)):
                    return found - self.other_ids if (*fields, key.role) == ("number", "patient_id") else found
        return set()


class Identities:
    """`given` are the roles that the user gave to columns. The `free` columns may have one by their headings."""

    def __init__(
        self, table: Table, subjects: Sequence[Mapping[str, Any]], given: Mapping[int, str], free: Sequence[int]
    ) -> None:
        self.table, self.names = table, _Names(subjects)
        self.scan_dates = {row["subject"]: row["study_date"] for row in subjects}
        roles = {place: _role(table.header.at(place)) for place in free}

        def having(role: str) -> list[int]:
            return [n for n in given if given[n] == role] or [n for n in roles if roles[n] == role]

        self.visits = [n for n in having("visit") if n in given or not holds_dates("", table.column(n))]
        self.keys = [_Key(n, role, by_number=True) for n, role in given.items() if role in ("subject", "patient_id")]
        self.keys = self.keys or self._find_keys(roles)
        # With no column that is headed as the scan's date, any other date but the birth's may be it.
        others = [n for n in roles if roles[n] != "birth" and n not in (*self.visits, *(x.place for x in self.keys))]
        dated = having("study_date") or [n for n in others if holds_dates(table.header.at(n), table.column(n))]
        self.dates = {place: dates_of(table.column(place)) for place in dated}

    def _meant(self, row: Row, key: _Key) -> set[str]:
        typed = row.at(key.place)
        if not typed:
            return set()
        for visit in filter(None, map(row.at, self.visits)):
            for between in ("", *_VISIT_WORDS):
                if found := self.names.meant(f"{typed} {between} {visit}", key):
                    return found
        return self.names.meant(typed, key)

    def _find_keys(self, roles: Mapping[int, str | None]) -> list[_Key]:
        table = self.table

        def having(*wanted: str | None) -> list[_Key]:
            return [_Key(place, role or "") for place, role in roles.items() if role in wanted]

        def finds(key: _Key, pattern: str = "") -> bool:
            return any(self._meant(row, key) for row in table.rows if re.search(pattern, row.at(key.place)))

        headed, counters = having("subject", "patient_id", "person", "id"), having("counter")
        # Under any other heading a name or a long number still shows whose the row is. A short one may be anything.
        unknown = [key for key in having(None, "counter") if finds(key, r"[^\W\d]|\d{4}")]
        if headed[1:]:
            headed = [key for key in headed if key.role != "id" or not self._counts_rows(key.place)] or headed
        if by_name := [key for key in headed if finds(key)]:
            return [key._replace(by_number=len(headed) == 1) for key in by_name]
        if len(unknown) == 1 and (not headed or unknown[0] in counters):
            return unknown
        numbered = [key._replace(by_number=True) for key in headed or counters]
        if len(numbered) == 1 and not unknown and self._are_names(numbered[0], [key.place for key in having(None)]):
            return numbered
        maybe = list(dict.fromkeys(table.name(key.place) for key in (*unknown, *headed, *counters)))
        cause = f"the subjects may be in {' or '.join(map(repr, maybe))}" if maybe else "no column names the subjects"
        raise InputError(f'{cause}; say which with --columns "{next(iter(maybe), "HEADING")}=subject"')

    def _counts_rows(self, place: int) -> bool:
        numbers = self.table.column(place)
        return list(map(_plain, numbers)) == [str(n + 1) for n in range(len(numbers))]

    def _are_names(self, key: _Key, others: Sequence[int]) -> bool:
        """Whether a column's numbers are the subjects'. One of the `others` that differs in every row may name them."""
        rows = [row for row in self.table.rows if row.at(key.place)]

        def has_rival(pattern: str) -> bool:
            return any(len({x for x in self.table.column(n) if re.match(pattern, x)}) >= len(rows) for n in others)

        if not self._counts_rows(key.place):
            return key.role != "counter" or not has_rival(r"[^\W\d]")
        if key.role == "counter":
            return not has_rival(r"\w") and all(self._meant(row, key) for row in rows)
        return key.role != "id" or not has_rival(r"[^\W\d]\w")

    def roles(self) -> dict[int, str]:
        """In words, for each column that is used."""
        checked = "" if any(self.scan_dates.values()) else ", not checked: these scans have no dates"
        keys = {key.place: "the subject" for key in self.keys}
        return keys | dict.fromkeys(self.dates, f"the scan's date{checked}") | dict.fromkeys(self.visits, "the visit")

    def typed(self, row: Row) -> str:
        """All that a row says of whose it is."""
        places = (*(key.place for key in self.keys), *self.visits, *self.dates)
        return " ".join(filter(None, map(row.at, places)))

    def _is_on_date(self, row: Row, subject: str) -> bool:
        cells = {place: row.at(place) for place in self.dates if not is_empty(row.at(place))}
        if not cells or not (scanned := self.scan_dates[subject]):
            return True
        return any(is_same_day(scanned, day) for place, cell in cells.items() for day in self.dates[place][cell])

    def _is_of_visit(self, row: Row, subject: str) -> bool:
        name, visits = _plain(subject), filter(None, map(row.at, self.visits))
        return not _VISIT.search(name) or all(_plain(cell).split()[-1:] == name.split()[-1:] for cell in visits)

    def _ignoring(self, places: Iterable[int]) -> str:
        return '--columns "' + ";".join(f"{self.table.name(place)}=ignore" for place in places) + '"'

    def subject(self, row: Row) -> str:
        """Raises `Unpaired` for a row of no subject here, and an `InputError` if it may be of several."""
        each = [self._meant(row, key) for key in self.keys if row.at(key.place)]
        if not each or not all(each):
            raise Unpaired("no subject here has this name" if each else "it names no subject")
        if not (named := set.intersection(*each)):
            raise InputError(
                f"line {row.line}: {self.typed(row)!r} names different subjects; "
                f'say which column holds with --columns "{self.table.name(self.keys[0].place)}=subject"'
            )
        if not (visited := sorted(name for name in named if self._is_of_visit(row, name))):
            option = self._ignoring(self.visits)
            raise Unpaired(f"it is not the visit of {' or '.join(sorted(named))}; if it is, add {option}")
        if not (found := [name for name in visited if self._is_on_date(row, name)]):
            scans = ", ".join(f"{name} was scanned on {self.scan_dates[name]}" for name in visited)
            raise Unpaired(f"{scans}; if the date is not the scan's, add {self._ignoring(self.dates)}")
        if len(found) > 1:
            raise InputError(
                f"line {row.line}: {self.typed(row)!r} may be {' or '.join(found)}; write which, add the scan's date, "
                f'or say what the column holds with --columns "{self.table.name(self.keys[0].place)}=subject"'
            )
        return found[0]
