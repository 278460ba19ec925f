"""What a run of `segment` will do to a folder. Making the plan only reads."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from .. import __version__
from ..core import parallel
from ..core.faults import Fault, InputError, raise_faults
from ..core.flags import Flag, Kind
from ..core.modes import Sources, narrow
from ..core.weights import WeightsId
from ..export.anonymous import WITHHELD
from ..export.keys import Key
from ..export.tables import TABLES
from ..measures.record import Calibration, Record
from ..scans.accepted import ACCEPTED
from ..scans.entries import EntryReader
from ..scans.reading import check_header
from ..scans.scan import Entry
from .commits import UNCERTAINTY_ENDING, Draft
from .folder import LOCK, ResultFolder
from .identity import Claims
from .long_axes import LONG_AXES_ENDING, has_long_axes
from .masks import AUTOMATIC_ENDING
from .pseudonyms import pseudonymised
from .review import review_path, short_digest
from .sources import is_source, source_files, stamp_of
from .stored_records import RECORD_ENDING
from .unread import UNREAD

log = logging.getLogger("uavit")

OTHER_WEIGHTS = Flag(Kind.OTHER_WEIGHTS)
RESULT_FILES = (RECORD_ENDING, "_seg.nii.gz", "_image.nii.gz", AUTOMATIC_ENDING, UNCERTAINTY_ENDING, LONG_AXES_ENDING)


def retire(folder: ResultFolder, draft: Draft, record: Record, reason: str) -> None:
    files = [folder.file(record.name, ending) for ending in RESULT_FILES]
    kept = draft.put_aside(*files, review_path(folder.path, record.subject))
    log.warning("Warning: the result %s %s, and is kept in %s.", record.name, reason, kept)


def with_flag(record: Record, flag: Flag, holds: bool = True) -> Record:
    if holds == (flag in record.flags):
        return record
    others = tuple(own for own in record.flags if own != flag)
    return replace(record, flags=(*others, flag) if holds else others)


def refuse_foreign_files(folder: ResultFolder, entries: Sequence[Entry], stored: Sequence[Record]) -> None:
    """Each of uavit's masks has an uncertainty map beside it, and each of its tables a record."""
    predicted = {record.name for record in stored if record.predicted}
    names = (entry["name"] for entry in entries if entry["name"] not in predicted)
    bare = (name for name in names if not os.path.exists(folder.file(name, UNCERTAINTY_ENDING)))
    files = [folder.file(name, ending) for name in bare for ending in ("_seg.nii.gz", "_image.nii.gz")]
    if not stored and not folder.left_out and not (folder.path / LOCK).exists():
        files += [folder.path / name for name in (*TABLES, "report.html")]
    cause = "it is not uavit's own, and would be overwritten; choose another --output_dir"
    raise_faults([f"{path}: {cause}" for path in files if os.path.exists(path)][:5])
    if any(entry.get("anonymous") for entry in entries) and any(record.scan != WITHHELD for record in stored):
        raise InputError(f"{folder.path}: holds results that are not anonymous; choose another --output_dir")


def _with_any_fault(entry: Entry) -> Mapping[str, Any]:
    """Of those that its header alone shows."""
    try:
        check_header(Path(entry["image"]), entry.get("source"))
    except InputError as error:
        return {**entry, "fault": Fault.of(error)}
    return entry


class Plan:
    """The `subjects` that were found, under the names that are theirs or free now.

    Nothing is reserved, so a killed run blocks no name. Each subject claims its name again when it is committed.

    Args:
        found: entries, among them those that are known to be bad.
        settings: all that decides a mask besides the weights.
    """

    def __init__(
        self,
        folder: ResultFolder,
        found: Sequence[Any],
        checkpoint: str | Path | None = None,
        settings: object = None,
        anonymous: bool = False,
        calibration: Calibration | None = None,
    ) -> None:
        folder.refuse_if_read_only()
        self.folder = folder
        self.anonymous, self.calibration = anonymous, calibration
        self.weights = None if checkpoint is None else WeightsId.of(checkpoint)
        self._made_with = json.dumps([__version__, self.weights and self.weights.digest, settings])
        self._bad = [entry for entry in found if "fault" in entry]
        self.tried = {entry["image"] for entry in found if "image" in entry}
        by_subject = defaultdict(list)
        for entry in found:
            if "fault" not in entry:
                by_subject[entry["subject"]].append(entry)
        self._found, stored = list(by_subject.values()), folder.records()
        if anonymous:
            self._found = parallel.gather(pseudonymised(self._found, stored, Key.outside(folder.path)))[0]
        else:
            folder.refuse_if_anonymous()
        self.subjects = {own[0]["subject"]: own for own in Claims(stored, self._found).subjects}
        entries = [entry for own in self.subjects.values() for entry in own]
        refuse_foreign_files(folder, entries, stored)
        self.saved_as: dict[str, str] = {}  # the name that each subject had when it was committed
        self.names = {entry["name"] for entry in entries}
        self._take_on(entries)
        stamp = cache(stamp_of)  # many cines may lie in one folder
        self.stamps = {entry["image"]: stamp(Path(os.path.abspath(entry["image"]))) for entry in entries}
        for name, (subject, own) in zip(by_subject, self.subjects.items(), strict=True):
            if subject != name:
                log.info("%s goes by %s in %s.", own[0]["image"], subject, folder.path)

    def _take_on(self, entries: Sequence[Entry]) -> None:
        """These are the scans that will be segmented."""
        places = {Path(path) for entry in entries for path in (entry["image"], *entry.get("long_axes", ()))}
        self.folder.scans = Sources((file for place in places for file in source_files(place)), self.folder.path)
        self._to_make = [entry["name"] for entry in entries]

    def _narrow_modes(self) -> None:
        """A rewritten file keeps its mode, so one that is about to show a more private scan is closed first."""
        shared = [self.folder.path / name for name in (*TABLES, "report.html", ACCEPTED, UNREAD) if self._to_make]
        own = [self.folder.file(name, ending) for name in self._to_make for ending in RESULT_FILES]
        for path in filter(Path.is_file, (*shared, *own)):
            narrow(path, self.folder.scans)

    def fingerprint(self, entries: Sequence[Entry]) -> str:
        """Of the weights, the settings, and how a subject's scans were chosen, as they are decided together."""
        chosen = [(len(x["source"].files) if "source" in x else 1, x.get("flags")) for x in entries]
        series = [getattr(entry.get("source"), "numbers", None) for entry in entries]
        return short_digest(self._made_with, chosen, series)

    def _is_finished(self, entry: Entry, fingerprint: str) -> bool:
        record = self.folder.record(entry["name"])
        if not record or record.fingerprint != fingerprint or not record.source:
            return False
        if not all(self.folder.file(entry["name"], x).is_file() for x in ("_seg.nii.gz", UNCERTAINTY_ENDING)):
            return False
        if not has_long_axes(self.folder.path, record, entry):
            return False
        try:
            untouched = record.source.stamp == self.stamps[entry["image"]]
            return untouched or is_source(EntryReader(None).read(dict(entry)), record)
        except InputError:
            return False

    def pending(self) -> list[Any]:
        """The entries of the subjects that are not finished yet, and the bad ones, which are named at once."""
        subjects = list(self.subjects.values())
        finished = [all(self._is_finished(entry, self.fingerprint(own)) for entry in own) for own in subjects]
        finished = parallel.gather(finished)[0]  # all processes must share out the same list
        pending = [entry for own, done in zip(subjects, finished, strict=True) if not done for entry in own]
        self._take_on(pending)
        if skipped := len(self.names) - len(pending):
            log.info("%d of %d scans are already finished, and are skipped.", skipped, len(self.names) + len(self._bad))
        checked = [*self._bad, *map(_with_any_fault, pending)]
        for entry in checked:
            if "fault" in entry and len(checked) > 1:
                log.warning("Warning: passed over: %s", entry["fault"])
        return checked

    def _with_weights_flag(self, record: Record) -> Record:
        to_be_made = record.name in self.names and OTHER_WEIGHTS not in record.flags
        if not self.weights or not record.predicted or to_be_made:
            return record
        own = record.made and record.made.weights
        return with_flag(record, OTHER_WEIGHTS, not own or own.digest != self.weights.digest)

    def _with_calibration(self, record: Record) -> Record:
        """A calibration changes no mask, so what these weights made of these scans takes it, edited or not."""
        own = record.made and record.made.weights
        if record.name in self.names and own and self.weights and own.digest == self.weights.digest:
            return replace(record, calibration=self.calibration)
        return record

    def tidy(self) -> None:
        """Put aside the results that these scans supersede, note moved scans, and flag other weights' results."""
        with self.folder.commit() as draft:
            self._narrow_modes()
            stored = self.folder.records()
            claims = Claims(stored, self._found)
            for record in claims.stale:
                retire(self.folder, draft, record, "no longer belongs to its subject's scans")
            retired, moved = {x.name for x in claims.stale}, {x.name: x for x in claims.moved}
            for record in stored:
                updated = self._with_calibration(self._with_weights_flag(moved.get(record.name, record)))
                rewritten = self.anonymous and record.made and record.made.uavit != __version__  # it may have kept more
                if record.name not in retired and (updated != record or rewritten):
                    draft.write_record(updated)
