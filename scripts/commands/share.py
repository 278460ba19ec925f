"""`uavit share`: a results folder with the corrections, and with nothing that says whose they are."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core.faults import InputError, raise_faults
from ..core.files import as_path, write_csv
from ..core.modes import PRIVATE, protect
from ..export.anonymous import ON_REQUEST, anonymous_fault
from ..export.copies import copy_subject
from ..export.keys import key_of
from ..review.report import listed_faults, open_study, write_report
from ..study.store import Study
from ..study.unread import write_unread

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


def _kept_facts(keep: Any) -> list[str]:
    names = ["age_years" if name == "age" else name for name in re.findall(r"\w+", str(keep or "").lower())]
    if unknown := [name for name in names if name not in ON_REQUEST]:
        raise InputError(f"--keep is {unknown[0]}; name any of {','.join(ON_REQUEST)}")
    return names


def _tell_who_is_who(study: Study, pseudonyms: Mapping[str, str]) -> None:
    if study.read_only or study.anonymous:
        print("\n".join(f"{subject} goes by {pseudonym}." for subject, pseudonym in pseudonyms.items()))
        return
    with study.locked():
        (path := study.path / WHO_IS_WHO).touch(PRIVATE)
        write_csv(
            path, ("subject", "shared_as"), ({"subject": x, "shared_as": alias} for x, alias in pseudonyms.items())
        )
    print(f"Who is who stays with you, in {path}.")


def share(results: str | Path, output_dir: str | Path | None = None, keep: Any = None) -> Path:
    """A subject that cannot be copied does not stop the others."""
    kept, target = _kept_facts(keep), Study(_empty_folder(output_dir, as_path(results)))
    target.refuse_if_read_only()
    study, subjects = open_study(results)
    key, pseudonyms = key_of(study), {}
    faults = [f"{fault.subject} is not in the copy: {fault}" for fault in subjects.left_out]
    protect(target.path, study.sources())
    for name in sorted(subjects.by_name, key=key.pseudonym):  # the files' times tell no order of names
        try:
            pseudonyms[name] = copy_subject(study, subjects.by_name[name], target, key, kept)
        except InputError as error:
            faults.append(f"{name} is not in the copy: {error}")
    if pseudonyms:
        # Subjects that could not be read keep their rows, and their place in the methods' counts.
        unread = {x.subject: key.pseudonym(x.subject) for x in listed_faults(study, subjects) if x.subject}
        with target.locked():
            target.keep_ranges(study.own_ranges())
            write_unread(target.path, list(map(anonymous_fault, sorted(unread.values()))))
        excluded = sum(bool(row["excluded"]) for row in write_report(target).rows)
        total = len(subjects.by_name.keys() | {fault.subject for fault in subjects.left_out})
        print(f"The copy is in {target.path}, with {len(pseudonyms)} of {total} subjects.")
        if excluded:
            print(f"Excluded subjects are in it too, without the reason: {excluded}.")
        _tell_who_is_who(study, dict(sorted((pseudonyms | unread).items())))
        print(LIMITS + (f" It also holds {', '.join(kept)}." if kept else ""))
    raise_faults(faults)
    return target.path
