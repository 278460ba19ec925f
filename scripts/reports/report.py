"""Bringing a folder's table, page and list of labels up to date with its records."""

import logging
from collections.abc import Sequence
from typing import Any

from .. import parallel
from ..anatomy import HEART
from ..events import CaseEvents
from ..files import write_csv, write_text
from ..inference.prediction import Prediction
from ..results.folder import ResultFolder
from ..results.subjects import Subjects
from ..results.table import columns, table_rows
from ..results.unread import Fault, update_unread
from ..scans.accepted import write_accepted
from ..scans.scan import Entry
from .rendering import render_page
from .views import VIEWS, fill_views, view_files, write_images

log = logging.getLogger("uavit")

MOST_DOUBTED = 5


class ReportWriter:
    """Writes the table and the report for every subject in `folder`, and names the files that failed."""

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

    def _entries(self, subjects: Subjects) -> list[Entry]:
        """A cine with accepted frames is there twice: its other frames are unlabelled."""
        entries = []
        for name, subject in sorted(subjects.by_name.items()):
            for record in subject.records:
                own = self.folder.file(record["name"], "_image.nii.gz").is_file()
                entry = Entry(
                    image=f"{record['name']}_image.nii.gz" if own else record["scan"], name=record["name"], subject=name
                )
                if frames := subject.accepted.get(record["name"]):
                    label = record.get("mask_file", f"{record['name']}_seg.nii.gz")
                    entries.append(
                        entry | {"label": label, "frames": sorted(frames), "label_order": record["label_order"]}
                    )
                if not frames or len(frames) < len(record["frames"]):
                    entries.append(entry)
        return entries

    def write(self, faults: Sequence[Fault] = ()) -> Subjects:
        folder = self.folder
        with folder.locked():
            subjects, faults = folder.subjects(), update_unread(folder.path, faults, folder.tried)
            records = [record for subject in subjects.by_name.values() for record in subject.records]
            for record in records:
                fill_views(folder, record)
            write_csv(
                folder.path / "measurements.csv", columns(subjects.structures or HEART), table_rows(subjects, faults)
            )
            write_accepted(folder.path, self._entries(subjects))
            write_text(folder.path / "report.html", render_page(folder, subjects, faults))
            shown = {folder.path / file for record in records for file in view_files(record).values()}
            for path in set(folder.path.glob(f"{VIEWS}/{'[0-9a-f]' * 16}.js")) - shown:
                path.unlink()
        return subjects

    def _finish(self, faults: Sequence[Fault]) -> None:
        subjects = self.write(faults)
        for record in (record for subject in subjects.by_name.values() for record in subject.records):
            if "fingerprint" in record and not self.folder.image_of(record):
                log.warning("Warning: the scan of %s has moved: it is no longer at %s.", record["name"], record["scan"])
        flagged = sum(bool(row["warnings"]) for row in subjects.rows)
        log.info("%d subjects, %d to check. Report: %s", len(subjects.rows), flagged, self.folder.path / "report.html")
        doubted = sorted((row for row in subjects.rows if row["doubt"]), key=lambda row: -row["doubt"])
        if len(doubted) > 1:
            names = ", ".join(row["subject"] for row in doubted[:MOST_DOUBTED])
            log.info("To label next, most uncertain first: %s", names)
