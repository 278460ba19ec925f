"""The names in an anonymous folder. It keeps no path, so a rerun finds its results by their names or their voxels."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import count
from pathlib import Path

from ..core.faults import InputError
from ..export.keys import Key
from ..measures.record import Record
from ..scans.names import phase_of
from ..scans.reading import read_scan
from ..scans.scan import Entry
from .identity import place_of
from .review import short_digest
from .sources import cine_key


def scan_name(subject: str, number: int | str | None, phase: int | str | None) -> str:
    """The scans of a subject that has several are numbered."""
    ending = f"_frame{phase:02}" if isinstance(phase, int) else f"_{phase}" if phase else ""
    return subject + ending if number is None else f"{subject}/{number}{ending}"


def _voxel_digest(entry: Entry) -> str | None:
    try:
        return read_scan(Path(entry["image"]), entry.get("source")).digest
    except InputError:
        return None


def _named(
    entries: Sequence[Entry], subject: str, stored: Sequence[Record], digests: Sequence[str | None]
) -> list[Entry]:
    """A scan keeps the name of the result that has its voxels, and the others take the next that are free."""
    by_voxels = {record.scan_digest: record.name for record in stored if record.scan_digest}
    names = [by_voxels.pop(digest or "", None) for digest in digests]
    for place, entry in enumerate(entries):
        numbers = count(place + 1) if len(entries) > 1 else [None]
        usual = (scan_name(subject, number, phase_of(entry["name"])) for number in numbers)
        names[place] = names[place] or next(name for name in usual if name not in names)
    return [
        entry | {"subject": subject, "name": str(name), "anonymous": True}
        for entry, name in zip(entries, names, strict=True)
    ]


def pseudonymised(found: Sequence[Sequence[Entry]], stored: Sequence[Record], key: Key) -> list[list[Entry]]:
    """Each subject's entries, under the names of its earlier results or else under new pseudonyms.

    Scans are read only if names do not settle it: after they or the folder have moved, or under another user's key.
    """
    by_subject = defaultdict(list)
    for record in stored:
        by_subject[record.subject].append(record)
    subjects = []
    for first, *_ in found:
        home = (cine_key(first.get("source")), os.path.dirname(place_of(first)), first["subject"])
        unkeyed = f"subject_{short_digest(*home)[:10]}"  # as release 0.3 named it
        subjects.append(unkeyed if unkeyed in by_subject else key.pseudonym(*home))
    unclaimed = {x.scan_digest: name for name in sorted(by_subject.keys() - set(subjects)) for x in by_subject[name]}
    digests = cache(lambda number: [_voxel_digest(entry) for entry in found[number]])
    renamed = []
    for number, (entries, subject) in enumerate(zip(found, subjects, strict=True)):
        if subject not in by_subject and unclaimed:
            subject = next((unclaimed[own] for own in digests(number) if own and own in unclaimed), subject)
            unclaimed = {own: name for own, name in unclaimed.items() if name != subject}
        own = by_subject.get(subject, [])
        named = _named(entries, subject, own, [None] * len(entries))
        if own and {entry["name"] for entry in named} != {record.name for record in own}:
            named = _named(entries, subject, own, digests(number))
        renamed.append(named)
    return renamed
