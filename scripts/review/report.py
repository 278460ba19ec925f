"""Writing all that follows from a folder's results and logs: its tables, its page and its list of labels."""

import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.faults import Fault, WriteFailed
from ..core.files import write_bytes
from ..export.tables import table_texts
from ..study.editing import Editor
from ..study.folder import ACCEPTED
from ..study.labels import accepted_entries
from ..study.log import MAIN
from ..study.store import Study
from ..study.subjects import Subjects
from ..study.unread import read_unread
from .rendering import render_page
from .views import VIEWS, files_of, fill_views

log = logging.getLogger("uavit")

ACCEPTED_FORMAT = 1
MOST_DOUBTED = 5


def listed_faults(study: Study, subjects: Subjects, passing: Sequence[Fault] = ()) -> list[Fault]:
    """Each fault once. `passing` ones are shown, but not kept."""
    return list({str(fault): fault for fault in (*read_unread(study.path), *passing, *subjects.left_out)}.values())


def _update_views(study: Study, subjects: Subjects) -> None:
    names = os.listdir(study.path / VIEWS) if (study.path / VIEWS).is_dir() else ()
    there, shown = {f"{VIEWS}/{name}" for name in names if re.fullmatch(r"[0-9a-f]{16}\.js", name)}, set[str]()
    for subject in subjects.by_name.values():
        shown |= (needed := {file for files in files_of(subject) for file in files.values()})
        if not needed <= there:
            fill_views(study, subject)
    for file in there - shown:
        with suppress(OSError):
            (study.path / file).unlink()


def _accepted_text(study: Study, subjects: Subjects) -> str:
    """Paths within the folder are relative to it."""
    entries: list[dict] = [dict(entry) for entry in accepted_entries(study, subjects)]
    for entry in entries:
        entry |= {key: entry[key].removeprefix(f"{study.path}{os.sep}") for key in entry.keys() & {"image", "label"}}
    return json.dumps({"format_version": ACCEPTED_FORMAT, "scans": entries})


def _write_derived(study: Study, name: str, text: str) -> None:
    """A spreadsheet may hold a table open. That fails no edit, as the table can always be made again."""
    path, content = study.path / name, text.encode(errors="replace")
    with suppress(OSError):
        if path.read_bytes() == content:
            return
    try:
        write_bytes(path, content)
    except WriteFailed as error:
        study.unwritten.add(name)
        log.warning("Warning: %s. Nothing is lost: close it, and the next command writes it.", error)


def write_report(study: Study, passing: Sequence[Fault] = ()) -> Subjects:
    """Returns the subjects of the main read. A read-only folder stays as it is."""
    with study.locked():
        subjects = study.subjects()
        if study.read_only:
            return subjects
        faults, study.unwritten = listed_faults(study, subjects, passing), set()
        for name, text in table_texts(subjects, study.reads(), faults).items():
            _write_derived(study, name, text)
        _write_derived(study, ACCEPTED, _accepted_text(study, subjects))
        _update_views(study, subjects)
        _write_derived(study, "report.html", render_page(study, subjects, faults))
    return subjects


def open_study(path: str | Path) -> tuple[Study, Subjects]:
    """A folder that holds results, with all its files up to date."""
    (study := Study(path)).refuse_if_empty()
    return study, write_report(study)


@contextmanager
def editing(study: Study, subject: str, reader: str | None = None, read: str = MAIN) -> Iterator[Editor]:
    """`Study.editing`, after which the tables and the page follow, however it ends."""
    study.refuse_if_read_only()
    with study.locked():
        try:
            with study.editing(subject, reader, read) as editor:
                yield editor
        finally:
            write_report(study)


def say_what_was_written(study: Study, subjects: Subjects) -> None:
    for fault in subjects.left_out:
        log.warning("Warning: %s.", fault)
    for result in (result for subject in subjects.by_name.values() for result in subject.results):
        if result.made and result.source.place and not study.image_of(result):
            log.warning("Warning: the scan of %s has moved: it is no longer at %s.", result.name, result.source.place)
    flagged = sum(bool(row["warnings"]) for row in subjects.rows)
    log.info("%d subjects, %d to check. Report: %s", len(subjects.rows), flagged, study.path / "report.html")
    doubted = sorted((row for row in subjects.rows if row["doubt"]), key=lambda row: -row["doubt"])
    if len(doubted) > 1:
        names = ", ".join(row["subject"] for row in doubted[:MOST_DOUBTED])
        log.info("To label next, most uncertain first: %s", names)
