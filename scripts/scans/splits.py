"""Dividing patients into labelled, unlabelled, validation and test sets."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ..faults import InputError, raise_faults
from ..files import as_path, read_json
from .layouts import Case, find_cases, patient_of, stem, without_label

log = logging.getLogger("uavit")

Patients = dict[str, list[Case]]

PARTS = ("training", "validation", "test")
_PART_NAMES = {"train": "training", "val": "validation", "valid": "validation", "testing": "test"}
VALIDATE_EVERY = 5


@dataclass(frozen=True)
class Split:
    labeled: list[Case]
    unlabeled: list[Case]  # these carry no `label`, so nothing downstream can open one
    validation: list[Case]
    test: list[Case]
    listed: bool  # whether a datalist made the split

    def scored(self, part: object) -> list[Case]:
        """The labelled scans of `part`; with no datalist, every labelled scan."""
        parts = {"training": self.labeled, "validation": self.validation, "test": self.test}
        name = _PART_NAMES.get(str(part).lower(), str(part).lower())
        if name not in parts:
            raise InputError(f"split is {part!r}; use {', '.join(PARTS)}")
        cases = parts[name] if self.listed else self.labeled + self.validation
        if not cases:
            raise InputError(f"the {name} split has no labelled scan here, so there is nothing to score")
        return cases


def _by_patient(cases: list[Case]) -> Patients:
    patients = defaultdict(list)
    for case in cases:
        patients[case["subject"]].append(case)
    return dict(patients)


def _has_label(cases: list[Case]) -> bool:
    return any("label" in case for case in cases)


def _hold_out(patients: Patients) -> dict[str, Patients]:
    labelled = [name for name, cases in patients.items() if _has_label(cases)]
    held = labelled[VALIDATE_EVERY - 1 :: VALIDATE_EVERY]
    training = {name: patients[name] for name in (*labelled, *patients) if name not in held}
    return {"training": training, "validation": {name: patients[name] for name in held}, "test": {}}


def _entry_cases(entry: object, root: Path, patients: Patients, by_file: dict[Path, Case]) -> list[Case]:
    """What one entry of a datalist stands for: a patient's name, a file, or a Decathlon `image` and `label`."""
    if isinstance(entry, str) and entry.strip().lower() in patients:
        return patients[entry.strip().lower()]
    fields = {str(key).lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {"image": entry}
    image, label = (root / str(fields.get(key)).strip().replace("\\", "/") for key in ("image", "label"))
    if not image.is_file():
        return []
    found = {"image": str(image), "name": stem(image), "subject": patient_of(stem(image))}
    case = without_label(by_file.get(image.resolve(), found))
    return [case | {"label": str(label)} if fields.get("label") else case]


def _read_datalist(path: Path, root: Path, cases: list[Case]) -> dict[str, Patients]:
    content = read_json(path)
    keys = {key.strip().lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
    entries = {_PART_NAMES.get(key, key): value for key, value in keys.items()}
    if not any(entries.get(part) for part in PARTS) or not all(isinstance(entries.get(p) or [], list) for p in PARTS):
        raise InputError(f"{path}: a datalist holds lists named {', '.join(PARTS)}")
    patients = {name.lower(): members for name, members in _by_patient(cases).items()}
    by_file = {Path(case["image"]).resolve(): case for case in cases}
    parts, faults = {}, []
    for part in PARTS:
        found = [(entry, _entry_cases(entry, root, patients, by_file)) for entry in entries.get(part) or [] if entry]
        parts[part] = _by_patient(list({case["image"]: case for _, members in found for case in members}.values()))
        missing = [entry for entry, members in found if not members]
        if missing and parts[part]:
            faults += [f"{path}: {entry} of the {part} part is not in {root}" for entry in missing]
        elif missing:
            log.info("None of the %d entries of the datalist's %s part is here; it is skipped.", len(missing), part)
    for first, second in (PARTS[:2], PARTS[1:], PARTS[::2]):
        shared = sorted(parts[first].keys() & parts[second].keys())
        faults += [f"{path}: {name} is in both {first} and {second}" for name in shared]
    raise_faults(faults)
    if not any(parts.values()):
        raise InputError(f"{path}: none of the patients or files that it lists is in {root}")
    return parts


def _distinct(cases: list[Case]) -> list[Case]:
    """ACDC gives a patient's ED and ES frames twice: on their own, and within the cine."""
    has_frames = any("_frame" in Path(case["name"]).name for case in cases)
    return [case for case in cases if not (has_frames and case["name"].endswith("_4d"))]


def split_scans(dataset_dir: object, datalist: object = None, labeled_patients: object = None) -> Split:
    """Split by patient. With `labeled_patients`, only the first so many training patients keep their labels."""
    cases = find_cases(dataset_dir)
    if datalist is None:
        parts = _hold_out(_by_patient(cases))
    else:
        parts = _read_datalist(as_path(datalist), as_path(dataset_dir), cases)
    labelled = [name for name, members in parts["training"].items() if _has_label(members)]
    if labeled_patients is not None:
        if type(labeled_patients) is not int or not 1 <= labeled_patients <= len(labelled):
            raise InputError(
                f"labeled_patients is {labeled_patients!r}, but it must be a whole number from 1 up to the "
                f"{len(labelled)} training patients with labels in {dataset_dir}"
            )
        labelled = labelled[:labeled_patients]
    training, validation, test = ([c for members in parts[p].values() for c in _distinct(members)] for p in PARTS)
    training = [case if case["subject"] in labelled else without_label(case) for case in training]
    return Split(
        labeled=[case for case in training if "label" in case],
        unlabeled=[case for case in training if "label" not in case],
        validation=[case for case in validation if "label" in case],
        test=[case for case in test if "label" in case],
        listed=datalist is not None,
    )
