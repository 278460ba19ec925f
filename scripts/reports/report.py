"""Bringing a folder's tables, page and list of labels up to date with its records."""

import os
import re
from collections.abc import Iterator, Sequence

from ..files import write_text
from ..results.folder import ResultFolder
from ..results.subjects import Subjects
from ..results.table import write_tables
from ..results.unread import Fault, update_unread
from ..scans.accepted import write_accepted
from ..scans.scan import Entry
from .rendering import render_page, views_of
from .views import VIEWS, fill_views

UNNAMED = "a file could not be read; the command's own messages name it"


def _entries(folder: ResultFolder, subjects: Subjects) -> Iterator[Entry]:
    """A cine with accepted frames is there twice: its other frames are unlabelled."""
    for name, subject in sorted(subjects.by_name.items()):
        for record in subject.records:
            own = f"{record['name']}_image.nii.gz"
            image = own if os.path.isfile(f"{folder.path}/{own}") else record["scan"]
            entry = Entry(image=image, name=record["name"], subject=name)
            if frames := subject.accepted.get(record["name"]):
                label = record.get("mask_file", f"{record['name']}_seg.nii.gz")
                yield entry | {"label": label, "frames": sorted(frames), "label_order": record["label_order"]}
            if not frames or len(frames) < len(record["frames"]):
                yield entry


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


def write_report(folder: ResultFolder, faults: Sequence[Fault] = ()) -> Subjects:
    """`faults` are those of the scans that were just tried."""
    with folder.locked():
        faults = [fault | {"cause": UNNAMED} for fault in faults] if folder.anonymous else faults
        subjects, faults = folder.subjects(), update_unread(folder.path, faults, folder.tried)
        faults += [{"subject": None, "cause": cause} for cause in folder.damaged]
        _update_views(folder, subjects)
        write_tables(folder.path, subjects, faults)
        write_accepted(folder.path, list(_entries(folder, subjects)))
        write_text(folder.path / "report.html", render_page(folder, subjects, faults))
    return subjects
