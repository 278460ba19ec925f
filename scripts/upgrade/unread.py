"""The files that could not be read, as releases up to 0.4 kept them: each in one sentence that starts with its path."""

import csv
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def _fault(message: str, subject: str | None) -> dict[str, Any]:
    """A path may hold the colon that also ends it."""
    starts = [message[: colon.start()] for colon in re.finditer(": ", message)]
    path = next(filter(os.path.exists, reversed(starts)), starts[0] if starts else "")
    return {"path": path, "cause": message.removeprefix(f"{path}: "), "subject": subject}


def upgraded_faults(stored: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Of an `unread.json`."""
    if stored["format_version"] > 1:
        return stored["faults"]
    return [_fault(fault["cause"], fault["subject"]) for fault in stored["faults"]]


def faults_in_table(table: Path) -> list[dict[str, Any]]:
    """Before its format 3, only `measurements.csv` said which subjects could not be read."""
    if not table.is_file():
        return []
    with table.open(newline="", encoding="utf-8", errors="replace") as file:
        rows = [row for row in csv.DictReader(file) if row.get("format_version") in ("1", "2")]
    causes = ((row["subject"], cause) for row in rows for cause in row["flags"].split("not read: ")[1:])
    return [_fault(cause.removesuffix("; "), subject) for subject, cause in causes]
