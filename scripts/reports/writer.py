"""The handler that reports on a folder's results."""

import logging
from collections.abc import Sequence
from typing import Any

from .. import parallel
from ..events import CaseEvents
from ..inference.prediction import Prediction
from ..results.folder import ResultFolder
from ..results.subjects import Subjects
from ..results.unread import Fault
from .report import write_report
from .views import write_images

log = logging.getLogger("uavit")

MOST_DOUBTED = 5


class ReportWriter:
    """Writes the tables and the report for every subject in `folder`, and names the files that failed."""

    def __init__(self, folder: ResultFolder) -> None:
        self.folder = folder

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self.draw(engine.state.output, engine.state.record))
        if parallel.rank() == 0:
            engine.add_event_handler(CaseEvents.ALL_READY, lambda: self._finish(engine.state.faults))

    def draw(self, prediction: Prediction, record: dict[str, Any] | None) -> None:
        """A new result's images, while its scan is at hand."""
        if record and "name" in record and prediction.uncertainty is not None:
            scan = prediction.scan
            write_images(self.folder.path, record, scan.grid, prediction.mask, scan.voxels, prediction.uncertainty)

    def write(self, faults: Sequence[Fault] = ()) -> Subjects:
        return write_report(self.folder, faults)

    def _finish(self, faults: Sequence[Fault]) -> None:
        subjects = self.write(faults)
        for cause in self.folder.damaged:
            log.warning("Warning: %s.", cause)
        for record in (record for subject in subjects.by_name.values() for record in subject.records):
            if "fingerprint" in record and not self.folder.image_of(record):
                log.warning("Warning: the scan of %s has moved: it is no longer at %s.", record["name"], record["scan"])
        flagged = sum(bool(row["warnings"]) for row in subjects.rows)
        log.info("%d subjects, %d to check. Report: %s", len(subjects.rows), flagged, self.folder.path / "report.html")
        doubted = sorted((row for row in subjects.rows if row["doubt"]), key=lambda row: -row["doubt"])
        if len(doubted) > 1:
            names = ", ".join(row["subject"] for row in doubted[:MOST_DOUBTED])
            log.info("To label next, most uncertain first: %s", names)
