"""The folder of results: masks, uncertainty maps and records, and the subjects that they add up to."""

import hashlib
import json
import logging
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__, parallel
from ..events import CaseEvents
from ..faults import InputError
from ..files import output_folder, write_json
from ..measures.function import Beat, measure_subject
from ..networks.stored import weights_path
from ..scans.info import find_info
from ..scans.labels import read_label
from ..scans.layouts import walk
from ..scans.nifti import save_nifti
from ..scans.reading import read_scan
from ..scans.source import Case
from .engine import CaseEngine
from .records import RECORD_ENDING, mask_digest, read_record

log = logging.getLogger("uavit")


class ResultFolder:
    """Knows what is finished, with these weights and `settings`, and reads the subjects back one at a time."""

    def __init__(self, output_dir: object, checkpoint: object = None, settings: object = None) -> None:
        self.path = parallel.gather(output_folder(output_dir, "masks_"))[0]
        weights = b"" if checkpoint is None else weights_path(checkpoint).read_bytes()
        self._made_with = hashlib.sha256(weights + json.dumps([__version__, settings]).encode()).hexdigest()

    def file(self, case: Case, ending: str) -> Path:
        return self.path / f"{case['name']}{ending}"

    def fingerprint(self, case: Case, *others: Case) -> str:
        """Changes with the scan, and with the `others` of its subject, as they are decided together."""
        files: list[Path | None] = []
        for scan in (case, *others):
            image = Path(scan["image"])
            files += scan["source"].files if "source" in scan else [image]
            files.append(find_info(image if image.is_dir() else image.parent))
        states = [(path.stat().st_size, path.stat().st_mtime_ns) for path in files if path and path.exists()]
        return hashlib.sha256(json.dumps([self._made_with, case["subject"], states]).encode()).hexdigest()[:16]

    def finished(self, case: Case) -> bool:
        files = [self.file(case, ending) for ending in (RECORD_ENDING, "_seg.nii.gz", "_uncertainty.nii.gz")]
        return all(map(Path.is_file, files)) and read_record(files[0]).get("fingerprint") == case["fingerprint"]

    def pending(self, cases: Sequence[Case]) -> list[Case]:
        """The cases of the subjects that are not finished yet."""
        subjects = defaultdict(list)
        for case in (case for case in cases if "fault" not in case):
            subjects[case["subject"]].append(case)
        pending = []
        for scans in subjects.values():
            mark = {"fingerprint": self.fingerprint(*scans)}
            marked = [case | mark for case in scans]
            pending += [] if all(map(self.finished, marked)) else marked
        pending += [case for case in cases if "fault" in case]
        parallel.gather(None)  # no process writes before all have seen the same folder
        if len(pending) < len(cases):
            log.info("%d of %d scans are already finished, and are skipped.", len(cases) - len(pending), len(cases))
        return pending

    def subjects(self) -> "Subjects":
        return Subjects([path for path in walk(self.path) if path.name.endswith(RECORD_ENDING)])


class Subjects:
    """Rows of measurements, most doubtful first. Iterating reads each subject's frames and pictures again."""

    def __init__(self, records: Sequence[Path]) -> None:
        self._records = defaultdict(list)
        for path in records:
            self._records[read_record(path)["subject"]].append(path)
        self.rows = [{"subject": subject} | self._measure(subject)[0] for subject in self._records]
        self.rows.sort(key=lambda row: (not row["warnings"], -(row["doubt"] or 0), row["subject"]))

    def _measure(self, subject: str) -> tuple[dict[str, Any], Beat]:
        return measure_subject([read_record(path) for path in self._records[subject]])

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Beat]]:
        return ((row, self._measure(row["subject"])[1]) for row in self.rows)


class ResultSaver:
    """Writes each case's record, and if it was predicted its mask and uncertainty map, in folders like the scans'.

    The record comes last: it marks the scan as finished.
    """

    def __init__(self, folder: ResultFolder) -> None:
        self.folder = folder

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self._save(engine.state.output))

    def _keep_if_corrected(self, case: Case) -> None:
        mask, record_path = self.folder.file(case, "_seg.nii.gz"), self.folder.file(case, RECORD_ENDING)
        if not mask.exists():
            return
        try:
            record = read_record(record_path)
            found = mask_digest(read_label(mask, None, record["label_order"])[0], record["label_order"])
            predicted = "fingerprint" in record and not record.get("corrected")
            untouched = predicted and found == record["mask_digest"]
        except InputError:
            untouched = False
        if untouched:
            log.info("%s: made again, as the scan, the weights or the settings changed.", mask)
            return
        kept = self.folder.path / ".replaced" / time.strftime("%Y-%m-%d_%H-%M-%S") / mask.relative_to(self.folder.path)
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(mask, kept)
        log.warning("%s was not this program's own mask, and is kept as %s.", mask, kept)

    def _save_volumes(self, case: Case) -> None:
        self._keep_if_corrected(case)
        self.folder.file(case, RECORD_ENDING).unlink(missing_ok=True)
        grid = case["grid"]
        # Three decimals are more than the estimate is worth, and the file is a fraction of the size.
        save_nifti(self.folder.file(case, "_uncertainty.nii.gz"), grid.to_file(np.round(case["uncertainty"], 3)), grid)
        save_nifti(self.folder.file(case, "_seg.nii.gz"), case["pred"][0], grid)
        if "source" in case:  # no viewer would lay a NIfTI mask on these files in the same order
            save_nifti(
                self.folder.file(case, "_image.nii.gz"),
                grid.to_file(read_scan(Path(case["path"]), case["source"]).voxels),
                grid,
            )

    def _save(self, case: Case) -> None:
        if "pred" in case:
            if self.folder.finished(case):  # it was predicted again only for its subject's other scans
                return
            self._save_volumes(case)
            case["record"]["fingerprint"] = case["fingerprint"]
        write_json(self.folder.file(case, RECORD_ENDING), case["record"])
