"""The handler that reports on a folder's results."""

import logging
from collections.abc import Sequence
from typing import Any

from ignite.engine import Events

from ..core import parallel
from ..core.events import CaseEvents
from ..core.faults import Fault
from ..export.anonymous import WITHHELD, anonymous_fault, kept_anonymous
from ..study.folder import ResultFolder
from ..study.planning import Plan
from ..study.refreshing import refresh
from ..study.saving import Case
from ..study.subjects import Subjects
from ..study.unread import update_unread
from .report import write_report
from .views import fill_views, write_images

log = logging.getLogger("uavit")

MOST_DOUBTED = 5


class ReportWriter:
    """Writes the tables and the report for every subject in `folder`, and names the files that failed.

    Those that failed in a `plan` stay listed until they are tried again.
    """

    def __init__(self, folder: ResultFolder, plan: Plan | None = None) -> None:
        self.folder, self.plan = folder, plan

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.draw(vars(engine.state).pop("saved", ())))
        if parallel.rank() == 0:
            engine.add_event_handler(CaseEvents.ALL_READY, lambda: self._finish(engine.state.faults))

    def draw(self, cases: Sequence[Case]) -> None:
        """New results' views, while their scans are at hand, so that they can be reviewed before the run ends."""
        for prediction, record in cases:
            scan = prediction.scan
            with self.folder.locked():
                write_images(
                    self.folder.path,
                    kept_anonymous(record),
                    scan.grid,
                    prediction.mask,
                    scan.voxels,
                    prediction.uncertainty,
                )
                fill_views(self.folder, self.folder.record(record.name) or record)  # it may be edited already

    def write(self, faults: Sequence[Fault] = ()) -> Subjects:
        refresh(self.folder)
        if self.folder.anonymous or (self.plan and self.plan.anonymous):
            pseudonyms = {*self.folder.by_subject(), *(self.plan.subjects if self.plan else ())}
            faults = [anonymous_fault(fault.subject if fault.subject in pseudonyms else None) for fault in faults]
        if self.plan is None:
            return write_report(self.folder, faults)
        with self.folder.locked():
            update_unread(self.folder.path, faults, self.plan.tried)
            return write_report(self.folder)

    def _finish(self, faults: Sequence[Fault]) -> None:
        subjects = self.write(faults)
        for fault in self.folder.left_out:
            log.warning("Warning: %s.", fault)
        for record in (record for subject in subjects.by_name.values() for record in subject.records):
            if record.predicted and record.scan != WITHHELD and not self.folder.image_of(record):
                log.warning("Warning: the scan of %s has moved: it is no longer at %s.", record.name, record.scan)
        flagged = sum(bool(row["warnings"]) for row in subjects.rows)
        log.info("%d subjects, %d to check. Report: %s", len(subjects.rows), flagged, self.folder.path / "report.html")
        doubted = sorted((row for row in subjects.rows if row["doubt"]), key=lambda row: -row["doubt"])
        if len(doubted) > 1:
            names = ", ".join(row["subject"] for row in doubted[:MOST_DOUBTED])
            log.info("To label next, most uncertain first: %s", names)
