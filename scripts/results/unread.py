"""`unread.json`: the files that `segment` could not read, kept from run to run."""

import csv
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..files import read_json, versioned, write_json

UNREAD = "unread.json"
UNREAD_FORMAT = 1


class Fault(NamedTuple):
    path: str  # empty if it is of no file
    cause: str
    subject: str | None = None

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> "Fault":
        """A stored `cause` starts with its file."""
        path, colon, cause = stored["cause"].partition(": ")
        return cls(path, cause, stored["subject"]) if colon else cls("", path, stored["subject"])

    def stored(self) -> dict[str, Any]:
        return {"subject": self.subject, "cause": str(self)}

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}" if self.path else self.cause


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
    if path.is_file():
        stored = versioned(read_json(path), path, "list of unread files", UNREAD_FORMAT)["faults"]
    else:
        stored = _unread_in_table(folder / "measurements.csv")
    return [Fault.parse(fault) for fault in stored]


def write_unread(folder: Path, faults: Sequence[Fault]) -> None:
    if faults or (folder / UNREAD).exists():
        write_json(folder / UNREAD, {"format_version": UNREAD_FORMAT, "faults": [fault.stored() for fault in faults]})


def update_unread(folder: Path, faults: Sequence[Fault], tried: Collection[str]) -> None:
    """Add `faults`, and drop the earlier ones of the files that were `tried` again or are gone."""
    earlier = [fault for fault in read_unread(folder) if fault.path not in tried and os.path.exists(fault.path)]
    write_unread(folder, list({str(fault): fault for fault in (*earlier, *faults)}.values()))
