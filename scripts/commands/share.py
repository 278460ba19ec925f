"""`uavit share`: a results folder with the corrections, and with nothing that says whose they are."""

import os
from collections.abc import Mapping
from pathlib import Path

from ..core.faults import InputError, raise_faults
from ..core.files import as_path, write_csv
from ..core.modes import PRIVATE, Sources
from ..export.anonymous import anonymous_fault
from ..export.copies import copy_subject
from ..review.report import write_report
from ..study.folder import ResultFolder
from ..study.lists import open_results
from ..study.unread import read_unread, write_unread

WHO_IS_WHO = "shared_as.csv"
LIMITS = (
    "The images are as they were: text that is burnt into one is not removed. Height, weight and heart rate stay, as "
    "measurements need them. Look through the report before you send the copy."
)


def _empty_folder(output_dir: str | Path | None, results: Path) -> Path:
    if output_dir is None:
        raise InputError("name a new folder for the copy: uavit share OUT --output_dir DIR")
    path = as_path(output_dir)
    if path.resolve().is_relative_to(results.resolve()):
        raise InputError(f"{path}: it is within the results, which would then hold each subject twice; choose another")
    if path.exists() and not (path.is_dir() and os.access(path, os.R_OK) and not os.listdir(path)):
        raise InputError(f"{path}: it is not an empty folder, and what it holds would be sent too; name a new one")
    return path


def _tell_who_is_who(folder: ResultFolder, pseudonyms: Mapping[str, str]) -> None:
    if folder.read_only or folder.anonymous:
        print("\n".join(f"{subject} goes by {pseudonym}." for subject, pseudonym in pseudonyms.items()))
        return
    with folder.locked():
        (path := folder.path / WHO_IS_WHO).touch(PRIVATE)
        write_csv(path, ("subject", "shared_as"), ({"subject": x, "shared_as": own} for x, own in pseudonyms.items()))
    print(f"Who is who stays with you, in {path}.")


def share(results: str | Path, output_dir: str | Path | None = None) -> Path:
    """A subject that cannot be copied does not stop the others."""
    target = ResultFolder(_empty_folder(output_dir, as_path(results)))
    target.refuse_if_read_only()
    folder = open_results(results)
    subjects, key = folder.by_subject(), folder.key()
    damaged = {fault.subject for fault in folder.left_out}
    faults = [str(fault) for fault in folder.left_out]
    images = (folder.image_of(record) for records in subjects.values() for record in records)
    target.scans = Sources([*folder.results(), *filter(None, images)], target.path)
    pseudonyms = {}
    for subject in sorted(subjects.keys() - damaged, key=key.pseudonym):  # the files' times tell no order of names
        try:
            pseudonyms[subject] = copy_subject(folder, subject, target, key)
        except InputError as error:
            faults.append(f"{subject} is not in the copy: {error}")
    if pseudonyms:
        # Subjects that could not be read keep their rows, and their place in the methods' counts.
        unread = {fault.subject: key.pseudonym(fault.subject) for fault in read_unread(folder.path) if fault.subject}
        with target.locked():
            write_unread(target.path, list(map(anonymous_fault, sorted(unread.values()))))
        excluded = sum(bool(row["excluded"]) for row in write_report(target).rows)
        print(f"The copy is in {target.path}, with {len(pseudonyms)} of {len(subjects.keys() | damaged)} subjects.")
        if excluded:
            print(f"Excluded subjects are in it too, without the reason: {excluded}.")
        _tell_who_is_who(folder, dict(sorted((pseudonyms | unread).items())))
        print(LIMITS)
    raise_faults(faults)
    return target.path
