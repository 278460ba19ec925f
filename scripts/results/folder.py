"""The folder of results: which scans are finished there, and the subjects that their records add up to."""

import hashlib
import json
import logging
import os
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from .. import __version__, parallel
from ..faults import InputError, NewerFormat, parse_bool, raise_faults
from ..files import output_folder, weights_name, write_json
from ..scans import archives
from ..scans.formats.nrrd import data_files
from ..scans.info import find_info
from ..scans.reading import check_header, info_folder
from ..scans.scan import Entry
from ..scans.walking import walk
from .identity import WITHHELD, Claims, is_gone, pseudonymised
from .masks import AUTOMATIC_ENDING
from .records import RECORD_ENDING, read_record
from .review import REVIEW_FOLDER, Review, review_name
from .subjects import Subject, Subjects, make_subject
from .table import TABLES

log = logging.getLogger("uavit")

_ENDINGS = (RECORD_ENDING, "_seg.nii.gz", "_uncertainty.nii.gz", "_image.nii.gz", AUTOMATIC_ENDING)
OTHER_WEIGHTS = "made with other weights, or by an earlier uavit, than the latest results here"


def _state(path: Path) -> tuple[int, ...]:
    """Differs once a file was written again, as each is written anew and then renamed."""
    try:
        stat = path.stat()
    except OSError:
        return ()
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def _with_any_fault(entry: Entry) -> Mapping[str, Any]:
    """Of those that its header alone shows."""
    try:
        check_header(Path(entry["image"]), entry.get("source"))
    except InputError as error:
        return {**entry, "fault": str(error)}
    return entry


class ResultFolder:
    """Knows what is finished, with these weights and `settings`, and reads the subjects back."""

    def __init__(
        self, output_dir: object, checkpoint: object = None, settings: object = None, anonymous: object = False
    ) -> None:
        self.anonymous = parse_bool("anonymous", anonymous)
        self.path = parallel.gather(output_folder(output_dir, "masks_"))[0]
        self.weights = None if checkpoint is None else weights_name(checkpoint)
        self._made_with = json.dumps([__version__, (self.weights or "").rpartition(" ")[2], settings])
        self.fingerprints: dict[str, str] = {}  # by a scan's name, once `pending` has seen it
        self.tried: set[str] | None = None  # the scans' files that it has seen
        self._lock = FileLock(self.path / ".lock")
        self._records: dict[tuple[Path, tuple[int, ...]], dict[str, Any]] = {}
        self._subjects: dict[object, Subject] = {}
        self._orphans: dict[str, list[dict[str, Any]]] = defaultdict(list)  # by the voxels of a source that is gone
        self.claimed: list[Entry] = []  # what `pending` has seen, under the names that they have here
        self.damaged: list[str] = []  # the causes for which the last look at the records left some out

    def file(self, name: str, ending: str) -> Path:
        return self.path / f"{name}{ending}"

    def _fingerprint(self, entries: Sequence[Entry]) -> str:
        """Changes with any of a subject's scans, as they are decided together."""
        files: list[Path | None] = []
        for entry in entries:
            image = Path(entry["image"])
            files += entry["source"].files if "source" in entry else [image, *data_files(image)]
            files.append(find_info(info_folder(image, entry.get("source"))))
        states = [_state(archives.on_disk(path))[1:] for path in files if path]
        return hashlib.sha256(json.dumps([self._made_with, entries[0]["subject"], states]).encode()).hexdigest()[:16]

    def finished(self, name: str) -> bool:
        files = [self.file(name, ending) for ending in _ENDINGS[:3]]
        if name not in self.fingerprints or not all(map(os.path.isfile, files)):
            return False
        return (self._record(files[0], _state(files[0])) or {}).get("fingerprint") == self.fingerprints[name]

    def _refuse_foreign_files(self, entries: Sequence[Entry], recorded: Mapping[str, Any]) -> None:
        """Each of uavit's masks has an uncertainty map beside it, and each of its tables a record."""
        names = (x["name"] for x in entries if "fingerprint" not in recorded.get(x["name"], ()))
        bare = (name for name in names if not os.path.exists(self.file(name, "_uncertainty.nii.gz")))
        files = [self.file(name, ending) for name in bare for ending in ("_seg.nii.gz", "_image.nii.gz")]
        if not recorded and not self.damaged and not (self.path / ".lock").exists():
            files += [self.path / name for name in (*TABLES, "report.html")]
        cause = "it is not uavit's own, and would be overwritten; choose another --output_dir"
        raise_faults([f"{path}: {cause}" for path in files if os.path.exists(path)][:5])
        if self.anonymous and any(record["scan"] != WITHHELD for record in recorded.values()):
            raise InputError(f"{self.path}: holds results that are not anonymous; choose another --output_dir")

    def _retire(self, record: Mapping[str, Any], reason: str) -> None:
        kept = self.put_aside(*filter(Path.exists, (self.file(record["name"], ending) for ending in _ENDINGS)))
        log.warning("Warning: the result %s %s, and is kept in %s.", record["name"], reason, kept.parent)

    def _flag(self, record: dict[str, Any], flag: str, holds: bool = True) -> None:
        if holds != (flag in record["flags"]):
            self.write_record(record | {"flags": [own for own in record["flags"] if own != flag] + [flag] * holds})

    def claim(self, entries: Sequence[Entry]) -> list[list[Entry]]:
        """By subject, under the names that they have here. Results that they make stale are put aside."""
        subjects = defaultdict(list)
        for entry in entries:
            subjects[entry["subject"]].append(entry)
        found = [pseudonymised(own) if self.anonymous else own for own in subjects.values()]
        stored = {record["name"]: record for record in self._stored().values()}
        claims = Claims(list(stored.values()), found)
        self._refuse_foreign_files([entry for own in claims.subjects for entry in own], stored)
        for name, own in zip(subjects, claims.subjects, strict=True):
            if own[0]["subject"] != name:
                log.info("%s goes by %s in %s.", own[0]["image"], own[0]["subject"], self.path)
        parallel.gather(None)  # no process writes before all have seen the same folder
        for record in claims.stale if parallel.rank() == 0 else ():
            self._retire(stored.pop(record["name"]), "no longer belongs to its subject's scans")
        for record in claims.moved if parallel.rank() == 0 else ():
            stored[record["name"]] = self.write_record(record)
        names = {entry["name"] for own in claims.subjects for entry in own}
        for record in (record for record in stored.values() if "fingerprint" in record and parallel.rank() == 0):
            own_weights = (record.get("made", {}).get("weights") or "").rpartition(" ")[2]
            if self.weights and (record["name"] not in names or OTHER_WEIGHTS in record["flags"]):
                self._flag(record, OTHER_WEIGHTS, own_weights != self.weights.rpartition(" ")[2])
            if record["name"] not in names and is_gone(record):
                self._orphans[record.get("scan_digest", "")].append(record)
        return claims.subjects

    def retire_copies(self, name: str, digest: str) -> None:
        """The results that the scan `name` had before it was renamed. One that a person has worked on is flagged."""
        for record in self._orphans.pop(digest, ()):
            if "edited" in record or Review.read(self.path, record["subject"]).history:
                self._flag(record, f"its scan is now {name}, which has a result too")
            elif self.file(record["name"], RECORD_ENDING).exists():
                self._retire(record, f"is of the scan that is now {name}")

    def pending(self, entries: Sequence[Any]) -> list[Any]:
        """The entries of the subjects that are not finished yet, and the bad ones, which are named at once."""
        bad, self.tried = [x for x in entries if "fault" in x], {x["image"] for x in entries if "image" in x}
        subjects, pending = self.claim([entry for entry in entries if "fault" not in entry]), []
        self.claimed = [entry for own in subjects for entry in own]
        for own in subjects:
            names = [entry["name"] for entry in own]
            self.fingerprints |= dict.fromkeys(names, self._fingerprint(own))
            pending += [] if all(map(self.finished, names)) else own
        parallel.gather(None)
        if skipped := len(self.claimed) - len(pending):
            log.info("%d of %d scans are already finished, and are skipped.", skipped, len(entries))
        checked = [*bad, *map(_with_any_fault, pending)]
        for fault in (entry["fault"] for entry in checked if "fault" in entry and len(checked) > 1):
            log.warning("Warning: passed over: %s", fault)
        return checked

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
        places = () if record.get("without_scan") else (f"{self.path}/{record['name']}_image.nii.gz", record["scan"])
        return next((Path(place) for place in places if os.path.isfile(place)), None)

    def put_aside(self, *paths: Path) -> Path:
        """Move files to `.replaced`, where nothing looks for them. Returns the first one's new place."""
        times = (self.path / ".replaced" / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}{f'_{n}' * (n > 1)}" for n in count(1))
        aside = next(x for x in times if not any((x / path.relative_to(self.path)).exists() for path in paths))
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

    def _record(self, path: Path, state: tuple[int, ...]) -> dict[str, Any] | None:
        """It is read only if it has changed. A damaged one counts as none, so that its scan is done again."""
        try:
            if (path, state) not in self._records:
                self._records[path, state] = self.records([path])[0]
            return self._records[path, state]
        except NewerFormat:
            raise
        except InputError as error:
            self.damaged.append(f"{error}; segment its scan again")
            return None

    def _stored(self) -> dict[tuple[Path, tuple[int, ...]], dict[str, Any]]:
        self.damaged = []
        keys = [(path, _state(path)) for path in walk(self.path, ending=RECORD_ENDING)]
        self._records = {key: record for key in keys if (record := self._record(*key))}
        return self._records

    def subjects(self) -> Subjects:
        """Only those whose files have changed since the last call are measured again."""
        by_subject = defaultdict(list)
        for key, record in self._stored().items():
            by_subject[record["subject"]].append(key)
        reviews = {path.name: _state(path) for path in walk(self.path / REVIEW_FOLDER)}
        known, self._subjects = self._subjects, {}
        for name, keys in by_subject.items():
            state = (*keys, reviews.get(review_name(name)))
            own = [path for path, _ in keys], [self._records[key] for key in keys]
            self._subjects[state] = known.get(state) or make_subject(*own, Review.read(self.path, name))
        return Subjects(list(self._subjects.values()))


def open_results(folder: object) -> ResultFolder:
    results = ResultFolder(folder)
    if not results.path.is_dir() or not results.subjects().rows:
        raise InputError(f"{folder}: holds no results; name the --output_dir of uavit segment")
    return results
