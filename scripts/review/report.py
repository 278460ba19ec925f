"""Bringing a folder's tables, page and list of labels up to date with its records."""

import os
import re
from collections.abc import Sequence

from ..core.faults import Fault
from ..core.files import write_text
from ..study.folder import ResultFolder
from ..study.lists import listed_faults, write_lists
from ..study.subjects import Subjects
from .rendering import render_page, views_of
from .views import VIEWS, fill_views


def _update_views(folder: ResultFolder, subjects: Subjects) -> None:
    names = os.listdir(folder.path / VIEWS) if (folder.path / VIEWS).is_dir() else ()
    there, shown = {f"{VIEWS}/{name}" for name in names if re.fullmatch(r"[0-9a-f]{16}\.js", name)}, set[str]()
    for subject in subjects.by_name.values():
        for record, files in zip(subject.records, views_of(subject), strict=True):
            shown.update(files.values())
            if not there.issuperset(files.values()):
                fill_views(folder, record)
    for file in there - shown:
        (folder.path / file).unlink()


def write_report(folder: ResultFolder, passing: Sequence[Fault] = ()) -> Subjects:
    """`passing` faults are shown, but not kept."""
    folder.refuse_if_read_only()
    with folder.locked():
        subjects = write_lists(folder, passing)
        _update_views(folder, subjects)
        write_text(folder.path / "report.html", render_page(folder, subjects, listed_faults(folder, passing)))
    return subjects
