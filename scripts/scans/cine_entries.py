"""Whose each DICOM cine is, and what its results are called: by its folder, and never by its header's names."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from .formats.dicom import Cine
from .names import as_name, names_of, person_at, whose_folder
from .scan import Entry

log = logging.getLogger("uavit")


def _homes(folders: Collection[Path]) -> dict[Path, Path]:
    """Each study's folder as its subject's, absolute. Among several, that is the highest that holds no other."""
    studies_below = Counter(above for folder in folders for above in (folder, *folder.parents))
    homes = {}
    for folder in folders:
        home = folder
        while len(folders) > 1 and studies_below[home.parent] == 1:
            home = home.parent
        homes[folder] = Path(os.path.abspath(home))
    owners = {folder: whose_folder(home) for folder, home in homes.items()}
    return owners if len(set(owners.values())) == len(owners) else homes


def _log_images(subject: str, cine: Cine) -> None:
    used, left_out = ", ".join(cine.used), ", ".join(cine.left_out) or "none"
    if cine.views:
        used += "; as long-axis views: " + ", ".join(dict.fromkeys(view.used[0] for view in cine.views))
    count = sum(len(part.keys) for part in (cine, *cine.views))
    log.info(
        "%s: %d of its study's %d images; series used: %s; left out: %s",
        subject,
        count,
        cine.study_images,
        used,
        left_out,
    )


def cine_entries(cines: Sequence[tuple[Path, Cine]], root: Path) -> list[tuple[Entry, Cine]]:
    """From cines with their studies' folders. Several studies in a folder, or cines in a study, are numbered."""
    study_numbers = defaultdict[Path, dict[str, int]](dict)
    for folder, cine in cines:
        study_numbers[folder].setdefault(cine.study, len(study_numbers[folder]) + 1)
    base, homes = Path(os.path.abspath(root)), _homes(study_numbers)
    subjects = names_of(set(homes.values()), root)
    ids_differ = len({cine.facts.get("patient_id") for _, cine in cines}) > 1  # an anonymiser may give everyone one
    entries, named_studies = [], set()
    for folder, cine in cines:
        home = homes[folder]
        ending = f"_study{study_numbers[folder][cine.study]}" if len(study_numbers[folder]) > 1 else ""
        if cine.study in named_studies:
            ending += f"_series{cine.numbers[0]}"
        named_studies.add(cine.study)
        place = as_name(home.relative_to(base).as_posix()) if base in home.parents else subjects[home]
        entry = Entry(image=str(folder), name=place + ending, subject=subjects[home] + ending, source=cine)
        entry["patient"] = (ids_differ and cine.facts.get("patient_id")) or person_at(home, root)
        if cine.segmentations:
            entry["label"] = str(cine.segmentations[-1])
        entries.append((entry, cine))
        _log_images(entry["subject"], cine)
    return entries
