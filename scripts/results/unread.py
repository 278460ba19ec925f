"""`unread.json`: the files that `segment` could not read, kept from run to run."""

import csv
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..files import read_json, versioned, write_json

UNREAD = "unread.json"
UNREAD_FORMAT = 1

Fault = dict[str, Any]  # its `subject`, if it has one, and its `cause`, which starts with its file


def _unread_in_table(table: Path) -> list[dict[str, Any]]:
    """Before its format 3, only `measurements.csv` said which subjects could not be read."""
    if not table.is_file():
        return []
    with table.open(newline="", encoding="utf-8", errors="replace") as file:
        rows = [row for row in csv.DictReader(file) if row.get("format_version") in ("1", "2")]
    causes = ((row["subject"], cause) for row in rows for cause in row["flags"].split("not read: ")[1:])
    return [{"subject": subject, "cause": cause.removesuffix("; ")} for subject, cause in causes]


def read_unread(folder: Path) -> list[Fault]:
    if not (path := folder / UNREAD).is_file():
        return _unread_in_table(folder / "measurements.csv")
    return versioned(read_json(path), path, "list of unread files", UNREAD_FORMAT)["faults"]


def update_unread(folder: Path, faults: Sequence[Fault], tried: Collection[str] | None) -> list[Fault]:
    """Add `faults`, and drop the earlier ones of the files that were `tried` again or are gone.

    With None, no scan was tried: `faults` are those of masks, and are returned but not kept.
    """
    earlier = read_unread(folder)
    if tried is not None:
        files = [fault["cause"].partition(": ")[0] for fault in earlier]
        earlier = [
            fault for fault, file in zip(earlier, files, strict=True) if file not in tried and os.path.exists(file)
        ]
    every = list({fault["cause"]: fault for fault in (*earlier, *faults)}.values())
    if (kept := earlier if tried is None else every) or (folder / UNREAD).exists():
        write_json(folder / UNREAD, {"format_version": UNREAD_FORMAT, "faults": kept})
    return every
