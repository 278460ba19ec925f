"""What a person has decided about a subject, and the way back from each edit."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

from ..core.faults import InputError, NewerFormat
from ..core.files import read_json, versioned, write_json
from ..measures.record import Record
from .run_lengths import Patch

REVIEW_FORMAT = 2
REVIEW_FOLDER = "review"


def short_digest(*parts: object) -> str:
    """For the name of a file: a subject's own may hold anything."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def review_name(subject: str) -> str:
    return f"{short_digest(subject)}.json"


def review_path(folder: Path, subject: str) -> Path:
    return folder / REVIEW_FOLDER / review_name(subject)


def mask_digests(records: Sequence[Record]) -> dict[str, str]:
    return {record.name: record.mask_digest for record in records}


class Acceptance(TypedDict):
    date: str
    masks: dict[str, str]  # the digest of each scan's
    frames: dict[str, list[int]]  # of each scan, those that are labels


@dataclass(frozen=True)
class Decisions:
    phases: dict[str, list[Any]] = field(default_factory=dict)  # for ED and ES, a scan's name and a frame of it from 0
    acceptance: Acceptance | None = None
    excluded: str | None = None  # the reason
    readers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class State:
    """All that an edit can change. Of the masks it has only the slices that did change."""

    decisions: Decisions
    patches: dict[str, list[Patch]] = field(default_factory=dict)  # by scan
    valves: list[dict[str, Any]] = field(default_factory=list)
    whole: dict[str, list[list[Any]]] = field(default_factory=dict)  # each scan's `Record.whole`


@dataclass(frozen=True)
class Step:
    kind: str  # the method of the `Editor` that made it
    words: str
    other: State  # what taking it leads to: the state before an edit, or after one that is undone
    frames: list[tuple[str, int]] = field(default_factory=list)  # where it is seen: the keys of moments
    slices: list[int] = field(default_factory=list)  # from 0, in the file's order
    every_frame: bool = False  # it was asked of all frames


def _migrated_step(step: Mapping[str, Any]) -> dict[str, Any]:
    """In format 1 only its words told of a step's kind, and of its slices in the file's order."""
    words, patches = step["words"], dict[str, list[Patch]]()
    for name, *patch in step["slices"]:
        patches.setdefault(name, []).append(tuple(patch))
    numbers = words.rpartition(" in slice ")[2].partition(" of ")[0].split(", ")
    return {
        "kind": "set_phases" if words.startswith("set ") else words.split()[0],
        "words": words,
        "other": {"decisions": {key: step[key] for key in ("phases", "acceptance")}, "patches": patches},
        "frames": sorted({(name, frame) for name, frame, *_ in step["slices"]}),
        "slices": [int(number) - 1 for number in numbers if number.isdecimal()],
        "every_frame": words.endswith("every frame"),
    }


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format_version"] > 1:
        return stored
    decisions = {key: stored[key] for key in ("phases", "acceptance")}
    history = list(map(_migrated_step, stored["history"]))
    return {"decisions": decisions, "history": history, "undone": [], "masks": {}, "drawn": {}}


def _decisions(stored: Mapping[str, Any]) -> Decisions:
    """Each part is taken apart here, so that a damaged one fails now and not while tables are written."""
    decisions = Decisions(**stored)
    phases = {phase: [str(name), int(frame)] for phase, (name, frame) in decisions.phases.items()}
    if acceptance := decisions.acceptance:
        frames = {name: list(map(int, own)) for name, own in acceptance["frames"].items()}
        acceptance = Acceptance(date=str(acceptance["date"]), masks=dict(acceptance["masks"]), frames=frames)
    excluded = decisions.excluded and str(decisions.excluded)
    return Decisions(phases, acceptance or None, excluded, list(map(str, decisions.readers)))


def _patches(stored: Mapping[str, Any]) -> dict[str, list[Patch]]:
    return {name: [(int(frame), int(index), list(runs)) for frame, index, runs in own] for name, own in stored.items()}


def _step(stored: Mapping[str, Any]) -> Step:
    other = stored["other"]
    state = State(**other | {"decisions": _decisions(other["decisions"]), "patches": _patches(other["patches"])})
    return Step(**{**stored, "other": state, "frames": [(name, frame) for name, frame in stored["frames"]]})


def _as_json(step: Step) -> dict[str, Any]:
    return vars(step) | {"other": vars(step.other) | {"decisions": vars(step.other.decisions)}}


@dataclass
class Review:
    subject: str
    decisions: Decisions = field(default_factory=Decisions)
    history: list[Step] = field(default_factory=list)
    undone: list[Step] = field(default_factory=list)
    # The masks as the last edit left them, from which to tell what another program has changed.
    masks: dict[str, str] = field(default_factory=dict)  # their digests
    drawn: dict[str, list[Patch]] = field(default_factory=dict)  # where they differ from the automatic ones

    @classmethod
    def read(cls, folder: Path, subject: str) -> "Review":
        if not (path := review_path(folder, subject)).is_file():
            return cls(subject)
        advice = f"put back a copy, or delete it to keep the masks of {subject} and review them anew"
        try:
            stored = _migrated(versioned(read_json(path), path, "review", REVIEW_FORMAT))
            history, undone = (list(map(_step, stored[key])) for key in ("history", "undone"))
            decisions, drawn = _decisions(stored["decisions"]), _patches(stored["drawn"])
            return cls(subject, decisions, history, undone, dict(stored["masks"]), drawn)
        except NewerFormat:
            raise
        except InputError as error:
            raise InputError(f"{error}; {advice}") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            lack = f", as it lacks {error}" if isinstance(error, KeyError) else ""
            raise InputError(f"{path}: not a whole review{lack}; {advice}") from error

    def write(self, folder: Path) -> None:
        stored = {"format_version": REVIEW_FORMAT} | vars(self) | {"decisions": vars(self.decisions)}
        steps = {"history": list(map(_as_json, self.history)), "undone": list(map(_as_json, self.undone))}
        write_json(review_path(folder, self.subject), stored | steps, indent=None)

    def accepted(self, records: Sequence[Record]) -> Acceptance | None:
        """The acceptance, if it was of these very masks and the subject is not excluded."""
        acceptance = None if self.decisions.excluded else self.decisions.acceptance
        return acceptance if acceptance and acceptance["masks"] == mask_digests(records) else None

    def redoable(self, records: Sequence[Record]) -> list[Step]:
        """What was undone, unless the masks have been replaced since."""
        same = all(self.masks.get(name) == digest for name, digest in mask_digests(records).items())
        return self.undone if same else []

    def withdraw(self) -> None:
        """Drop the acceptance so that no undo brings it back, and ED and ES too if only accepting had fixed them."""
        set_phases = any(step.kind == "set_phases" for step in self.history)
        chosen = set_phases or not self.history or self.history[0].other.decisions.phases

        def withdrawn(decisions: Decisions) -> Decisions:
            return replace(decisions, acceptance=None, phases=decisions.phases if chosen else {})

        self.decisions, self.undone = withdrawn(self.decisions), []
        self.history = [
            replace(step, other=replace(step.other, decisions=withdrawn(step.other.decisions))) for step in self.history
        ]

    def revision(self, records: Sequence[Record]) -> str:
        """Changes with every edit, whoever makes it, and with the source."""
        sources = [(record.scan_digest, record.voxel_ml, record.facts) for record in records]
        counting = [
            (list(record.whole), [(x.structure, x.place, x.voxels) for x in record.valves]) for record in records
        ]
        steps = len(self.history), len(self.undone)
        return short_digest(mask_digests(records), sources, counting, self.decisions, steps)
