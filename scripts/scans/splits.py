"""Dividing patients into labelled, unlabelled, validation and test sets."""

import logging
import random
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.anatomy import HEART, LabelOrder
from ..core.faults import Fault, InputError, raise_faults
from ..core.files import as_path, read_json
from ..study.labels import current_entries
from .layouts import Survey, survey
from .names import patient_of, stem
from .pairing import without_label
from .reading import read_grid
from .scan import Entry

log = logging.getLogger("uavit")

Patients = dict[str, list[Entry]]

PARTS = ("training", "validation", "test")
_PART_NAMES = {"training": r"train(ing)?", "validation": r"val(id(ate|ation)?)?|dev", "test": r"test(ing)?"}
VALIDATE_EVERY = 5


@dataclass(frozen=True)
class Split:
    labeled: list[Entry]
    unlabeled: list[Entry]  # these carry no `label`, so nothing downstream can open one
    validation: list[Entry]
    test: list[Entry]
    listed: bool  # whether a datalist, or SSL4MIS's lists, made the split
    faults: list[Fault]  # of files that belong to no entry, left to be raised along with the entries' own

    def scored(self, part: object) -> list[Entry]:
        """The labelled scans of `part`; with no datalist, every labelled scan."""
        raise_faults(self.faults)
        parts = {"training": self.labeled, "validation": self.validation, "test": self.test}
        if (name := _part_named(str(part))) is None:
            raise InputError(f"split is {part!r}; use {', '.join(PARTS)}")
        if name != "validation" and not self.listed:
            raise InputError(f"--split {part} needs a --datalist; without one, every labelled scan is scored")
        entries = parts[name] if self.listed else self.labeled + self.validation
        if not entries:
            raise InputError(f"the {name} split has no labelled scan here, so there is nothing to score")
        return entries


def _part_named(key: str) -> str | None:
    word = re.sub(r"[_ -]?(set|list|data|ids)$", "", key.strip().lower())
    return next((part for part, pattern in _PART_NAMES.items() if re.fullmatch(pattern, word)), None)


def _patient(entry: Entry) -> str:
    return entry.get("patient", entry["subject"])


def _by_patient(entries: list[Entry]) -> Patients:
    patients = defaultdict(list)
    for entry in entries:
        patients[_patient(entry)].append(entry)
    return dict(patients)


def _by_names(entries: list[Entry]) -> Patients:
    """By all that a datalist may call them: their subject, their patient, or a number that is one subject's alone."""
    subjects, numbered = defaultdict(list), defaultdict(list)
    for entry in entries:
        subjects[entry["subject"].lower()].append(entry)
    for name, scans in subjects.items():
        for number in re.findall(r"^\D*0*(\d+)$", name):
            numbered[number].append(scans)
    patients = {name.lower(): scans for name, scans in _by_patient(entries).items()}
    return {number: scans[0] for number, scans in numbered.items() if len(scans) == 1} | patients | subjects


def _has_label(entries: list[Entry]) -> bool:
    return any("label" in entry for entry in entries)


def _hold_out(patients: Patients) -> dict[str, Patients]:
    labelled = [name for name, entries in patients.items() if _has_label(entries)]
    held = labelled[VALIDATE_EVERY - 1 :: VALIDATE_EVERY]
    validation = {name: patients[name] for name in held}
    training = {name: patients[name] for name in (*labelled, *patients) if name not in validation}
    return {"training": training, "validation": validation, "test": {}}


def _entries_of(item: object, root: Path, patients: Patients, by_file: dict[Path, Entry]) -> list[Entry]:
    """What one item of a datalist stands for: a patient's name, a file, or a Decathlon `image` and `label`."""
    if (name := str(int(item) if isinstance(item, float) and item.is_integer() else item).strip().lower()) in patients:
        return patients[name]
    fields = {str(key).lower(): value for key, value in item.items()} if isinstance(item, dict) else {"image": item}
    image, label = (root / str(fields.get(key)).strip().replace("\\", "/") for key in ("image", "label"))
    if not image.is_file() and image.resolve() not in by_file:
        return []
    found: Entry = {"image": str(image), "name": stem(image), "subject": patient_of(stem(image))}
    entry = without_label(by_file.get(image.resolve(), found))
    return [entry | {"label": str(label)} if fields.get("label") else entry]


def _read_datalist(path: Path, root: Path, entries: list[Entry]) -> dict[str, Patients]:
    content = read_json(path)
    lists: dict[str, list[Any]] = defaultdict(list)
    for key, items in content.items() if isinstance(content, dict) else ():
        if (part := _part_named(key)) and not isinstance(items or [], list):
            raise InputError(f"{key} is no list; a datalist holds lists named {', '.join(PARTS)}", path)
        if part:
            lists[part] += items or []
        elif isinstance(items, list):
            log.warning("Warning: %s: the list %r is not used, as it is none of %s.", path, key, ", ".join(PARTS))
    if not any(lists.values()):
        raise InputError(f"a datalist holds lists named {', '.join(PARTS)}", path)
    return _listed_parts(lists, path, root, entries)


def _listed_parts(lists: dict[str, Any], path: Path, root: Path, entries: list[Entry]) -> dict[str, Patients]:
    patients = _by_names(entries)
    by_file = {Path(entry["image"]).resolve(): entry for entry in entries}
    parts, faults = {}, []
    for part in PARTS:
        found = [
            (item, _entries_of(item, root, patients, by_file)) for item in lists.get(part, ()) if item or item == 0
        ]
        distinct = {(entry["image"], entry["name"]): entry for _, members in found for entry in members}
        parts[part] = _by_patient(list(distinct.values()))
        missing = [item for item, members in found if not members]
        if missing and parts[part]:
            faults += [f"{path}: {item} of the {part} part is not in {root}" for item in missing]
        elif missing:
            log.info("None of the %d entries of the datalist's %s part is here; it is skipped.", len(missing), part)
    for first, second in (PARTS[:2], PARTS[1:], PARTS[::2]):
        shared = sorted(parts[first].keys() & parts[second].keys())
        faults += [f"{path}: {name} is in both {first} and {second}" for name in shared]
    raise_faults(faults)
    if not any(parts.values()):
        raise InputError(f"none of the patients or files that it lists is in {root}", path)
    return parts


def _ssl4mis_lists(root: Path, entries: list[Entry]) -> dict[str, Patients] | None:
    """SSL4MIS keeps its split beside its files, as lists of slices or volumes."""
    files = {"training": "train_slices.list", "validation": "val.list", "test": "test.list"}
    if not (root / files["training"]).is_file():
        return None
    lists = {
        part: [patient_of(re.sub(r"_slice_\d+", "", line)) for line in (root / name).read_text("utf-8-sig").split()]
        for part, name in files.items()
        if (root / name).is_file()
    }
    return _listed_parts(lists, root / files["training"], root, entries)


def _distinct(entries: list[Entry]) -> list[Entry]:
    """ACDC gives a patient's ED and ES frames twice: on their own, and within the cine."""
    has_frames = any("_frame" in Path(entry["name"]).name for entry in entries)
    return [entry for entry in entries if not (has_frames and entry["name"].endswith("_4d"))]


def _how_many(patients: object, percent: object, available: int, training: int) -> int:
    """How many patients keep their labels; for a `percent`, 0 stands for a part of the first."""
    if percent is not None:
        if patients is not None:
            raise InputError("give labeled_patients or labeled_percent, not both")
        if not isinstance(percent, int | float) or not 0 < percent <= 100 or percent * training // 100 > available:
            raise InputError(
                f"labeled_percent is {percent!r}; {available} of the {training} training patients have labels"
            )
        return int(percent * training // 100)
    if patients is None:
        return available
    if type(patients) is not int or not 0 <= patients <= available:
        raise InputError(
            f"labeled_patients is {patients!r}, but it must be a whole number from 0 up to the "
            f"{available} training patients with labels"
        )
    return patients


def _few_slices(training: list[Entry], percent: float, seed: int) -> list[Entry]:
    """Keep the labels of `percent` of all slices, drawn from the labelled scans; `slices` lists them."""
    counts = [read_grid(Path(entry["image"]), entry.get("source")).shape[1] for entry in training]
    places = [(n, index) for n, entry in enumerate(training) if "label" in entry for index in range(counts[n])]
    drawn = random.Random(seed).sample(places, min(len(places), max(1, round(percent / 100 * sum(counts)))))
    chosen = [sorted(index for scan, index in drawn if scan == n) for n in range(len(training))]
    return [
        entry | {"slices": slices} if slices else without_label(entry)
        for entry, slices in zip(training, chosen, strict=True)
    ]


def _scans_or_results(dataset_dir: str | Path | None, series: object, label_order: LabelOrder) -> Survey:
    """A folder of results that holds no scans of its own stands for the scans that they were made from."""
    try:
        return survey(dataset_dir, series, label_order)
    except InputError:
        if dataset_dir != "" and (entries := current_entries(as_path(dataset_dir))):
            return Survey(entries)
        raise


def split_scans(
    dataset_dir: str | Path | None,
    datalist: str | Path | None = None,
    labeled_patients: int | None = None,
    labeled_percent: Any = None,
    seed: int = 0,
    series: object = None,
    label_order: LabelOrder = HEART,
) -> Split:
    """Split by patient. Only the first `labeled_patients`, or `labeled_percent`, of those in training keep labels."""
    found = _scans_or_results(dataset_dir, series, label_order)
    if datalist is None:
        listed = _ssl4mis_lists(as_path(dataset_dir), found.entries)
    else:
        listed = _read_datalist(as_path(datalist), as_path(dataset_dir), found.entries)
    parts = listed or _hold_out(_by_patient(found.entries))
    # A Decathlon datalist may pair a label with an image of quite another name.
    paired = {entry.get("label") for part in parts.values() for members in part.values() for entry in members}
    labelled = [name for name, members in parts["training"].items() if _has_label(members)]
    count = _how_many(labeled_patients, labeled_percent, len(labelled), len(parts["training"]))
    kept = set(labelled[: count if labeled_percent is None else max(1, count)])
    training, validation, test = ([c for members in parts[p].values() for c in _distinct(members)] for p in PARTS)
    distinct = {entry["image"] for entry in (*training, *validation, *test)}
    listed_images = [entry["image"] for part in parts.values() for members in part.values() for entry in members]
    if cines := [image for image in listed_images if image not in distinct]:
        log.info("%d cines, such as %s, are passed over: their frames are here as files.", len(cines), cines[0])
    training = [entry if _patient(entry) in kept else without_label(entry) for entry in training]
    if kept and not count:
        training = _few_slices(training, labeled_percent, seed)
    return Split(
        labeled=[entry for entry in training if "label" in entry],
        unlabeled=[entry for entry in training if "label" not in entry],
        validation=[entry for entry in validation if "label" in entry],
        test=[entry for entry in test if "label" in entry],
        listed=listed is not None,
        faults=found.bad_files + [fault for fault in found.labels.faults if fault.path not in paired],
    )
