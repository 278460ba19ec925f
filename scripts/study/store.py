"""A `Study`: a results folder, as the subjects that it holds."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import fmean

from ..core.faults import Fault, InputError, NewerFormat, raise_faults
from ..measures.reference import Range
from .cache import ByRead, recall, remember, state_of
from .changes import over_time
from .editing import Editor
from .folder import Folder
from .following import follow
from .log import MAIN, Log
from .opening import Opened
from .replay import Masks
from .result import Result, Visit
from .sources import stamp_of
from .subjects import Subject, Subjects, make_subject
from .unread import read_unread, update_unread
from .visits import find_visits


@dataclass
class _Known:
    """A subject, for as long as its files have that `state`."""

    state: str
    results: list[Result]
    log: Log
    changes: ByRead
    ranges: Sequence[Range] | None
    by_read: dict[str, Subject] = field(default_factory=dict)

    def subject(self, read: str) -> Subject:
        if read not in self.by_read:
            self.by_read[read] = make_subject(self.results, self.log, self.changes.get(read, {}), read, self.ranges)
        return self.by_read[read]


class Study(Folder):
    def __init__(self, output_dir: str | Path | None) -> None:
        super().__init__(output_dir)
        self._known: dict[str, _Known] = {}
        self.unwritten: set[str] = set()  # the derived files that could not be written when last tried
        self._visits: dict[str, Visit] = {}
        self._outdated: dict[str, str | None] = {}  # for each subject whose sources were looked at, what is amiss

    def refuse_if_empty(self) -> None:
        if not self.results():
            raise_faults([f"{self.given}: {fault}" for fault in self.damaged])
            raise InputError(f"{self.given}: holds no results; name the --output_dir of uavit segment")

    def look_at_sources_again(self, subject: str | None = None) -> None:
        """A command looks at each subject's scans once. One that lasts, as the server does, calls this."""
        self._outdated = {name: cause for name, cause in self._outdated.items() if subject not in (None, name)}

    def _followed(self, by_subject: dict[str, list[Result]]) -> dict[str, list[Result]]:
        stamp = cache(stamp_of)  # many cines may lie in one folder
        for name in by_subject.keys() - self._outdated.keys():
            self._outdated[name] = None
            try:
                by_subject[name] = follow(self, by_subject[name], stamp)
            except NewerFormat:
                raise
            except InputError as error:
                self._outdated[name] = str(error)
        return by_subject

    def _faults_of(self, name: str) -> list[Fault]:
        outdated = [self.fault(cause, name) for cause in [self._outdated.get(name)] if cause]
        return outdated + [fault for fault in self.damaged if fault.subject == name]

    def _know(self, results: list[Result]) -> _Known:
        known = self._known.get(name := results[0].subject)
        ranges = self.own_ranges()
        is_current = known and (known.state, known.results, known.ranges) == (state_of(self, results), results, ranges)
        if not known or not is_current or known.log.behind:
            log, changes = recall(self, results)
            known = self._known[name] = _Known(state_of(self, results), results, log, changes, ranges)
        return known

    def subjects(self, read: str = MAIN) -> Subjects:
        """As they are now, whoever has changed a scan, a mask or a log."""
        with self.locked():
            by_subject, subjects = self._followed(self.by_subject()), []
            self._known = {name: known for name, known in self._known.items() if name in by_subject}
            left_out = [fault for fault in self.damaged if fault.subject not in by_subject]
            for name, results in by_subject.items():
                faults = self._faults_of(name)
                try:
                    subjects += [] if faults else [self._know(results).subject(read)]
                except NewerFormat:
                    raise
                except InputError as error:
                    faults = [self.fault(error, name)]
                if faults:
                    left_out += faults
                    self._known.pop(name, None)
        self._visits = find_visits(by_subject)
        found = Subjects(over_time(subjects, self._visits), left_out, read)
        for name in by_subject.keys() - found.by_name.keys():
            found.unmeasured[name] = self._visits[name].cells
            with suppress(InputError):  # the log may be what is damaged
                found.unmeasured[name]["excluded"] = self.log(name).replay(read).decisions.excluded
        return found

    def reads(self) -> dict[str, Subjects]:
        """Each read that was begun, as of the last call of `subjects`: the main one first, and then by age."""
        found, turns = {}, defaultdict(list)
        for known in self._known.values():
            for turn, read in enumerate(known.log.reads):
                turns[read].append(turn)
        for read in sorted(turns, key=lambda read: (read != MAIN, fmean(turns[read]), read)):
            subjects = [known.subject(read) for known in self._known.values()]
            found[read] = Subjects(over_time(subjects, self._visits), read=read)
        return found

    def _results_of(self, subject: str) -> Sequence[Result]:
        by_subject = self.by_subject()
        followed = self._followed({subject: by_subject[subject]} if subject in by_subject else {})
        raise_faults(list(map(str, self._faults_of(subject))))
        if not followed:
            close = "".join(f"; is it {name}?" for name in difflib.get_close_matches(subject, by_subject, n=1))
            raise InputError(f"{self.given}: has no subject {subject}{close}")
        return followed[subject]

    def is_reviewed(self, subject: str) -> bool:
        """Whether a person has worked on it, here or in another viewer. If its files do not say, they may have."""
        try:
            return Opened(self, self.by_subject()[subject]).log.reviewed
        except InputError:
            return True

    def take_unread(self, other: "Study") -> None:
        """List the files that could not be read for another folder as this one's too."""
        with self.locked():
            update_unread(self.path, read_unread(other.path), ())

    def with_masks(self, name: str) -> tuple[Subject, dict[str, Masks]]:
        """One subject's numbers and its masks, of one and the same moment. It has no visit and no changes."""
        with self.locked():
            opened = Opened(self, results := list(self._results_of(name)))
            return self._know(results).subject(MAIN), opened.masks()

    def open(self, subject: Subject) -> Opened:
        """For its masks. The caller has held the lock since it got the subject."""
        return Opened(self, subject.results)

    @contextmanager
    def editing(self, subject: str, reader: str | None = None, read: str = MAIN) -> Iterator[Editor]:
        """One at a time, in any process. The block's edits are saved together or, if it fails, not at all."""
        self.refuse_if_read_only()
        with self.locked():
            self.look_at_sources_again(subject)
            opened = Opened(self, self._results_of(subject))
            yield Editor(opened, reader, read)
            opened.save()
            remember(opened)
