"""Who is who in a folder of results. A result belongs to its source, and no other scan takes its name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from ..core.faults import InputError
from ..export.anonymous import WITHHELD
from ..measures.record import Record
from ..scans.names import as_name, phase_of
from ..scans.reading import read_scan
from ..scans.scan import Entry
from .sources import cine_key, is_gone, is_source


def place_of(entry: Entry) -> str:
    return os.path.realpath(entry["image"])


def _has_moved_to(record: Record, entry: Entry) -> bool:
    """Whether `entry` is the record's scan in another place. While the original is there, only a true copy is."""
    if not record.scan_digest:  # of an earlier release
        return is_gone(record)
    try:
        scan = read_scan(Path(entry["image"]), entry.get("source"))
    except InputError:
        return False
    if is_gone(record) or not record.source:
        return scan.digest == record.scan_digest
    return is_source(scan, record)


def _other_names(name: str, entry: Entry, by_folder: bool) -> Iterator[str]:
    """`name`, then that after more and more of the folders above its source, and then with a number."""
    yield name
    said = {*entry["name"].split("/"), *entry["subject"].split("/")}
    folders = [part for part in map(as_name, Path(place_of(entry)).parts[1:-1]) if part not in said and part[0] != "."]
    yield from ("/".join([*folders[-n:], name]) for n in range(1, len(folders) + 1) if by_folder)
    yield from (f"{number}/{name}" if phase_of(name) else f"{name}_{number}" for number in count(2))


class Claims:
    """Gives the subjects that were found the names of their own earlier results, or else names that are free.

    `stale` are then the records that they replace under another name, or whose frame is no longer among theirs.
    """

    def __init__(self, stored: Sequence[Record], found: Sequence[Sequence[Entry]]) -> None:
        self._by_name = {record.name.lower(): record for record in stored}
        self._by_place, self._by_subject = defaultdict(list), defaultdict(list)
        for record in stored:
            self._by_place[record.scan].append(record)
            self._by_subject[record.subject].append(record)
        matches = [[self._own_record(entry) for entry in entries] for entries in found]
        self._finder = {record.name: n for n, own in enumerate(matches) for record in own if record}
        owners = [self._owner(n, entries, own) for n, (entries, own) in enumerate(zip(found, matches, strict=True))]
        self.stale: list[Record] = []
        for own, owner in zip(matches, owners, strict=True):
            self.stale += [record for record in own if record and record.subject != owner]
            others = (record for record in self._by_subject.get(owner or "", ()) if record.name not in self._finder)
            self.stale += filter(is_gone, others)
        left = {record.name for record in self.stale}
        self._names = {record.name.lower() for record in stored if record.name not in left}
        self._subjects = {record.subject.lower() for record in stored if record.name not in left}
        self.moved: list[Record] = []  # with their new places
        self.subjects = [self._named(*parts) for parts in zip(found, matches, owners, strict=True)]

    def _own_record(self, entry: Entry) -> Record | None:
        namesake, key = self._by_name.get(entry["name"].lower()), cine_key(entry.get("source"))
        if entry.get("anonymous"):
            return namesake
        here = self._by_place.get(place_of(entry), [])
        for record in here:
            # Earlier releases kept no key, and made one result of a study.
            first = record is namesake or (len(here) == 1 and not re.search(r"_(series|study)\d+$", entry["name"]))
            if record.cine == key or (first and not record.cine):
                return record
        elsewhere = namesake and namesake.cine in (key, None) and _has_moved_to(namesake, entry)
        return namesake if elsewhere else None

    def _owner(self, number: int, entries: Sequence[Entry], own: Sequence[Record | None]) -> str | None:
        """Find the stored subject that shares a scan with this one, or has the same name and folder."""
        owners = {record.subject for record in own if record}
        if not owners and not cine_key(entries[0].get("source")):
            folders = {os.path.dirname(place_of(entry)) for entry in entries}
            namesakes = self._by_subject.get(entries[0]["subject"], ())
            owners = {x.subject for x in namesakes if x.scan == WITHHELD or os.path.dirname(x.scan) in folders}
        if len(owners) != 1:
            return None
        [owner] = owners
        return owner if all(self._finder.get(x.name, number) == number for x in self._by_subject[owner]) else None

    def _free(self, name: str, entry: Entry, taken: set[str]) -> str:
        by_folder = not entry.get("anonymous") and place_of(entry) not in self._by_place
        names = _other_names(name, entry, by_folder)
        taken.add((free := next(other for other in names if other.lower() not in taken)).lower())
        return free

    def _named(self, entries: Sequence[Entry], own: Sequence[Record | None], owner: str | None) -> list[Entry]:
        subject, named = owner or self._free(entries[0]["subject"], entries[0], self._subjects), []
        for entry, record in zip(entries, own, strict=True):
            name = record.name if record and owner else self._free(entry["name"], entry, self._names)
            named.append(entry | {"subject": subject, "name": name})
            if record and owner and record.scan != WITHHELD:
                source = record.source and replace(record.source, path=os.path.abspath(entry["image"]))
                moved = replace(record, scan=place_of(entry), source=source)
                if moved != record:
                    self.moved.append(moved)
        return named
