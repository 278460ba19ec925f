"""A results folder's files: its lock, its automatic results and its logs."""

import json
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ..core import parallel
from ..core.faults import Fault, InputError, NewerFormat, WriteFailed
from ..core.files import file_state, output_folder, read_json, versioned
from ..measures.reference import Range
from ..scans.names import subjects_of
from ..scans.walking import walk
from .automatic import read_automatic
from .commits import COMMIT, commit, settle
from .log import Log, read_log
from .result import AUTOMATIC, IMAGE, MASK, RECORD, RECORD_FORMAT, Result, read_result, result_bytes

LOCK = ".lock"
ACCEPTED = "accepted.json"
RANGES, RANGES_FORMAT = "normal_ranges.json", 1


class OlderFormat(InputError):
    """A record that an earlier uavit wrote, and that is still to be converted."""


class Folder:
    """Making one writes nothing. Whoever changes the folder holds its lock from looking to writing."""

    def __init__(self, output_dir: str | Path | None) -> None:
        self.given = parallel.gather(output_folder(output_dir, "masks_"))[0]
        self.path = self.given  # or a converted copy, if that is read-only and of an earlier uavit
        self.damaged: list[Fault] = []  # why the last listing gave no result for some records
        self._lock = FileLock(self.path / LOCK)  # the system lets go of it when a process dies
        self._results: dict[str, tuple[tuple[int, ...], Result]] = {}
        self._unconverted: dict[str, tuple[tuple[int, ...], str]] = {}  # why, by name

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """Another process gets the folder anew."""
        return type(self), (self.given,)

    def file(self, name: str, ending: str) -> Path:
        return self.path / f"{name}{ending}"

    def image_of(self, result: Result) -> Path | None:
        """The file of a result's scan, if it is still there."""
        places = (self.file(result.name, IMAGE), result.source.place)
        return next((Path(place) for place in places if place and os.path.isfile(place)), None)

    def mask_of(self, result: Result) -> Path:
        path, imported = self.file(result.name, MASK), result.imported
        return Path(imported.files[0]) if imported and imported.stands_in and not path.exists() else path

    def sources(self) -> list[Path]:
        """The files that a copy or an export is made of."""
        results = self.results()
        files = [self.file(result.name, ending) for result in results for ending in (RECORD, MASK, IMAGE)]
        return [*files, *filter(None, map(self.image_of, results))]

    @property
    def read_only(self) -> bool:
        return any(os.path.exists(path) and not os.access(path, os.W_OK) for path in (self.given, self.given / LOCK))

    def refuse_if_read_only(self) -> None:
        if self.read_only:
            raise InputError(f"{self.given}: cannot be written: it is read-only; make it writable, or work on a copy")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A read-only folder needs no lock."""
        with ExitStack() as held:
            if not self.read_only:
                try:
                    held.enter_context(self._lock)
                except OSError as error:
                    raise WriteFailed(f"cannot be written: {error.strerror}", self.path) from error
                if self._lock.lock_counter == 1:
                    settle(self.path)  # what a killed command left
            elif (self.path / COMMIT).is_dir():
                raise InputError(f"{self.path}: it is read-only, and a change to it is unfinished; work on a copy")
            yield

    def commit(self, files: Mapping[str, bytes], aside: Collection[str] = ()) -> Path:
        """See `commits.commit`."""
        self.refuse_if_read_only()
        with self.locked():
            return commit(self.path, files, aside)

    def update(self, result: Result) -> None:
        """Write a result's record again. A read-only folder only remembers it."""
        if not self.read_only:
            self.commit({result.name + RECORD: result_bytes(result)})
        self._results[result.name] = file_state(self.file(result.name, RECORD)), result

    def own_ranges(self) -> tuple[Range, ...] | None:
        """A lab's normal ranges, if they replace the shipped ones here."""
        if not (path := self.path / RANGES).is_file():
            return None
        stored = versioned(read_json(path), path, "table of normal ranges", RANGES_FORMAT)
        try:
            return tuple(Range(column, sex, float(low), float(high)) for column, sex, low, high in stored["ranges"])
        except (LookupError, TypeError, ValueError) as error:
            raise InputError("not a whole table; delete it, or give --reference again", path) from error

    def keep_ranges(self, ranges: Sequence[Range] | None) -> None:
        """None leaves those that it has."""
        if ranges:
            self.commit({RANGES: json.dumps({"format_version": RANGES_FORMAT, "ranges": ranges}).encode()})

    def log(self, subject: str) -> Log:
        return read_log(self.path, subject)

    def result(self, name: str) -> Result | None:
        """It is read only if its file has changed. A damaged one raises `InputError`."""
        path = self.file(name, RECORD)
        if not (state := file_state(path)):
            return None
        if name not in self._results or self._results[name][0] != state:
            stored = versioned(read_json(path), path, "record", RECORD_FORMAT)
            if stored["format_version"] < RECORD_FORMAT:
                raise OlderFormat(f"{path}: it is of an earlier uavit")
            self._results[name] = state, read_result(stored, name, path)
        return self._results[name][1]

    def readable(self, name: str) -> Result | None:
        """A damaged result counts as none here, so that it is made again."""
        with suppress(InputError):
            return self.result(name)
        return None

    def has_automatic(self, name: str) -> bool:
        with suppress(InputError):
            return bool(read_automatic(self.file(name, AUTOMATIC)))
        return False

    def _convert(self, names: list[str]) -> None:
        from ..upgrade.results import convert_results  # which is made of this package

        if self.read_only and self.path == self.given:
            self._copy = tempfile.TemporaryDirectory(prefix="uavit-")
            self.path = shutil.copytree(self.given, Path(self._copy.name, "results"), copy_function=shutil.copyfile)
            for folder in (self.path, *filter(Path.is_dir, self.path.rglob("*"))):
                folder.chmod(0o700)
        with self.locked():
            for name, cause in convert_results(self.path, names).items():
                self._unconverted[name] = file_state(self.file(name, RECORD)), cause

    def _read_all(self, names: list[str]) -> tuple[list[Result], dict[str, InputError]]:
        results, errors = list[Result](), {}
        for name in names:
            try:
                results += filter(None, [self.result(name)])
            except NewerFormat:
                raise
            except InputError as error:
                errors[name] = error
        return results, errors

    def results(self) -> list[Result]:
        """Lists the folder. Results of an earlier uavit are converted, and damaged ones go to `damaged`."""
        names = [path.relative_to(self.path).as_posix().removesuffix(RECORD) for path in walk(self.path, ending=RECORD)]
        results, errors = self._read_all(names)
        older = [name for name, error in errors.items() if isinstance(error, OlderFormat)]
        if any(self._unconverted.get(name, ((),))[0] != file_state(self.file(name, RECORD)) for name in older):
            self._convert(older)
            results, errors = self._read_all(names)
        self.damaged = []
        for name, error in errors.items():
            is_older = isinstance(error, OlderFormat) and name in self._unconverted
            cause = self._unconverted[name][1] if is_older else f"{error}; segment its scan again"
            self.damaged.append(self.fault(cause, self._subject_of(name, results)))
        return results

    def by_subject(self) -> dict[str, list[Result]]:
        found = defaultdict(list)
        for result in self.results():
            found[result.subject].append(result)
        return dict(found)

    def fault(self, cause: object, subject: str) -> Fault:
        """Why a subject has no numbers, in words that hold no path to this folder."""
        return Fault("", str(cause).replace(f"{self.path}{os.sep}", ""), subject)

    def _subject_of(self, name: str, results: list[Result]) -> str:
        """Whose a damaged record is likely to be, by its name alone."""
        scans = [self.path / f"{other}.nii" for other in (name, *(result.name for result in results))]
        likely = subjects_of(scans, self.path)
        namesakes = (
            result for result, scan in zip(results, scans[1:], strict=True) if likely[scan] == likely[scans[0]]
        )
        return next((result.subject for result in namesakes), likely[scans[0]])

    @property
    def anonymous(self) -> bool:
        """It is a shared copy."""
        return any(result.anonymous for result in self.results())

    def refuse_if_anonymous(self) -> None:
        if self.anonymous:
            raise InputError(
                f"{self.given}: holds anonymous results, and these would have names; choose another folder"
            )
