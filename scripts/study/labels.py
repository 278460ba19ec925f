"""A results folder as a set of scans: the frames that a person accepted there are its labels."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from ..core.faults import raise_faults
from ..scans.scan import Entry
from .folder import ACCEPTED
from .store import Study
from .subjects import Subjects

log = logging.getLogger("uavit")


def accepted_entries(study: Study, subjects: Subjects) -> Iterator[Entry]:
    """A cine with accepted frames is there twice: its other frames are unlabelled. An excluded subject is not there."""
    for name, subject in sorted(subjects.by_name.items()):
        for result in () if subject.excluded else subject.results:
            if not (image := study.image_of(result) or result.source.place):
                continue
            entry = Entry(image=os.fspath(image), name=result.name, subject=name, patient=subject.row["patient"])
            if frames := subject.accepted_frames.get(result.name):
                order = result.record.anatomy.structures.text.split(",")
                yield entry | {"label": os.fspath(study.mask_of(result)), "frames": frames, "label_order": order}
            if not frames or len(frames) < len(result.record.frames):
                yield entry


def current_entries(path: Path) -> list[Entry] | None:
    """None for a folder that is not one of results."""
    if not (path / ACCEPTED).is_file():
        return None
    subjects = (study := Study(path)).subjects()
    for fault in subjects.left_out:
        log.warning("Warning: %s gives no labels: %s.", fault.subject, fault)
    entries = list(accepted_entries(study, subjects))
    behind = {entry["subject"] for entry in entries if "label" in entry and study.log(entry["subject"]).behind}
    raise_faults([f"{path}: the mask file of {name} cannot be written, and is out of date" for name in sorted(behind)])
    return entries
