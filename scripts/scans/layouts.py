"""Finding the scans in a folder, with their labels and subjects, from names alone: no file is opened."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..faults import InputError, raise_faults
from ..files import as_path
from .nifti import SUFFIXES

# `image` and, if it has one, `label` (paths); `name`, unique among the scans found together; `subject`.
Case = dict[str, Any]

_LABEL_ENDING = re.compile(r"[_.-](gt|labels?|mask|seg|segmentation)$", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r"(labels?|masks?|segmentations?|gt)(tr|ts|va|val)?", re.IGNORECASE)
_IMAGE_FOLDER = re.compile(r"(images?|scans?|imgs?)(tr|ts|va|val)?", re.IGNORECASE)
_PHASE_ENDING = re.compile(r"([_-](frame_?\d+|4d|ed|es|sax?|cine))+$", re.IGNORECASE)
_CHANNEL_ENDING = re.compile(r"_0000$")  # nnU-Net's


def stem(path: Path) -> str:
    suffix = next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), path.suffix)
    return path.name[: len(path.name) - len(suffix)]


def patient_of(name: str) -> str:
    """`patient001_frame12` and `patient001_ED` are scans of `patient001`."""
    return _PHASE_ENDING.sub("", _CHANNEL_ENDING.sub("", name)) or name


def _walk(root: Path) -> Iterator[Path]:
    seen = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith("."))
        if real not in seen:
            seen.add(real)
            names = (name for name in files if not name.startswith(".") and name.lower().endswith(SUFFIXES))
            yield from (Path(folder, name) for name in sorted(names))


def _without_results(files: list[Path]) -> list[Path]:
    """Masks that uavit wrote lie beside their uncertainty maps. They are neither scans nor labels."""
    maps = {path for path in files if path.name.endswith("_uncertainty.nii.gz")}
    results = maps | {path.with_name(path.name.replace("_uncertainty.nii.gz", "_seg.nii.gz")) for path in maps}
    return [path for path in files if path not in results]


def _is_label(path: Path, root: Path) -> bool:
    in_folder = any(_LABEL_FOLDER.fullmatch(part) for part in path.relative_to(root).parts[:-1])
    return in_folder or bool(_LABEL_ENDING.search(f"_{stem(path)}"))


def _pairing_key(path: Path, root: Path) -> tuple[str, ...]:
    """What an image and its label have in common: their place and name, less the words for `image` and `label`."""
    folders = [
        part
        for part in path.relative_to(root).parts[:-1]
        if not (_LABEL_FOLDER.fullmatch(part) or _IMAGE_FOLDER.fullmatch(part) or part == "final")
    ]
    name = re.sub(r"[_.-](image|img)$", "", _LABEL_ENDING.sub("", f"_{stem(path)}"), flags=re.IGNORECASE)
    return tuple(part.lower() for part in (*folders, _CHANNEL_ENDING.sub("", name)))


def _pair(images: list[Path], labels: list[Path], root: Path) -> tuple[dict[Path, Path], list[str]]:
    by_key = defaultdict(list)
    for image in images:
        by_key[_pairing_key(image, root)].append(image)
    pairs: dict[Path, Path] = {}
    faults = []
    for label in labels:
        matches = by_key[_pairing_key(label, root)]
        if len(matches) != 1:
            cause = f"fits both {matches[0]} and {matches[1]}" if matches else "has no image of the same name"
            faults.append(f"{label}: this label {cause}")
        elif pairs.setdefault(matches[0], label) != label:
            faults.append(f"{matches[0]}: it has two labels, {pairs[matches[0]]} and {label}")
    return pairs, faults


def _subjects(images: list[Path], root: Path) -> dict[Path, str]:
    """A subject is named after its patient folder, or else after its file."""
    by_folder = defaultdict(list)
    for image in images:
        by_folder[image.parent].append(image)
    places: dict[Path, Path] = {}
    for folder, members in by_folder.items():
        patients = {patient_of(stem(image)).lower() for image in members}
        own_name = folder.absolute().name
        is_patient = (
            any(path.name.lower() == "info.cfg" for path in folder.iterdir())
            or patients == {own_name.lower()}
            or (len(patients) == 1 and folder != root and not _IMAGE_FOLDER.fullmatch(own_name))
            or (folder != root and patients <= {"ed", "es", "cine", "4d"})
        )
        for image in members:
            places[image] = folder if is_patient else folder / patient_of(stem(image))
    namesakes = defaultdict(set)
    for place in places.values():
        namesakes[place.absolute().name].add(place)
    return {
        image: name if len(namesakes[name := place.absolute().name]) == 1 else place.relative_to(root).as_posix()
        for image, place in places.items()
    }


def survey(dataset_dir: object) -> tuple[list[Case], list[str]]:
    """The cases under a folder, or in one file, and the faults in how their labels pair with them."""
    given = as_path(dataset_dir)
    if dataset_dir == "" or not given.exists():
        raise InputError(f"{dataset_dir or 'dataset_dir is blank'}: no such folder or file")
    root = given if given.is_dir() else given.parent
    if given.is_dir():
        files = _without_results([path for path in _walk(root) if path.parts[-3:-1] != ("labels", "original")])
        labels = [path for path in files if _is_label(path, root)]
        images = sorted(set(files) - set(labels))
    else:
        images, labels = [given], []
    if not images:
        raise InputError(f"{given}: holds no scans ({', '.join(SUFFIXES)})" + (", only labels" if labels else ""))
    pairs, faults = _pair(images, labels, root)
    subjects = _subjects(images, root)
    cases: dict[str, Case] = {}
    for image in images:
        name = image.relative_to(root).with_name(stem(image)).as_posix()
        if name in cases:
            raise InputError(f"{image}: has the name of {cases[name]['image']}; their results would collide")
        cases[name] = {"image": str(image), "name": name, "subject": subjects[image]}
        if image in pairs:
            cases[name]["label"] = str(pairs[image])
    return list(cases.values()), faults


def without_label(case: Case) -> Case:
    return {key: value for key, value in case.items() if key != "label"}


def find_scans(dataset_dir: object) -> list[Case]:
    """The scans to segment. Labels play no part."""
    return [without_label(case) for case in survey(dataset_dir)[0]]


def find_cases(dataset_dir: object) -> list[Case]:
    """The scans to train on or to score, with their labels."""
    cases, faults = survey(dataset_dir)
    raise_faults(faults)
    return cases
