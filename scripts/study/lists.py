"""What follows from a folder's records: its tables, and its list of accepted frames."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..core.faults import Fault, InputError, raise_faults
from ..export.tables import write_tables
from ..measures.record import Record
from ..scans.accepted import read_accepted, write_accepted
from ..scans.scan import Entry
from .folder import ResultFolder
from .masks import StoredMask
from .records import mask_digest
from .refreshing import is_current, refresh
from .review import Review
from .subjects import Subjects
from .unread import read_unread, write_unread

log = logging.getLogger("uavit")


def _entries(folder: ResultFolder, subjects: Subjects) -> Iterator[Entry]:
    """A cine with accepted frames is there twice: its other frames are unlabelled. An excluded subject is not there."""
    for name, subject in sorted(subjects.by_name.items()):
        for record in () if subject.excluded else subject.records:
            own = f"{record.name}_image.nii.gz"
            image = own if os.path.isfile(f"{folder.path}/{own}") else record.scan
            entry = Entry(image=image, name=record.name, subject=name)
            if frames := subject.accepted.get(record.name):
                label = record.mask_file or f"{record.name}_seg.nii.gz"
                yield entry | {"label": label, "frames": sorted(frames), "label_order": list(record.anatomy.structures)}
            if not frames or len(frames) < len(record.frames):
                yield entry


def listed_faults(folder: ResultFolder, passing: Sequence[Fault] = ()) -> list[Fault]:
    """Each fault once. `passing` ones are shown, but not kept."""
    faults = (*read_unread(folder.path), *passing, *folder.left_out)
    return list({str(fault): fault for fault in faults}.values())


def write_lists(folder: ResultFolder, passing: Sequence[Fault] = ()) -> Subjects:
    with folder.locked():
        subjects = folder.subjects()
        write_unread(folder.path, read_unread(folder.path))  # an earlier release had them only in its table
        write_accepted(folder.path, list(_entries(folder, subjects)))
        write_tables(folder.path, subjects, listed_faults(folder, passing))
    return subjects


def open_results(path: str | Path) -> ResultFolder:
    """A folder that holds results, each up to date with its source."""
    folder = ResultFolder(path)
    if not folder.records():
        raise_faults([f"{path}: {fault}" for fault in folder.left_out])
        raise InputError(f"{path}: holds no results; name the --output_dir of uavit segment")
    if refresh(folder) and not folder.read_only:
        write_lists(folder)
    return folder


def _is_accepted(folder: ResultFolder, subject: str, records: Sequence[Record]) -> bool:
    try:
        return bool(Review.read(folder.path, subject).accepted(records)) and all(
            is_current(folder, record)
            and mask_digest(StoredMask.read(folder.path, record).mask, record.anatomy.structures) == record.mask_digest
            for record in records
        )
    except InputError as error:
        log.warning("Warning: %s", error)
        return False


def current_entries(path: Path) -> list[Entry] | None:
    """A results folder's scans, without the labels whose source or mask has changed since. It writes nothing."""
    entries = read_accepted(path)
    if entries is None:
        return None
    folder = ResultFolder(path)
    records = folder.by_subject()
    labelled = {entry["subject"] for entry in entries if "label" in entry}
    changed = {subject for subject in labelled if not _is_accepted(folder, subject, records.get(subject, []))}
    for subject in sorted(changed):
        log.warning("Warning: %s has changed since it was accepted, and gives no labels.", subject)
    bare = {x["name"]: Entry(image=x["image"], name=x["name"], subject=x["subject"]) for x in entries}
    kept = [entry for entry in entries if entry["subject"] not in changed]
    return kept + [entry for entry in bare.values() if entry["subject"] in changed]
