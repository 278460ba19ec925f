"""The folder of results as a store: its records, the subjects that they add up to, its lock and its commits."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from .. import parallel
from ..faults import Fault, InputError, NewerFormat
from ..files import output_folder
from ..measures.record import Record
from ..scans.walking import walk
from .commits import Draft, committing, settle
from .keys import KEY, Key
from .review import REVIEW_FOLDER, Review, review_name
from .sources import WITHHELD, file_state
from .stored_records import RECORD_ENDING, read_record
from .subjects import Subject, Subjects, make_subject

LOCK = ".lock"


class ResultFolder:
    """Making one writes nothing. Whoever changes the folder holds its lock from looking to writing."""

    def __init__(self, output_dir: str | Path | None) -> None:
        self.path = parallel.gather(output_folder(output_dir, "masks_"))[0]
        self.left_out: list[Fault] = []  # why the last look at the records made no subject of some
        self._lock = FileLock(self.path / LOCK)  # the system lets go of it when a process dies
        self._records: dict[str, tuple[tuple[int, ...], Record]] = {}
        self._subjects: dict[object, Subject] = {}

    def file(self, name: str, ending: str) -> Path:
        return self.path / f"{name}{ending}"

    def image_of(self, record: Record) -> Path | None:
        """The file of a record's scan, if it is still there."""
        places = () if record.without_scan else (f"{self.path}/{record.name}_image.nii.gz", record.scan)
        return next((Path(place) for place in places if os.path.isfile(place)), None)

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written: {error.strerror}") from error
        try:
            if self._lock.lock_counter == 1:
                settle(self.path)  # what a killed command left
            yield
        finally:
            self._lock.release()

    @contextmanager
    def commit(self) -> Iterator[Draft]:
        """The files that the block drafts take their places together."""
        with self.locked(), committing(self.path) as draft:
            yield draft

    def key(self) -> Key:
        """The folder's own, unless it is read-only, or anonymous: people send those, hidden files and all."""
        with suppress(OSError):
            if (self.path / KEY).exists():
                return Key.inside(self.path)
            if os.access(self.path, os.W_OK) and any(record.scan != WITHHELD for record in self.records()):
                with self.locked():
                    return Key.inside(self.path)
        return Key.outside(self.path)

    def record(self, name: str) -> Record | None:
        """It is read only if it has changed. A damaged one counts as none, so that its scan is done again."""
        path = self.file(name, RECORD_ENDING)
        state = file_state(path)
        if not state:
            return None
        if name not in self._records or self._records[name][0] != state:
            try:
                self._records[name] = state, replace(read_record(path), name=name)
            except NewerFormat:
                raise
            except InputError as error:
                self._records.pop(name, None)
                self.left_out.append(Fault("", f"{error}; segment its scan again"))
                return None
        return self._records[name][1]

    def records(self, names: Iterable[str] | None = None) -> list[Record]:
        """Those of `names` that are there, or else all."""
        if names is None:
            self.left_out = []
            paths = walk(self.path, ending=RECORD_ENDING)
            names = (path.relative_to(self.path).as_posix().removesuffix(RECORD_ENDING) for path in paths)
        return [record for record in map(self.record, names) if record]

    def by_subject(self) -> dict[str, list[Record]]:
        found = defaultdict(list)
        for record in self.records():
            found[record.subject].append(record)
        return dict(found)

    def subjects(self) -> Subjects:
        """Without the outdated. Only those whose files have changed since the last call are measured again."""
        reviews = {path.name: file_state(path) for path in walk(self.path / REVIEW_FOLDER)}
        known, self._subjects = self._subjects, {}
        for name, records in self.by_subject().items():
            outdated = [Fault("", record.outdated, name) for record in records if record.outdated]
            self.left_out += outdated
            if outdated:
                continue
            state = (*((x.name, self._records[x.name][0]) for x in records), reviews.get(review_name(name)))
            paths = [self.file(record.name, RECORD_ENDING) for record in records]
            self._subjects[state] = known.get(state) or make_subject(paths, records, Review.read(self.path, name))
        return Subjects(list(self._subjects.values()))
