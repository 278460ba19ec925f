"""A subject's log: all that readers did to its automatic result, in order. Steps are added, and never changed."""

import json
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

from ..core.faults import InputError, NewerFormat
from ..core.files import read_json, short_digest, versioned
from ..measures.beat import Key
from .run_lengths import Patch

LOG_FORMAT = 3
LOGS = "review"
MAIN = "main"  # the read that `measurements.csv` and the mask files show
LONGEST_TEXT = 500

Patches = dict[str, list[Patch]]  # by scan


def log_name(subject: str) -> str:
    """Within a results folder. A subject's own name may hold anything."""
    return f"{LOGS}/{short_digest(subject)}.json"


def now() -> str:
    return time.strftime("%Y-%m-%d %H:%M")


def plain_text(text: object, what: str) -> str:
    """On one line, for a table's cell."""
    words = " ".join(text.split()) if isinstance(text, str) else ""
    if not 0 < len(words) <= LONGEST_TEXT or words in ("True", "False"):  # as an option with no value arrives
        raise InputError(f"give {what} in words, of up to {LONGEST_TEXT} characters")
    return words


def read_name(read: object) -> str:
    name = plain_text(read, "the read's name")
    if "," in name:
        raise InputError(f"the read's name is {name!r}; leave out the comma, which parts two names in --reads")
    return MAIN if name.lower() == MAIN else name


class Acceptance(TypedDict):
    date: str
    scans: list[str]  # all that the subject had
    phases: dict[str, Key]  # as they were measured, so that no later release moves them


@dataclass(frozen=True)
class Decisions:
    """What a read holds besides its masks. Slices and frames count from 0."""

    phases: dict[str, Key] = field(default_factory=dict)  # ED and ES, if a reader chose them
    valves: list[dict[str, Any]] = field(default_factory=list)
    settled: list[tuple[str, int, str, int]] = field(default_factory=list)  # end slices: scan, frame, structure, slice
    acceptance: Acceptance | None = None
    excluded: str | None = None  # the reason

    def acceptance_of(self, scans: Collection[str]) -> Acceptance | None:
        return self.acceptance if self.acceptance and set(self.acceptance["scans"]) == set(scans) else None

    def phases_of(self, scans: Collection[str]) -> dict[str, Key]:
        """ED and ES, if a reader has chosen or accepted them."""
        return acceptance["phases"] if (acceptance := self.acceptance_of(scans)) else self.phases


def renamed_decisions(decides: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """Some of the `Decisions`, with the scans' new `names`. What they hold of any other scan is left out.

    It takes each part apart, so that a damaged one fails here and not while tables are written.
    """

    def keys(phases: Mapping[str, Key]) -> dict[str, Key]:
        return {phase: (names[scan], int(frame)) for phase, (scan, frame) in phases.items() if scan in names}

    decided, acceptance = Decisions(**decides), None
    if decided.acceptance and names.keys() >= set(decided.acceptance["scans"]):
        scans = sorted(names[scan] for scan in decided.acceptance["scans"])
        acceptance = Acceptance(
            date=str(decided.acceptance["date"]), scans=scans, phases=keys(decided.acceptance["phases"])
        )
    renamed = Decisions(
        phases=keys(decided.phases),
        valves=[valve | {"scan": names[valve["scan"]]} for valve in decided.valves if valve["scan"] in names],
        settled=[(names[scan], int(n), name, int(index)) for scan, n, name, index in decided.settled if scan in names],
        acceptance=acceptance,
        excluded=decided.excluded and str(decided.excluded),
    )
    return {key: vars(renamed)[key] for key in decides}


@dataclass(frozen=True)
class Step:
    """An edit, an `undo`, a `redo`, or a `withdraw`: see `withdrawal`."""

    kind: str
    read: str | None = MAIN  # None for all of them
    reader: str | None = None
    time: str | None = None
    words: str = ""
    masks: Patches = field(default_factory=dict)  # the slices that it changed, as it left them
    uncut: Patches | None = None  # the same for the masks that no valve cuts, if that differs
    decides: dict[str, Any] = field(default_factory=dict)  # the `Decisions` that it changed
    frames: list[Key] = field(default_factory=list)  # where it is seen
    slices: list[int] = field(default_factory=list)
    every_frame: bool = False  # it was asked of all frames
    replaced: list[str] = field(default_factory=list)  # scans
    id: str | None = None  # the page's, so that an edit that is sent twice is made once

    @property
    def scans(self) -> set[str]:
        """All that it speaks of."""
        decided = Decisions(**self.decides)
        keys: list[tuple] = [*self.frames, *decided.phases.values(), *decided.settled]
        named = {*self.masks, *(self.uncut or ()), *self.replaced, *(key[0] for key in keys)}
        return (
            named
            | {valve["scan"] for valve in decided.valves}
            | set(decided.acceptance["scans"] if decided.acceptance else ())
        )

    def renamed(self, names: Mapping[str, str]) -> "Step":
        """With the scans' new `names`, and without what it did to any other."""

        def patches(by_scan: Patches) -> Patches:
            return {
                names[scan]: [(int(n), int(z), runs) for n, z, runs in by_scan[scan]]
                for scan in by_scan
                if scan in names
            }

        return replace(
            self,
            masks=patches(self.masks),
            uncut=None if self.uncut is None else patches(self.uncut),
            decides=renamed_decisions(self.decides, names),
            frames=[(names[scan], frame) for scan, frame in self.frames if scan in names],
            replaced=[names[scan] for scan in self.replaced if scan in names],
        )

    def only(self, scans: Collection[str]) -> "Step":
        return self.renamed({scan: scan for scan in scans})


def withdrawal(words: str, replaced: Sequence[str] = ()) -> Step:
    """Ends the acceptance in every read, for good. What was done to the `replaced` scans no longer counts either."""
    return Step("withdraw", None, time=now(), words=words, replaced=list(replaced))


def _withdrawn(step: Step, replaced: Collection[str]) -> Step:
    kept = step.only(step.scans - set(replaced))
    return replace(kept, decides={key: value for key, value in kept.decides.items() if key != "acceptance"})


@dataclass(frozen=True)
class Read:
    """One sequence of edits on the automatic result."""

    done: Sequence[Step] = ()
    undone: Sequence[Step] = ()  # the last is the next to redo

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(**{key: value for step in self.done for key, value in step.decides.items()})

    @property
    def readers(self) -> list[str]:
        return list(dict.fromkeys(step.reader for step in self.done if step.reader))

    def patches(self, scan: str, uncut: bool = False) -> list[Patch]:
        """What turns a scan's automatic mask into this read's."""
        chosen = (step.uncut if uncut and step.uncut is not None else step.masks for step in self.done)
        return [patch for patches in chosen for patch in patches.get(scan, ())]

    def accepted(self, scans: Collection[str]) -> Acceptance | None:
        """The acceptance, if it was of these very scans and the subject is not excluded."""
        return None if self.decisions.excluded else self.decisions.acceptance_of(scans)


@dataclass(frozen=True)
class Log:
    subject: str
    steps: tuple[Step, ...] = ()
    # The scans whose mask files are still to be written again, each with the number of steps that its file shows.
    behind: Mapping[str, int] = field(default_factory=dict)

    @property
    def reads(self) -> list[str]:
        """Those that were begun."""
        return list(dict.fromkeys(step.read for step in self.steps if step.read))

    @property
    def reviewed(self) -> bool:
        return any(self.replay(read).done for read in self.reads)

    def of(self, read: str) -> list[Step]:
        return [step for step in self.steps if step.read in (read, None)]

    def replay(self, read: str = MAIN) -> Read:
        done: list[Step] = []
        undone: list[Step] = []
        for step in self.of(read):
            if step.kind == "undo":
                undone.append(done.pop())
            elif step.kind == "redo":
                done.append(undone.pop())
            elif step.kind == "withdraw":
                done, undone = [_withdrawn(edit, step.replaced) for edit in done], []
            else:
                done, undone = [*done, step], []
        return Read(done, undone)

    def shown_by_file(self, scan: str) -> Read:
        """The main read, as far as a scan's mask file was last written."""
        return replace(self, steps=self.steps[: self.behind.get(scan)]).replay()

    def added(self, *steps: Step) -> "Log":
        return replace(self, steps=(*self.steps, *steps))

    def to_bytes(self) -> bytes:
        return json.dumps({"format_version": LOG_FORMAT} | vars(self), default=vars).encode()


def read_log(folder: Path, subject: str) -> Log:
    if not (path := folder / log_name(subject)).is_file():
        return Log(subject)
    advice = f"put back a copy, or delete it to keep the masks of {subject} and review them anew"
    try:
        stored = versioned(read_json(path), path, "log", LOG_FORMAT)
        steps = (Step(**step) for step in stored["steps"])
        log = Log(subject, tuple(step.only(step.scans) for step in steps), dict(stored["behind"]))
        for read in log.reads:
            log.replay(read)
        return log
    except NewerFormat:
        raise
    except InputError as error:
        raise InputError(f"{error}; {advice}") from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a whole log; {advice}") from error
