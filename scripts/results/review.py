"""What a person has decided about a subject, besides its masks: ED and ES, acceptance, and how to undo each edit."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..files import read_json, versioned, write_json
from ..measures.record import Record

REVIEW_FORMAT = 1
REVIEW_FOLDER = "review"
ACCEPT = "accept"  # the `words` of that step


def short_digest(*parts: object) -> str:
    """For the name of a file: a subject's own may hold anything."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def review_name(subject: str) -> str:
    return f"{short_digest(subject)}.json"


def review_path(folder: Path, subject: str) -> Path:
    return folder / REVIEW_FOLDER / review_name(subject)


def mask_digests(records: Sequence[Record]) -> dict[str, str]:
    return {record.name: record.mask_digest for record in records}


@dataclass
class Review:
    subject: str
    phases: dict[str, list[Any]] = field(default_factory=dict)  # for ED and ES, a scan's name and a frame of it from 0
    acceptance: dict[str, Any] | None = None  # its `date`, the `masks` by their digests, and the `frames` of each scan
    history: list[dict[str, Any]] = field(default_factory=list)  # for each edit, its `words` and what it replaced

    @classmethod
    def read(cls, folder: Path, subject: str) -> "Review":
        if not (path := review_path(folder, subject)).is_file():
            return cls(subject)
        stored = versioned(read_json(path), path, "review", REVIEW_FORMAT)
        return cls(subject, stored["phases"], stored["acceptance"], stored["history"])

    def write(self, folder: Path) -> None:
        write_json(review_path(folder, self.subject), {"format_version": REVIEW_FORMAT} | vars(self), indent=None)

    def accepted(self, records: Sequence[Record]) -> dict[str, Any] | None:
        """The acceptance, if it was of these very masks."""
        return self.acceptance if self.acceptance and self.acceptance["masks"] == mask_digests(records) else None

    def withdraw(self) -> None:
        """Drop the acceptance so that no undo brings it back, and ED and ES too if only accepting had fixed them."""
        set_phases = (not step["slices"] and step["words"] != ACCEPT for step in self.history)
        chosen = any(set_phases) or not self.history or self.history[0]["phases"]
        self.history = [
            step | {"acceptance": None, "phases": step["phases"] if chosen else {}} for step in self.history
        ]
        self.acceptance, self.phases = None, self.phases if chosen else {}

    def revision(self, records: Sequence[Record]) -> str:
        """Changes with every edit, whoever makes it, and with the source."""
        sources = [(record.scan_digest, record.voxel_ml, record.facts) for record in records]
        return short_digest(mask_digests(records), sources, self.phases, self.acceptance, len(self.history))
