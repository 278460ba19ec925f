"""Writing a prediction's files."""

import logging
import shutil
import time
from typing import Any

import numpy as np

from ..anatomy import Structures
from ..events import CaseEvents
from ..faults import InputError
from ..files import write_json
from ..inference.engine import CaseEngine
from ..inference.prediction import Prediction
from ..scans.formats.nifti import save_nifti
from ..scans.labels import read_label
from .folder import ResultFolder
from .records import RECORD_ENDING, mask_digest, read_record

log = logging.getLogger("uavit")


class ResultSaver:
    """Writes each scan's record, and if it was predicted its mask and uncertainty map, in folders like the scans'.

    The record comes last: it marks the scan as finished.
    """

    def __init__(self, folder: ResultFolder) -> None:
        self.folder = folder

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self.save(engine.state.output, engine.state.record))

    def _keep_if_corrected(self, name: str) -> None:
        mask, record_path = self.folder.file(name, "_seg.nii.gz"), self.folder.file(name, RECORD_ENDING)
        if not mask.exists():
            return
        try:
            record = read_record(record_path)
            structures = Structures(record["label_order"])
            found = mask_digest(read_label(mask, None, structures).values, structures)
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

    def _save_volumes(self, prediction: Prediction) -> None:
        assert prediction.uncertainty is not None and prediction.file_mask is not None
        scan, grid = prediction.scan, prediction.scan.grid
        self._keep_if_corrected(scan.name)
        self.folder.file(scan.name, RECORD_ENDING).unlink(missing_ok=True)
        # Three decimals are more than the estimate is worth, and the file is a fraction of the size.
        volumes = {"uncertainty": grid.to_file(np.round(prediction.uncertainty, 3)), "seg": prediction.file_mask}
        if scan.source:  # no viewer would lay a NIfTI mask on these files in the same order
            volumes["image"] = grid.to_file(scan.voxels)
        for kind, array in volumes.items():
            save_nifti(self.folder.file(scan.name, f"_{kind}.nii.gz"), array, grid)

    def save(self, prediction: Prediction, record: dict[str, Any] | None) -> None:
        name, marks = prediction.scan.name, {}
        if prediction.file_mask is not None:
            if self.folder.finished(name):  # it was predicted again only for its subject's other scans
                return
            self._save_volumes(prediction)
            marks["fingerprint"] = self.folder.fingerprints.get(name)
        if record:
            write_json(self.folder.file(name, RECORD_ENDING), record | marks)
