"""Committing a subject's results."""

import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ignite.engine import Events

from .. import __version__
from ..core.anatomy import Structures
from ..core.events import CaseEvents
from ..core.faults import InputError
from ..core.flags import Flag, Kind
from ..inference.engine import CaseEngine
from ..inference.prediction import Prediction
from ..measures.record import Made, Record
from ..scans.formats.nifti import save_nifti
from ..scans.long_axes import view_sources
from ..scans.scan import Entry
from .commits import UNCERTAINTY_ENDING, Draft
from .identity import Claims
from .long_axes import write_long_axes
from .masks import AUTOMATIC_ENDING, Automatic, StoredMask, remeasured, write_automatic
from .planning import Plan, refuse_foreign_files, retire, with_flag
from .records import compact, located
from .refreshing import follow_source
from .review import Review, review_path
from .sources import describe_source, is_gone

log = logging.getLogger("uavit")


class Case(NamedTuple):
    prediction: Prediction
    record: Record


def _write_volumes(draft: Draft, prediction: Prediction, structures: Structures) -> None:
    assert prediction.uncertainty is not None and prediction.file_mask is not None
    scan, grid = prediction.scan, prediction.scan.grid
    with ThreadPoolExecutor(1) as other_core:  # compressing holds no lock of Python's
        image = None
        # No viewer would lay a NIfTI mask on these files in the same order, or find them.
        if scan.source or scan.anonymous or not scan.path.is_file():
            voxels = grid.to_file(compact(scan.voxels))
            image = other_core.submit(save_nifti, draft.file(scan.name, "_image.nii.gz"), voxels, grid)
        uncertainty = grid.to_file(prediction.uncertainty)
        # Three decimals are more than the estimate is worth, and the file is a fraction of the size.
        save_nifti(draft.file(scan.name, UNCERTAINTY_ENDING), uncertainty.round(3, out=uncertainty), grid)
        save_nifti(draft.file(scan.name, "_seg.nii.gz"), prediction.file_mask, grid)
        values = prediction.anatomy.structures.values_in(structures)
        mask = values[prediction.mask]
        guess = np.zeros_like(mask) if prediction.guess is None else values[prediction.guess]
        write_automatic(draft.file(scan.name, ""), Automatic(mask, guess))
    if image:
        image.result()


class ResultSaver:
    """Carries out a plan: writes each subject's masks, uncertainty maps and records in one commit.

    What a person has edited or accepted is never replaced while its voxels stay the same. Later handlers find the cases
    that were just written, under their final names, as `state.saved`.
    """

    def __init__(self, plan: Plan, precision: str | None = None) -> None:
        self.plan, self.folder, self.precision = plan, plan.folder, precision
        self._waiting: list[Case] = []
        self._tidied = False

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, self._collect)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._flush)  # if one of a subject's scans was bad
        engine.add_event_handler(CaseEvents.ALL_READY, self._tidy)

    def _tidy(self) -> None:
        if not self._tidied:
            self.plan.tidy()
            self._tidied = True

    def _collect(self, engine: CaseEngine) -> None:
        self._waiting.append(Case(engine.state.output, engine.state.record))
        if len(self._waiting) == len(self.plan.subjects[engine.state.output.scan.subject]):
            self._flush(engine)

    def _flush(self, engine: CaseEngine) -> None:
        cases, self._waiting = self._waiting, []
        if cases:
            engine.state.saved = self.save(cases)[1]

    def _earlier(self, name: str) -> Record | None:
        """The record of the mask that is there now, if this program predicted it."""
        record = self.folder.record(name)
        if not record or not record.predicted:
            return None
        try:
            stored = StoredMask.read(self.folder.path, record)
            return remeasured(record, stored.mask, stored.grid, stored.automatic)
        except InputError:
            return None

    def _claimed(self, cases: Sequence[Case]) -> list[tuple[Case, Entry]]:
        """Under the names that are theirs now: another command may have taken those of the plan."""
        planned, stored = self.plan.subjects[cases[0].prediction.scan.subject], self.folder.records()
        [entries] = Claims(stored, [planned]).subjects
        refuse_foreign_files(self.folder, entries, stored)
        if entries[0]["subject"] != planned[0]["subject"]:
            log.info("%s goes by %s in %s.", entries[0]["image"], entries[0]["subject"], self.folder.path)
        by_planned_name = {old["name"]: new for old, new in zip(planned, entries, strict=True)}
        claimed = []
        for prediction, record in cases:
            entry = by_planned_name[prediction.scan.name]
            scan = replace(prediction.scan, name=entry["name"], subject=entry["subject"])
            source = describe_source(scan, self.plan.stamps.get(entry["image"]), entry.get("flags", ()))
            record = replace(record, name=scan.name, subject=scan.subject, source=source, predicted=True)
            record = replace(record, fingerprint=self.plan.fingerprint(planned))
            claimed.append((Case(replace(prediction, scan=scan), record), entry))
        return claimed

    def _keep(self, draft: Draft, case: Case, earlier: Record | None) -> Record | None:
        """The record of a reviewed mask, if that is of this scan."""
        if earlier is None or case.record.source is None:
            return None
        scan = case.prediction.scan
        try:
            kept = follow_source(self.folder, draft, earlier, scan, case.record.source)
        except InputError:
            return None
        log.info("%s: reviewed, and so kept as it is.", self.folder.file(scan.name, "_seg.nii.gz"))
        return replace(located(kept, scan), fingerprint=case.record.fingerprint)

    def _put_aside(self, draft: Draft, name: str, subject: str) -> None:
        mask = self.folder.file(name, "_seg.nii.gz")
        kept = draft.put_aside(mask, self.folder.file(name, AUTOMATIC_ENDING), review_path(self.folder.path, subject))
        log.warning("%s was not this program's own mask of this scan, and is kept in %s.", mask, kept)

    def _retire_copies(self, draft: Draft, cases: Sequence[Case]) -> None:
        """The results that these scans had before they were renamed. One that a person has worked on is flagged."""
        names = {case.prediction.scan.digest: case.record.name for case in cases}
        for record in self.folder.records():
            name = names.get(record.scan_digest or "")
            if not name or record.name in {*self.plan.names, *names.values()}:
                continue
            if not record.predicted or not is_gone(record):
                continue
            if record.edited or Review.read(self.folder.path, record.subject).history:
                draft.write_record(with_flag(record, Flag(Kind.RENAMED, values={"name": name})))
            else:
                retire(self.folder, draft, record, f"is of the scan that is now {name}")

    def _retire_views(self, draft: Draft, entries: Sequence[Entry]) -> None:
        """Earlier releases segmented a long-axis file as if it were a stack."""
        views = {os.path.realpath(path) for entry in entries for path in entry.get("long_axes", ())}
        for record in self.folder.records() if views else ():
            if record.predicted and record.scan in views:
                retire(self.folder, draft, record, "is of a long-axis view")
                if record.subject == entries[0]["subject"]:  # the review is the stack's too
                    draft.moves.pop(str(review_path(Path(), record.subject)), None)

    def save(self, cases: Sequence[Case]) -> tuple[list[str], list[Case]]:
        """Commit one subject's cases. Returns the names that they got, and those of them that were written."""
        self._tidy()
        made = Made(time.strftime("%Y-%m-%d %H:%M"), self.plan.weights, __version__, self.precision)
        with self.folder.commit() as draft:
            planned_subject, claimed = cases[0].prediction.scan.subject, self._claimed(cases)
            cases, entries = [case for case, _ in claimed], [entry for _, entry in claimed]
            subject = self.plan.saved_as[planned_subject] = cases[0].record.subject
            earlier = {case.record.name: self._earlier(case.record.name) for case in cases}
            edited = any(record and record.edited for record in earlier.values())
            reviewed = edited or bool(Review.read(self.folder.path, subject).history)
            written, forget_review = [], False
            for case, entry in claimed:
                name = case.record.name
                kept = self._keep(draft, case, earlier[name]) if reviewed else None
                record = kept or replace(case.record, made=made)
                if any(map(view_sources, entries)):
                    record = write_long_axes(draft, record, entry, case.prediction)
                elif (before := earlier[name]) and before.scan_digest == record.scan_digest:  # it was named alone
                    record = replace(record, long_axes=before.long_axes, long_axes_stamp=before.long_axes_stamp)
                draft.write_record(record)
                if kept:
                    continue
                mask = self.folder.file(name, "_seg.nii.gz")
                if mask.exists() and (reviewed or not earlier[name]):
                    self._put_aside(draft, name, subject)
                    forget_review = True
                elif mask.exists():
                    log.info("%s: made again, as the scan, the weights or the settings changed.", mask)
                _write_volumes(draft, case.prediction, case.record.anatomy.structures)
                written.append(Case(case.prediction, record))
            if forget_review:  # its ways back lead into a mask that is no longer here
                review_path(draft.path, subject).unlink(missing_ok=True)
            self._retire_copies(draft, written)
            self._retire_views(draft, entries)
        return list(earlier), written
