"""What the names of files and folders say: which are labels, whose they are, and which phase they show."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .formats import hdf5, nifti, nrrd
from .info import find_info

SUFFIXES = (*nifti.SUFFIXES, *nrrd.SUFFIXES, *hdf5.SUFFIXES)
_LABEL_ENDING = re.compile(r"[_. -](gt|labels?|mask|seg|segmentation)$", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r"(labels?|masks?|segmentations?|gt)(tr|ts|va|val)?", re.IGNORECASE)
_IMAGE_FOLDER = re.compile(r"(images?|scans?|imgs?)(tr|ts|va|val)?|data|slices", re.IGNORECASE)
_PHASE_ENDING = re.compile(r"([_-](frame_?\d+|4d|ed|es|sax?|cine))+$", re.IGNORECASE)
_CHANNEL_ENDING = re.compile(r"_0000$")  # nnU-Net's


def stem(path: Path) -> str:
    suffix = next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), path.suffix)
    return path.name[: len(path.name) - len(suffix)]


def without_label_ending(name: str) -> str:
    return _LABEL_ENDING.sub("", name) or name


def patient_of(name: str) -> str:
    """`patient001_frame12` and `patient001_ED` are scans of `patient001`."""
    return _PHASE_ENDING.sub("", _CHANNEL_ENDING.sub("", name)) or name


def phase_of(name: str) -> int | str | None:
    """The frame's number, `ED` or `ES`, if the name of a single volume has one."""
    match = re.search(r"(?:^|[/_-])(?:frame_?(\d+)|(ed|es))(?:_sax?)?$", _CHANNEL_ENDING.sub("", name), re.IGNORECASE)
    return match and (int(match[1]) if match[1] else match[2].upper())


def is_label(path: Path, root: Path) -> bool:
    in_folder = any(_LABEL_FOLDER.fullmatch(part) for part in path.relative_to(root).parts[:-1])
    return in_folder or path.name.lower().endswith(".seg.nrrd") or bool(_LABEL_ENDING.search(f"_{stem(path)}"))


def pairing_key(path: Path, root: Path) -> tuple[str, ...]:
    """What an image and its label have in common: their place and name, less the words for `image` and `label`."""
    folders = [
        part
        for part in path.relative_to(root).parts[:-1]
        if not (_LABEL_FOLDER.fullmatch(part) or _IMAGE_FOLDER.fullmatch(part) or part == "final")
    ]
    name = re.sub(r"[_.-](image|img)$", "", _LABEL_ENDING.sub("", f"_{stem(path)}"), flags=re.IGNORECASE)
    return tuple(part.lower() for part in (*folders, _CHANNEL_ENDING.sub("", name)))


def subjects_of(images: Sequence[Path], root: Path) -> dict[Path, str]:
    """A subject is named after its patient folder, or else after its file. Namesakes keep their folders' names."""
    by_folder = defaultdict(list)
    for image in images:
        by_folder[image.parent].append(image)
    places: dict[Path, Path] = {}
    for folder, members in by_folder.items():
        patients = {patient_of(stem(image)).lower() for image in members}
        own_name = folder.resolve().name
        is_patient = (
            find_info(folder) is not None
            or patients == {own_name.lower()}
            or (len(patients) == 1 and folder != root and not _IMAGE_FOLDER.fullmatch(own_name))
            or all(re.fullmatch(r"ed|es|cine|4d|frame_?\d+", patient) for patient in patients)
        )
        for image in members:
            places[image] = folder if is_patient else folder / patient_of(stem(image))
    namesakes = defaultdict(set)
    for place in places.values():
        namesakes[place.name or place.resolve().name].add(place)
    return {
        image: name
        if len(namesakes[name := place.name or place.resolve().name]) == 1
        else place.relative_to(root).as_posix()
        for image, place in places.items()
    }
