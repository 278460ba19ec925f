"""Stored files of earlier formats, brought to today's as they are read. The files themselves are not changed."""

import csv
from pathlib import Path
from typing import Any

from ...anatomy import HEART, Anatomy, Structures


def migrated_description(description: dict[str, Any]) -> dict[str, Any]:
    """Before format 3, every network had ACDC's classes, and `structures` named those that it had learnt."""
    if description["format_version"] >= 3:
        return description
    return Anatomy.usual(HEART).stored() | description | {"format_version": 3}


def migrated_record(record: dict[str, Any]) -> dict[str, Any]:
    """Before format 3, a record had no anatomy, and a frame's `unsure_ends` were its `doubtful_ends`.

    That its mask was `corrected` was all that it said of edits.
    """
    if record["format_version"] >= 3:
        return record
    if record.pop("corrected", False):
        record["edited"] = ["corrected mask"]
    for frame in record["frames"]:
        if "doubtful_ends" in frame:
            frame["unsure_ends"] = frame.pop("doubtful_ends")
    return Anatomy.usual(Structures(record["label_order"])).stored() | record | {"format_version": 3}


def unread_in_table(table: Path) -> list[dict[str, Any]]:
    """Before its format 3, only `measurements.csv` said which subjects could not be read."""
    if not table.is_file():
        return []
    with table.open(newline="", encoding="utf-8", errors="replace") as file:
        rows = [row for row in csv.DictReader(file) if row.get("format_version") in ("1", "2")]
    causes = ((row["subject"], cause) for row in rows for cause in row["flags"].split("not read: ")[1:])
    return [{"subject": subject, "cause": cause.removesuffix("; ")} for subject, cause in causes]
