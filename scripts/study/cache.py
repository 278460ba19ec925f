"""What opening a subject gave, kept under `derived/` so that one edit does not mean opening all the others."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .. import __version__
from ..core.faults import InputError
from ..core.files import file_state, read_json, short_digest, write_text
from ..measures.record import Valve
from .folder import Folder
from .log import MAIN, Log, log_name
from .opening import Opened
from .replay import Changes, changes_of
from .result import AUTOMATIC, MASK, RECORD, Result, plain, read_frame

DERIVED = "derived"

ByRead = dict[str, dict[str, Changes]]  # and then by scan


def cache_path(folder: Folder, subject: str) -> Path:
    return folder.path / DERIVED / f"{short_digest(subject)}.json"


def state_of(folder: Folder, results: Sequence[Result]) -> str:
    """Of all the files that a subject is made of."""
    names = [log_name(results[0].subject), *(x.name + ending for x in results for ending in (RECORD, AUTOMATIC, MASK))]
    return short_digest(__version__, [file_state(folder.path / name) for name in names])


def remember(opened: Opened) -> ByRead:
    """Measure every read of an opened subject."""
    folder, results, by_read = opened.folder, list(opened.results.values()), {}
    for read in dict.fromkeys([MAIN, *opened.log.reads]):
        masks, replayed = opened.masks(read), opened.log.replay(read)
        by_read[read] = {x.name: changes_of(x.record, masks[x.name], replayed, opened.long_axes) for x in results}
    if not folder.read_only and not opened.log.behind:
        write_cache(folder, results, by_read)
    return by_read


def write_cache(folder: Folder, results: Sequence[Result], by_read: ByRead) -> None:
    content = json.dumps({"state": state_of(folder, results), "reads": by_read}, default=plain)
    with suppress(InputError):
        write_text(cache_path(folder, results[0].subject), content)


def _changes(frames: dict[str, dict], valves: list[dict], words: list[str], corrected: list[int]) -> Changes:
    return Changes(
        {int(n): read_frame(stored) for n, stored in frames.items()},
        [Valve(**stored) for stored in valves],
        words,
        corrected,
    )


def recall(folder: Folder, results: Sequence[Result]) -> tuple[Log, ByRead]:
    """A subject's log and its measured reads. It is opened, unless none of its files has changed since it last was."""
    with suppress(InputError, LookupError, TypeError, AttributeError):
        stored = read_json(cache_path(folder, results[0].subject))
        if stored["state"] == state_of(folder, results):
            by_read = {
                read: {scan: _changes(*scans[scan]) for scan in scans} for read, scans in stored["reads"].items()
            }
            return folder.log(results[0].subject), by_read
    opened = Opened(folder, results)
    return opened.log, remember(opened)
