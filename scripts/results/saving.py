"""Writing a prediction's files."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..anatomy import Structures
from ..events import CaseEvents
from ..faults import InputError
from ..inference.engine import CaseEngine
from ..inference.prediction import Prediction
from ..scans.formats.nifti import save_nifti
from ..scans.scan import Scan
from .folder import ResultFolder
from .masks import AUTOMATIC_ENDING, Automatic, StoredMask, remeasured, write_automatic
from .records import RECORD_ENDING, source_of
from .review import Review, review_path

log = logging.getLogger("uavit")


def _compact(voxels: np.ndarray) -> np.ndarray:
    """As 16-bit integers, which most scanners store, if they give back the very bytes that its digest is of."""
    with np.errstate(invalid="ignore"):
        whole = voxels.astype(np.int16)
    same = all(own.astype(frame.dtype).tobytes() == frame.tobytes() for own, frame in zip(whole, voxels, strict=True))
    return whole if same else voxels


class ResultSaver:
    """Writes each scan's record, and if it was predicted its masks and uncertainty map, in folders like the scans'.

    The record comes last: it marks the scan as finished. What a person has edited or accepted is never replaced while
    its scan stays the same.
    """

    def __init__(self, folder: ResultFolder) -> None:
        self.folder = folder

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, self._save)

    def _save(self, engine: CaseEngine) -> None:
        engine.state.record = self.save(engine.state.output, engine.state.record)

    def _earlier(self, name: str) -> dict[str, Any] | None:
        """The record of the mask that is there now, if this program predicted it."""
        try:
            [record] = self.folder.records([self.folder.file(name, RECORD_ENDING)])
            stored = StoredMask.read(self.folder.path, record)
            return remeasured(record, stored.mask, stored.grid, stored.automatic) if "fingerprint" in record else None
        except InputError:
            return None

    def _is_same_scan(self, scan: Scan, record: dict[str, Any]) -> bool:
        if "scan_digest" in record:
            return record["scan_digest"] == scan.digest
        made = self.folder.file(scan.name, "_uncertainty.nii.gz")  # earlier releases kept no digest
        unchanged = made.exists() and scan.path.exists() and scan.path.stat().st_mtime <= made.stat().st_mtime
        return unchanged and record["scan"] == str(scan.path.resolve())

    def _kept(self, scan: Scan) -> dict[str, Any] | None:
        """The record of a result that is to stay. Any other that a person made is put aside."""
        if not (mask := self.folder.file(scan.name, "_seg.nii.gz")).exists():
            return None
        earlier = self._earlier(scan.name)
        if earlier and "edited" not in earlier and not Review.read(self.folder.path, scan.subject).history:
            log.info("%s: made again, as the scan, the weights or the settings changed.", mask)
        elif earlier and self._is_same_scan(scan, earlier):
            log.info("%s: reviewed, and so kept as it is.", mask)
            return earlier | {"facts": scan.facts} | source_of(scan)
        else:
            others = (self.folder.file(scan.name, AUTOMATIC_ENDING), review_path(self.folder.path, scan.subject))
            kept = self.folder.put_aside(mask, *filter(Path.exists, others))
            log.warning("%s was not this program's own mask of this scan, and is kept as %s.", mask, kept)
        return None

    def _save_volumes(self, prediction: Prediction, structures: Structures) -> None:
        assert prediction.uncertainty is not None and prediction.file_mask is not None
        scan, grid = prediction.scan, prediction.scan.grid
        self.folder.file(scan.name, RECORD_ENDING).unlink(missing_ok=True)

        def write(kind: str, array: np.ndarray) -> None:
            save_nifti(self.folder.file(scan.name, f"_{kind}.nii.gz"), array, grid)

        with ThreadPoolExecutor(1) as other_core:  # compressing holds no lock of Python's
            # No viewer would lay a NIfTI mask on these files in the same order, or find them.
            copied = scan.source or scan.anonymous or not scan.path.is_file()
            image = copied and other_core.submit(write, "image", grid.to_file(_compact(scan.voxels)))
            uncertainty = grid.to_file(prediction.uncertainty)
            # Three decimals are more than the estimate is worth, and the file is a fraction of the size.
            write("uncertainty", uncertainty.round(3, out=uncertainty))
            write("seg", prediction.file_mask)
            mask, values = grid.to_stack(prediction.file_mask), prediction.anatomy.structures.values_in(structures)
            guess = 0 * mask if prediction.guess is None else values[prediction.guess]
            write_automatic(self.folder.file(scan.name, ""), Automatic(mask, guess))
        if isinstance(image, Future):
            image.result()

    def save(self, prediction: Prediction, record: dict[str, Any] | None) -> dict[str, Any] | None:
        """Returns the record as it was stored, or None if this prediction was not."""
        scan = prediction.scan
        if prediction.file_mask is None:
            return record and self.folder.write_record(record | {"name": scan.name})
        if self.folder.finished(scan.name):  # it was predicted again only for its subject's other scans
            return None
        marks = {"name": scan.name, "fingerprint": self.folder.fingerprints.get(scan.name)}
        if kept := self._kept(scan):
            self.folder.write_record(kept | marks)
            return None
        self._save_volumes(prediction, Structures(record["label_order"]) if record else prediction.anatomy.structures)
        self.folder.retire_copies(scan.name, scan.digest)
        made = {"date": time.strftime("%Y-%m-%d %H:%M"), "weights": self.folder.weights, "uavit": __version__}
        return record and self.folder.write_record(record | marks | {"made": made})
