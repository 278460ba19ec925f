"""What a run of `segment` will do to a folder, and what it does there before and after its subjects are saved."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from .. import __version__
from ..core import parallel
from ..core.faults import Fault, InputError
from ..core.files import short_digest
from ..core.flags import Flag, Kind
from ..core.modes import protect
from ..core.weights import WeightsId
from ..measures.record import Calibration
from ..measures.reference import Range
from ..scans.entries import EntryReader
from ..scans.reading import check_header
from ..scans.scan import Entry
from .following import is_source
from .identity import Claims
from .log import log_name, withdrawal
from .long_axes import has_long_axes
from .opening import log_files
from .result import ENDINGS, UNCERTAINTY, Result
from .saving import Job, refuse_foreign_files
from .sources import is_gone, source_files, stamp_of
from .store import Study
from .unread import update_unread

log = logging.getLogger("uavit")

OTHER_WEIGHTS = Flag(Kind.OTHER_WEIGHTS)


def _with_flag(result: Result, flag: Flag, holds: bool = True) -> Result:
    if holds == (flag in result.record.flags):
        return result
    others = tuple(other for other in result.record.flags if other != flag)
    return result.with_record(flags=(*others, flag) if holds else others)


def _with_any_fault(entry: Entry) -> Mapping[str, Any]:
    """Of those that its header alone shows."""
    try:
        check_header(Path(entry["image"]), entry.get("source"))
    except InputError as error:
        return {**entry, "fault": Fault.of(error)}
    return entry


class Plan:
    """The subjects that were found, under the names that are theirs or free now. Making it only reads.

    Nothing is reserved, so a killed run blocks no name. Each subject claims its name again when it is saved.

    Args:
        found: entries, among them those that are known to be bad.
        weights: those that will predict, or their file.
        settings: all that decides a mask besides the weights.
        ranges: normal ranges that are to replace the folder's.
    """

    def __init__(
        self,
        study: Study,
        found: Sequence[Any],
        weights: WeightsId | str | Path | None = None,
        settings: object = None,
        calibration: Calibration | None = None,
        ranges: Sequence[Range] | None = None,
    ) -> None:
        study.refuse_if_read_only()
        study.refuse_if_anonymous()
        self.study, self.calibration, self._ranges = study, calibration, ranges
        self.weights = WeightsId.of(weights) if isinstance(weights, str | Path) else weights
        self._made_with = json.dumps([__version__, self.weights and self.weights.digest, settings])
        self._bad = [entry for entry in found if "fault" in entry]
        self._tried = {entry["image"] for entry in found if "image" in entry}
        by_subject = defaultdict(list)
        for entry in found:
            if "fault" not in entry:
                by_subject[entry["subject"]].append(entry)
        self._found, stored = list(by_subject.values()), study.by_subject()
        claims = Claims([result for results in stored.values() for result in results], self._found, study.is_reviewed)
        refuse_foreign_files(study, [entry for entries in claims.subjects for entry in entries], bool(stored))
        stamp = cache(stamp_of)  # many cines may lie in one folder
        self.jobs: dict[str, Job] = {}  # by subject
        for name, entries in zip(by_subject, claims.subjects, strict=True):
            subject = entries[0]["subject"]
            stamps = {entry["image"]: stamp(Path(os.path.abspath(entry["image"]))) for entry in entries}
            earlier = [result.name for result in stored.get(subject, ())]
            self.jobs[subject] = Job(entries, earlier, stamps, self._fingerprint(entries), self.weights, calibration)
            if subject != name:
                log.info("%s goes by %s in %s.", entries[0]["image"], subject, study.path)
        self._entries = [entry for job in self.jobs.values() for entry in job.entries]
        self._names = {entry["name"] for entry in self._entries}

    def _fingerprint(self, entries: Sequence[Entry]) -> str:
        """Of the weights, the settings, and how a subject's scans were chosen, as they are decided together."""
        chosen = [(len(x["source"].files) if "source" in x else 1, x.get("flags")) for x in entries]
        series = [getattr(entry.get("source"), "numbers", None) for entry in entries]
        return short_digest(self._made_with, chosen, series)

    def _is_finished(self, entry: Entry, job: Job) -> bool:
        try:
            result = self.study.result(entry["name"])
            if not result or result.fingerprint != job.fingerprint or not has_long_axes(self.study, result, entry):
                return False
            is_untouched = result.source.stamp == job.stamps[entry["image"]]
            is_unchanged = is_untouched or is_source(EntryReader(None).read(dict(entry)), result)
            is_whole = self.study.file(result.name, UNCERTAINTY).is_file() and self.study.has_automatic(result.name)
            return is_unchanged and is_whole
        except InputError:
            return False

    def pending(self) -> list[Any]:
        """The entries of the subjects that are not finished yet, and the bad ones, which are named at once."""
        jobs = list(self.jobs.values())
        finished = [all(self._is_finished(entry, job) for entry in job.entries) for job in jobs]
        finished = parallel.gather(finished)[0]  # all processes must share out the same list
        pending = [entry for job, done in zip(jobs, finished, strict=True) if not done for entry in job.entries]
        if skipped := len(self._names) - len(pending):
            total = len(self._names) + len(self._bad)
            log.info("%d of %d scans are already finished, and are skipped.", skipped, total)
        checked = [*self._bad, *map(_with_any_fault, pending)]
        for entry in checked:
            if "fault" in entry and len(checked) > 1:
                log.warning("Warning: passed over: %s", entry["fault"])
        return checked

    def _retire(self, result: Result, reason: str) -> None:
        """What was decided of its subject stays, if that has other scans."""
        files, aside = {}, [result.name + ending for ending in ENDINGS]
        goes_on = result.subject in self.jobs or len(self.study.by_subject()[result.subject]) > 1
        if goes_on and (earlier := self.study.log(result.subject)).steps:
            files = log_files(earlier.added(withdrawal("a scan was put aside", [result.name])))
        kept = self.study.commit(files, [*aside, log_name(result.subject)])
        log.warning("Warning: the result %s %s, and is kept in %s.", result.name, reason, kept)

    def _for_these_weights(self, result: Result) -> Result:
        """A calibration changes no mask, so what these weights made of these scans takes it, edited or not."""
        if not self.weights or not result.made:
            return result
        is_theirs = bool(result.made.weights and result.made.weights.digest == self.weights.digest)
        if is_theirs and result.name in self._names:
            result = result.with_record(calibration=self.calibration)
        if result.name in self._names and OTHER_WEIGHTS not in result.record.flags:
            return result  # it is to be made again, or a reader's work keeps it
        return _with_flag(result, OTHER_WEIGHTS, not is_theirs)

    def start(self) -> None:
        """Protect the folder, put aside the results that these scans supersede, and note the scans that have moved."""
        places = {Path(path) for entry in self._entries for path in (entry["image"], *entry.get("long_axes", ()))}
        protect(self.study.path, (file for place in places for file in source_files(place)))
        with self.study.locked():
            self.study.keep_ranges(self._ranges)
            stored = self.study.results()
            claims = Claims(stored, self._found, self.study.is_reviewed)
            for result in claims.stale:
                self._retire(result, "no longer belongs to its subject's scans")
            retired, moved = {x.name for x in claims.stale}, {x.name: x for x in claims.moved}
            for result in stored:
                updated = self._for_these_weights(moved.get(result.name, result))
                if result.name not in retired and updated != result:
                    self.study.update(updated)

    def finish(self, faults: Sequence[Fault] = ()) -> None:
        """List the files that failed, and put aside what renamed scans and long-axis views had as results."""
        views = {os.path.realpath(path) for entry in self._entries for path in entry.get("long_axes", ())}
        with self.study.locked():
            update_unread(self.study.path, faults, self._tried)
            predicted = [result for result in self.study.results() if result.made]
            names = {x.source.digest: x.name for x in predicted if x.name in self._names and x.source.digest}
            for result in (result for result in predicted if result.name not in self._names):
                if result.source.place in views:
                    self._retire(result, "is of a long-axis view")
                elif (name := names.get(result.source.digest or "")) and is_gone(result.source):
                    self._note_renaming(result, name)

    def _note_renaming(self, result: Result, name: str) -> None:
        if result.corrected_before or self.study.is_reviewed(result.subject):
            self.study.update(_with_flag(result, Flag(Kind.RENAMED, values={"name": name})))
        else:
            self._retire(result, f"is of the scan that is now {name}")
