"""`unread.json`: the files that `segment` could not read, kept from run to run."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from ..core.faults import Fault, InputError, NewerFormat
from ..core.files import read_json, versioned, write_json
from ..upgrade.unread import upgraded_faults

UNREAD = "unread.json"
UNREAD_FORMAT = 2


def read_unread(folder: Path) -> list[Fault]:
    if not (path := folder / UNREAD).is_file():
        return []
    try:
        stored = versioned(read_json(path), path, "list of unread files", UNREAD_FORMAT)
        return [Fault(**fault) for fault in upgraded_faults(stored)]
    except NewerFormat:
        raise
    except (InputError, KeyError, TypeError, AttributeError):
        return [Fault(path.name, "it was damaged, so files that could not be read may be unnamed; run segment again")]


def write_unread(folder: Path, faults: Sequence[Fault]) -> None:
    if faults or (folder / UNREAD).exists():
        write_json(folder / UNREAD, {"format_version": UNREAD_FORMAT, "faults": [fault._asdict() for fault in faults]})


def update_unread(folder: Path, faults: Sequence[Fault], tried: Collection[str]) -> None:
    """Add `faults`, and drop the earlier ones of the files that were `tried` again or are gone."""
    earlier = [fault for fault in read_unread(folder) if fault.path not in tried and os.path.exists(fault.path)]
    write_unread(folder, list({str(fault): fault for fault in (*earlier, *faults)}.values()))
