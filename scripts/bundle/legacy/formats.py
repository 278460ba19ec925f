"""Stored files of earlier formats, brought to today's as they are read. The files themselves are not changed."""

from typing import Any

from ...anatomy import HEART, Anatomy, Structures


def migrated_description(description: dict[str, Any]) -> dict[str, Any]:
    """Before format 3, every network had ACDC's classes, and `structures` named those that it had learnt."""
    if description["format_version"] >= 3:
        return description
    return Anatomy.usual(HEART).stored() | description | {"format_version": 3}


def migrated_record(record: dict[str, Any]) -> dict[str, Any]:
    """Before format 3, a record had no anatomy, and a frame's `unsure_ends` were its `doubtful_ends`."""
    if record["format_version"] >= 3:
        return record
    for frame in record["frames"]:
        if "doubtful_ends" in frame:
            frame["unsure_ends"] = frame.pop("doubtful_ends")
    return Anatomy.usual(Structures(record["label_order"])).stored() | record | {"format_version": 3}
