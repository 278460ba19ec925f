"""The folder of results: which scans are finished there, and the subjects that their records add up to."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .. import __version__, parallel
from ..files import output_folder
from ..inference.stored import weights_path
from ..measures.beat import Beat
from ..measures.subjects import measure_subject
from ..scans.info import find_info
from ..scans.layouts import walk
from ..scans.scan import Entry
from .records import RECORD_ENDING, read_record

log = logging.getLogger("uavit")


class ResultFolder:
    """Knows what is finished, with these weights and `settings`, and reads the subjects back one at a time."""

    def __init__(self, output_dir: object, checkpoint: object = None, settings: object = None) -> None:
        self.path = parallel.gather(output_folder(output_dir, "masks_"))[0]
        weights = b"" if checkpoint is None else weights_path(checkpoint).read_bytes()
        self._made_with = hashlib.sha256(weights + json.dumps([__version__, settings]).encode()).hexdigest()
        self.fingerprints: dict[str, str] = {}  # by a scan's name, once `pending` has seen it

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
        pending = []
        for own in subjects.values():
            names = [entry["name"] for entry in own]
            self.fingerprints |= dict.fromkeys(names, self._fingerprint(own))
            pending += [] if all(map(self.finished, names)) else own
        pending += [entry for entry in entries if "fault" in entry]
        parallel.gather(None)  # no process writes before all have seen the same folder
        if skipped := len(entries) - len(pending):
            log.info("%d of %d scans are already finished, and are skipped.", skipped, len(entries))
        return pending

    def subjects(self) -> "Subjects":
        return Subjects([path for path in walk(self.path) if path.name.endswith(RECORD_ENDING)])


class Subjects:
    """Rows of measurements: the flagged first, and then by doubt. Iterating reads each one's frames again."""

    def __init__(self, records: Sequence[Path]) -> None:
        self._records = defaultdict(list)
        self.structures: list[str] = []  # all that were measured in any of them
        for path in records:
            record = read_record(path)
            self._records[record["subject"]].append(path)
            self.structures += [name for name in record["structures"] if name not in self.structures]
        self.rows = [{"subject": subject} | self._measure(subject)[0] for subject in self._records]
        self.rows.sort(key=lambda row: (not row["warnings"], -(row["doubt"] or 0), row["subject"]))

    def _measure(self, subject: str) -> tuple[dict[str, Any], Beat]:
        return measure_subject([read_record(path) for path in self._records[subject]])

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Beat]]:
        return ((row, self._measure(row["subject"])[1]) for row in self.rows)
