"""The folder of results as a store: its records, the subjects that they add up to, its lock and its commits."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from ..core import parallel
from ..core.faults import Fault, InputError, NewerFormat
from ..core.files import output_folder
from ..core.modes import Sources, made_of, make_folder, open_to_readers
from ..export.anonymous import WITHHELD, kept_anonymous
from ..export.keys import KEY, Key
from ..measures.record import Record
from ..scans.names import subjects_of
from ..scans.walking import walk
from .commits import COMMIT, MADE_OF, Draft, committing, settle
from .review import REVIEW_FOLDER, Review, review_name
from .sources import file_state
from .stored_records import RECORD_ENDING, read_record
from .subjects import Subject, Subjects, make_subject

LOCK = ".lock"


def _subject_of(folder: Path, name: str, records: list[Record]) -> str:
    """Whose a damaged record is likely to be, by its name alone."""
    likely = subjects_of([folder / f"{own}.nii" for own in (name, *(record.name for record in records))], folder)
    own = likely[folder / f"{name}.nii"]
    return next((record.subject for record in records if likely[folder / f"{record.name}.nii"] == own), own)


class ResultFolder:
    """Making one writes nothing. Whoever changes the folder holds its lock from looking to writing."""

    def __init__(self, output_dir: str | Path | None) -> None:
        self.path = parallel.gather(output_folder(output_dir, "masks_"))[0]
        self.left_out: list[Fault] = []  # why the last look at the records made no subject of some
        self.scans = Sources((), self.path)  # those that are being segmented into it
        self._lock = FileLock(self.path / LOCK)  # the system lets go of it when a process dies
        self._records: dict[str, tuple[tuple[int, ...], Record]] = {}
        self._has_names = False
        self._listed: list[str] | None = None  # the records' names, during `one_look`
        self._damaged: dict[str, str] = {}  # why each record could not be read
        self._subjects: dict[object, Subject] = {}

    def file(self, name: str, ending: str) -> Path:
        return self.path / f"{name}{ending}"

    def image_of(self, record: Record) -> Path | None:
        """The file of a record's scan, if it is still there."""
        places = () if record.without_scan else (f"{self.path}/{record.name}_image.nii.gz", record.scan)
        return next((Path(place) for place in places if os.path.isfile(place)), None)

    def results(self) -> Iterator[Path]:
        """The files that all else here is made of."""
        return walk(self.path, ending=MADE_OF)

    def sources_of(self, record: Record) -> Sources:
        """What a file that shows one result is made of."""
        own = (self.file(record.name, ending) for ending in MADE_OF)
        return Sources([*own, *(self.path / name for name in (record.scan, record.mask_file) if name)], self.path)

    @property
    def read_only(self) -> bool:
        return any(os.path.exists(path) and not os.access(path, os.W_OK) for path in (self.path, self.path / LOCK))

    def refuse_if_read_only(self) -> None:
        if self.read_only:
            raise InputError(f"{self.path}: cannot be written: it is read-only; make it writable, or work on a copy")

    def _acquire(self) -> None:
        try:
            make_folder(self.path)
            if not (self.path / LOCK).exists():
                (self.path / LOCK).touch()
                open_to_readers(self.path / LOCK)
            self._lock.acquire()
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written: {error.strerror}") from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        """What the block writes is no more open than the results or the `scans`. A read-only folder needs no lock."""
        with made_of(Sources(self.results(), self.path), self.scans), ExitStack() as held:
            if not self.read_only:
                self._acquire()
                held.callback(self._lock.release)
                if self._lock.lock_counter == 1:
                    settle(self.path)  # what a killed command left
            elif (self.path / COMMIT).is_dir():
                raise InputError(f"{self.path}: it is read-only, and a change to it is unfinished; work on a copy")
            yield

    @contextmanager
    def _commit_in_memory(self) -> Iterator[Draft]:
        """Records that were only measured again need not be stored."""
        with tempfile.TemporaryDirectory(prefix="uavit-") as scratch:
            yield (draft := Draft(self.path, Path(scratch)))
            if draft.moves or not all(path.name.endswith(RECORD_ENDING) for path in draft.files()):
                self.refuse_if_read_only()
        for record in draft.records:
            self._records[record.name] = file_state(self.file(record.name, RECORD_ENDING)), record
            self._subjects = {}

    @contextmanager
    def commit(self) -> Iterator[Draft]:
        """The files that the block drafts take their places together."""
        with self.locked(), self._commit_in_memory() if self.read_only else committing(self.path, self.scans) as draft:
            yield draft
            if any(record.scan != WITHHELD for record in draft.records):
                self.refuse_if_anonymous()

    @property
    def anonymous(self) -> bool:
        """It holds results, and all of them are."""
        if self._has_names:
            return False
        scans = {record.scan for record in self.records(self._names())}
        self._has_names = bool(scans - {WITHHELD})
        return scans == {WITHHELD}

    def refuse_if_anonymous(self) -> None:
        if self.anonymous:
            raise InputError(
                f"{self.path}: holds anonymous results, and these would have names; segment with --anonymous, or "
                "choose another --output_dir"
            )

    def key(self) -> Key:
        """The folder's own, unless it is read-only, or anonymous: people send those, hidden files and all."""
        with suppress(OSError):
            if (self.path / KEY).exists():
                return Key.inside(self.path)
            if not self.read_only and not self.anonymous:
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
                self._records[name] = state, kept_anonymous(replace(read_record(path), name=name))
            except NewerFormat:
                raise
            except InputError as error:
                self._records.pop(name, None)
                self._damaged[name] = f"{error}; segment its scan again".replace(f"{self.path}{os.sep}", "")
                return None
        return self._records[name][1]

    def _names(self) -> list[str]:
        if self._listed is not None:
            return self._listed
        paths, depth = walk(self.path, ending=RECORD_ENDING), len(self.path.parts)
        return ["/".join(path.parts[depth:]).removesuffix(RECORD_ENDING) for path in paths]

    @contextmanager
    def one_look(self) -> Iterator[None]:
        """The lock, for a block that adds no result. The folder is then listed only once."""
        with self.locked():
            outer, self._listed = self._listed, self._names()
            try:
                yield
            finally:
                self._listed = outer

    def records(self, names: Iterable[str] | None = None) -> list[Record]:
        """Those of `names` that are there, or else all."""
        if names is not None:
            return [record for record in map(self.record, names) if record]
        self._damaged = {}
        records = self.records(self._names())
        self.left_out = [
            Fault("", cause, _subject_of(self.path, name, records)) for name, cause in self._damaged.items()
        ]
        return records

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
            try:
                self._subjects[state] = known.get(state) or make_subject(paths, records, Review.read(self.path, name))
            except NewerFormat:
                raise
            except InputError as error:
                self.left_out.append(Fault("", str(error).replace(f"{self.path}{os.sep}", ""), name))
        return Subjects(list(self._subjects.values()))
