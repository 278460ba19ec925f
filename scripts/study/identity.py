"""Who is who in a folder of results. A result belongs to its source, and no other scan takes its name."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from ..core.faults import InputError
from ..scans.names import as_name, phase_of
from ..scans.reading import read_scan
from ..scans.scan import Entry
from .following import is_source
from .result import Result
from .sources import cine_key, is_gone


def place_of(entry: Entry) -> str:
    return os.path.realpath(entry["image"])


def _has_moved_to(result: Result, entry: Entry) -> bool:
    """Whether `entry` is the result's scan in another place. While the original is there, only a true copy is."""
    if not result.source.digest:
        return bool(result.made) and is_gone(result.source)
    try:
        scan = read_scan(Path(entry["image"]), entry.get("source"))
    except InputError:
        return False
    return scan.digest == result.source.digest if is_gone(result.source) else is_source(scan, result)


def _other_names(name: str, entry: Entry, by_folder: bool) -> Iterator[str]:
    """`name`, then that after more and more of the folders above its source, and then with a number."""
    yield name
    said = {*entry["name"].split("/"), *entry["subject"].split("/")}
    folders = [part for part in map(as_name, Path(place_of(entry)).parts[1:-1]) if part not in said and part[0] != "."]
    yield from ("/".join([*folders[-n:], name]) for n in range(1, len(folders) + 1) if by_folder)
    yield from (f"{number}/{name}" if phase_of(name) else f"{name}_{number}" for number in count(2))


class Claims:
    """Gives the subjects that were found the names of their own earlier results, or else names that are free.

    `stale` are then the results that they replace under another name, or whose frame is no longer among theirs.
    A result that `is_reviewed` follows its scan under any name, and any other only under its own.
    """

    def __init__(
        self,
        stored: Sequence[Result],
        found: Sequence[Sequence[Entry]],
        is_reviewed: Callable[[str], bool] = lambda subject: False,
    ) -> None:
        named = {entry["name"].lower() for entries in found for entry in entries}
        unnamed = (x for x in stored if x.name.lower() not in named and x.made and x.source.digest)
        self._orphans = [x for x in unnamed if is_gone(x.source) and is_reviewed(x.subject)]
        self._by_name = {result.name.lower(): result for result in stored}
        self._by_place, self._by_subject = defaultdict(list), defaultdict(list)
        for result in stored:
            self._by_place[result.source.place].append(result)
            self._by_subject[result.subject].append(result)
        matches = [[self._own_result(entry) for entry in entries] for entries in found]
        self._finder = {result.name: n for n, earlier in enumerate(matches) for result in earlier if result}
        owners = [
            self._owner(n, entries, earlier) for n, (entries, earlier) in enumerate(zip(found, matches, strict=True))
        ]
        self.stale: list[Result] = []
        for earlier, owner in zip(matches, owners, strict=True):
            self.stale += [result for result in earlier if result and result.subject != owner]
            others = (result for result in self._by_subject.get(owner or "", ()) if result.name not in self._finder)
            self.stale += [result for result in others if is_gone(result.source)]
        left = {result.name for result in self.stale}
        self._names = {result.name.lower() for result in stored if result.name not in left}
        self._subjects = {result.subject.lower() for result in stored if result.name not in left}
        self.moved: list[Result] = []  # with their new places
        self.subjects = [self._named(*parts) for parts in zip(found, matches, owners, strict=True)]

    def _own_result(self, entry: Entry) -> Result | None:
        namesake, key = self._by_name.get(entry["name"].lower()), cine_key(entry.get("source"))
        here = self._by_place.get(place_of(entry), [])
        for result in here:
            # One that does not say which of the folder's cines it is of is of the first.
            first = result is namesake or (len(here) == 1 and not re.search(r"_(series|study)\d+$", entry["name"]))
            if result.source.cine == key or (first and not result.source.cine):
                return result
        elsewhere = namesake and namesake.source.cine in (key, None) and _has_moved_to(namesake, entry)
        return namesake if elsewhere else self._orphan_of(entry)

    def _orphan_of(self, entry: Entry) -> Result | None:
        shown = cine_key(entry.get("source")), phase_of(entry["name"])
        alike = [x for x in self._orphans if (x.source.cine, phase_of(x.name)) == shown]
        with suppress(InputError):
            digest = read_scan(Path(entry["image"]), entry.get("source")).digest if alike else None
            for result in (x for x in alike if x.source.digest == digest):
                self._orphans.remove(result)
                return result
        return None

    def _owner(self, number: int, entries: Sequence[Entry], earlier: Sequence[Result | None]) -> str | None:
        """Find the stored subject that shares a scan with this one, or has the same name and folder."""
        owners = {result.subject for result in earlier if result}
        if not owners and not cine_key(entries[0].get("source")):
            folders = {os.path.dirname(place_of(entry)) for entry in entries}
            namesakes = self._by_subject.get(entries[0]["subject"], ())
            owners = {x.subject for x in namesakes if os.path.dirname(x.source.place or "") in folders}
        if len(owners) != 1:
            return None
        [owner] = owners
        return owner if all(self._finder.get(x.name, number) == number for x in self._by_subject[owner]) else None

    def _free(self, name: str, entry: Entry, taken: set[str]) -> str:
        names = _other_names(name, entry, by_folder=place_of(entry) not in self._by_place)
        taken.add((free := next(other for other in names if other.lower() not in taken)).lower())
        return free

    def _named(self, entries: Sequence[Entry], earlier: Sequence[Result | None], owner: str | None) -> list[Entry]:
        subject, named = owner or self._free(entries[0]["subject"], entries[0], self._subjects), []
        for entry, result in zip(entries, earlier, strict=True):
            name = result.name if result and owner else self._free(entry["name"], entry, self._names)
            named.append(entry | {"subject": subject, "name": name})
            if subject != entry["subject"]:  # it is a namesake, and so no visit of the other's patient
                named[-1].pop("patient", None)
            if result and owner:
                moved = result.with_source(place=place_of(entry), given=os.path.abspath(entry["image"]))
                if moved != result:
                    self.moved.append(moved)
        return named
