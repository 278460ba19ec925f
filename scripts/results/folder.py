"""The folder of results: which scans are finished there, and the subjects that their records add up to."""

import hashlib
import json
import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from .. import __version__, parallel
from ..faults import InputError
from ..files import output_folder, write_json
from ..inference.stored import weights_name
from ..scans.info import find_info
from ..scans.layouts import walk
from ..scans.scan import Entry
from .records import RECORD_ENDING, read_record
from .review import Review, review_path
from .subjects import Subject, Subjects, make_subject

log = logging.getLogger("uavit")


def _state(path: Path) -> tuple[int, ...]:
    """Differs once a file was written again, as each is written anew and then renamed."""
    try:
        stat = path.stat()
    except FileNotFoundError:
        return ()
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


class ResultFolder:
    """Knows what is finished, with these weights and `settings`, and reads the subjects back."""

    def __init__(self, output_dir: object, checkpoint: object = None, settings: object = None) -> None:
        self.path = parallel.gather(output_folder(output_dir, "masks_"))[0]
        self.weights = None if checkpoint is None else weights_name(checkpoint)
        self._made_with = json.dumps([__version__, (self.weights or "").rpartition(" ")[2], settings])
        self.fingerprints: dict[str, str] = {}  # by a scan's name, once `pending` has seen it
        self.tried: set[str] | None = None  # the scans' files that it has seen
        self._lock = FileLock(self.path / ".lock")
        self._records: dict[tuple[Path, tuple[int, ...]], dict[str, Any]] = {}
        self._subjects: dict[object, Subject] = {}

    def file(self, name: str, ending: str) -> Path:
        return self.path / f"{name}{ending}"

    def _fingerprint(self, entries: Sequence[Entry]) -> str:
        """Changes with any of a subject's scans, as they are decided together."""
        files: list[Path | None] = []
        for entry in entries:
            image = Path(entry["image"])
            files += entry["source"].files if "source" in entry else [image]
            files.append(find_info(image if image.is_dir() else image.parent))
        states = [(path.stat().st_size, path.stat().st_mtime_ns) for path in files if path and path.exists()]
        return hashlib.sha256(json.dumps([self._made_with, entries[0]["subject"], states]).encode()).hexdigest()[:16]

    def finished(self, name: str) -> bool:
        files = [self.file(name, ending) for ending in (RECORD_ENDING, "_seg.nii.gz", "_uncertainty.nii.gz")]
        if name not in self.fingerprints or not all(map(Path.is_file, files)):
            return False
        return read_record(files[0]).get("fingerprint") == self.fingerprints[name]

    def pending(self, entries: Sequence[Any]) -> list[Any]:
        """The entries of the subjects that are not finished yet, and the bad ones."""
        subjects = defaultdict(list)
        for entry in (entry for entry in entries if "fault" not in entry):
            subjects[entry["subject"]].append(entry)
        pending, self.tried = [], {entry["image"] for entry in entries if "image" in entry}
        for own in subjects.values():
            names = [entry["name"] for entry in own]
            self.fingerprints |= dict.fromkeys(names, self._fingerprint(own))
            pending += [] if all(map(self.finished, names)) else own
        pending += [entry for entry in entries if "fault" in entry]
        parallel.gather(None)  # no process writes before all have seen the same folder
        if skipped := len(entries) - len(pending):
            log.info("%d of %d scans are already finished, and are skipped.", skipped, len(entries))
        return pending

    def records(self, paths: Sequence[Path]) -> list[dict[str, Any]]:
        """Each with its scan's `name`, which is its file's: a record may have been renamed with its masks."""
        names = (path.relative_to(self.path).as_posix().removesuffix(RECORD_ENDING) for path in paths)
        return [read_record(path) | {"name": name} for path, name in zip(paths, names, strict=True)]

    def write_record(self, record: dict[str, Any]) -> dict[str, Any]:
        stored = {key: value for key, value in record.items() if key != "name"}
        write_json(self.file(record["name"], RECORD_ENDING), stored, indent=None)
        return record

    def image_of(self, record: Mapping[str, Any]) -> Path | None:
        """The file of a record's scan, if it is still there."""
        places = (self.file(record["name"], "_image.nii.gz"), Path(record["scan"]))
        return next((path for path in places if path.is_file() and not record.get("without_scan")), None)

    def put_aside(self, *paths: Path) -> Path:
        """Move files to `.replaced`, where nothing looks for them. Returns the first one's new place."""
        aside = self.path / ".replaced" / time.strftime("%Y-%m-%d_%H-%M-%S")
        for path in paths:
            (aside / path.relative_to(self.path)).parent.mkdir(parents=True, exist_ok=True)
            path.rename(aside / path.relative_to(self.path))
        return aside / paths[0].relative_to(self.path)

    def locked(self) -> FileLock:
        """For whoever edits the results, or writes the table from them."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written: {error.strerror}") from error
        return self._lock

    def subjects(self) -> Subjects:
        """Only the files that have changed since the last call are read again."""
        paths = [path for path in walk(self.path) if path.name.endswith(RECORD_ENDING)]
        states = [(path, _state(path)) for path in paths]
        self._records = {key: self._records.get(key) or self.records([key[0]])[0] for key in states}
        by_subject = defaultdict(list)
        for key, record in self._records.items():
            by_subject[record["subject"]].append(key)
        known, self._subjects = self._subjects, {}
        for name, keys in by_subject.items():
            state = (*keys, _state(review_path(self.path, name)))
            own = [path for path, _ in keys], [self._records[key] for key in keys]
            self._subjects[state] = known.get(state) or make_subject(*own, Review.read(self.path, name))
        return Subjects(list(self._subjects.values()))
