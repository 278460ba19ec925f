"""`unread.json`: the files that `segment` could not read, kept from run to run."""

import csv
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..core.faults import Fault, InputError, NewerFormat
from ..core.files import read_json, versioned, write_json

UNREAD = "unread.json"
UNREAD_FORMAT = 1


def _unread_in_table(table: Path) -> list[dict[str, Any]]:
    """Before its format 3, only `measurements.csv` said which subjects could not be read."""
    if not table.is_file():
        return []
    with table.open(newline="", encoding="utf-8", errors="replace") as file:
        rows = [row for row in csv.DictReader(file) if row.get("format_version") in ("1", "2")]
    causes = ((row["subject"], cause) for row in rows for cause in row["flags"].split("not read: ")[1:])
    return [{"subject": subject, "cause": cause.removesuffix("; ")} for subject, cause in causes]


def read_unread(folder: Path) -> list[Fault]:
    path = folder / UNREAD
    try:
        if path.is_file():
            stored = versioned(read_json(path), path, "list of unread files", UNREAD_FORMAT)["faults"]
        else:
            path = folder / "measurements.csv"
            stored = _unread_in_table(path)
        return [Fault.from_message(fault["cause"], fault["subject"]) for fault in stored]
    except NewerFormat:
        raise
    except (InputError, OSError, KeyError, TypeError, AttributeError, csv.Error):
        return [Fault(path.name, "it was damaged, so files that could not be read may be unnamed; run segment again")]


def write_unread(folder: Path, faults: Sequence[Fault]) -> None:
    if faults or (folder / UNREAD).exists():
        stored = [{"subject": fault.subject, "cause": str(fault)} for fault in faults]
        write_json(folder / UNREAD, {"format_version": UNREAD_FORMAT, "faults": stored})


def update_unread(folder: Path, faults: Sequence[Fault], tried: Collection[str]) -> None:
    """Add `faults`, and drop the earlier ones of the files that were `tried` again or are gone."""
    earlier = [fault for fault in read_unread(folder) if fault.path not in tried and os.path.exists(fault.path)]
    write_unread(folder, list({str(fault): fault for fault in (*earlier, *faults)}.values()))
