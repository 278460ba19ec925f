"""A folder of results as a set of scans: the frames that a person accepted there are its labels."""

from collections.abc import Sequence
from pathlib import Path

from ..core.files import read_json, versioned, write_json
from .scan import Entry

ACCEPTED = "accepted.json"
ACCEPTED_FORMAT = 1


def write_accepted(folder: Path, entries: Sequence[Entry]) -> None:
    """Paths are absolute, or relative to `folder`."""
    write_json(folder / ACCEPTED, {"format_version": ACCEPTED_FORMAT, "scans": entries}, indent=None)


def read_accepted(folder: Path) -> list[Entry] | None:
    """None for a folder that is not one of results."""
    if not (path := folder / ACCEPTED).is_file():
        return None
    entries = versioned(read_json(path), path, "list of accepted frames", ACCEPTED_FORMAT)["scans"]
    return [entry | {key: str(folder / entry[key]) for key in ("image", "label") if key in entry} for entry in entries]
