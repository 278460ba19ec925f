"""What the names of files and folders say: which are labels, whose they are, and which phase they show."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .formats import hdf5, nifti, nrrd

SUFFIXES = (*nifti.SUFFIXES, *nrrd.SUFFIXES, *hdf5.SUFFIXES)
_LABEL = r"(gt|labels?|mask|seg|segmentation)"
_LABEL_WORD = re.compile(rf"[_. -]{_LABEL}(?=[_. -]|$)", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r"(labels?|masks?|segmentations?|gt)(tr|ts|va|val)?", re.IGNORECASE)
_IMAGE_FOLDER = re.compile(r"(images?|scans?|imgs?)(tr|ts|va|val)?|data|slices", re.IGNORECASE)
_PHASE_ENDING = re.compile(r"([_-](frame_?\d+|4d|ed|es|sax?|cine))+$", re.IGNORECASE)
_PHASE = re.compile(r"frame_?(\d+)|(ed|es)", re.IGNORECASE)
_CHANNEL_ENDING = re.compile(r"_0000$")  # nnU-Net's
# A name that says what a thing is, and not whose.
_KIND = re.compile(rf"{_IMAGE_FOLDER.pattern}|{_PHASE.pattern}|cine|4d|sax?|dicom|dcm|nifti|nii", re.IGNORECASE)
_VISIT = (
    r"(visit|ses(sion)?|study|exam|time_?point|tp|follow[_ -]?up|fu|day|week|month|year)[_ -]?\d+|v\d|t\d"
    r"|baseline|follow[_ -]?up|pre|post|rest|stress|(19|20)\d\d[_.-]?[01]\d[_.-]?[0-3]\d"
)
_VISIT_FOLDER = re.compile(_VISIT, re.IGNORECASE)
_VISIT_ENDING = re.compile(rf"([_ -]({_VISIT}))+$", re.IGNORECASE)
_PATIENT_FOLDER = re.compile(r"(p|pt|pat(ient)?|sub(j(ect)?)?|case)[_ -]?\d+", re.IGNORECASE)


def stem(path: Path) -> str:
    suffix = next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), path.suffix)
    return path.name[: len(path.name) - len(suffix)]


def as_name(place: str) -> str:
    """A place as the name of a subject or a result: text that can be written, in which a zip file is a folder."""
    return re.sub(r"\.zip(?=/|$)", "", os.fsencode(place).decode(errors="replace"), flags=re.IGNORECASE)


def without_label_ending(name: str) -> str:
    """Less its word for `label`, wherever that stands: `a_gt` and `seg_a` are labels of `a`."""
    words = list(_LABEL_WORD.finditer(f"_{name}"))
    return (f"_{name}"[: words[-1].start()] + f"_{name}"[words[-1].end() :])[1:] or name if words else name


def patient_of(name: str) -> str:
    """`patient001_frame12` and `patient001_ED` are scans of `patient001`."""
    return _PHASE_ENDING.sub("", _CHANNEL_ENDING.sub("", name)) or name


def phase_of(name: str) -> int | str | None:
    """The frame's number, `ED` or `ES`, if the name of a single volume ends in one, or a folder of it is one."""
    match = re.search(rf"(?:^|[/_-])(?:{_PHASE.pattern})(?:_sax?)?$", _CHANNEL_ENDING.sub("", name), re.IGNORECASE)
    match = match or next(filter(None, map(_PHASE.fullmatch, reversed(name.split("/")))), None)
    return match and (int(match[1]) if match[1] else match[2].upper())


def is_label(path: Path, root: Path) -> bool:
    in_folder = any(_LABEL_FOLDER.fullmatch(part) for part in path.relative_to(root).parts[:-1])
    named = re.search(rf"[_. -]{_LABEL}$", f"_{stem(path)}", re.IGNORECASE)
    return in_folder or path.name.lower().endswith(".seg.nrrd") or bool(named)


def pairing_key(path: Path, root: Path, label: bool = False) -> tuple[str, ...]:
    """What an image and its label have in common: their place and name, less the words for `image` and `label`."""
    folders = [
        part
        for part in path.relative_to(root).parts[:-1]
        if not (_LABEL_FOLDER.fullmatch(part) or _IMAGE_FOLDER.fullmatch(part) or part == "final")
    ]
    name = without_label_ending(stem(path)) if label else stem(path)
    name = re.sub(rf"[_. -](image|img)(?=[_. -]|$)|^_{_LABEL}$", "", f"_{name}", flags=re.IGNORECASE)
    return tuple(part.lower() for part in (*folders, _CHANNEL_ENDING.sub("", name)))


def labels_among(volumes: Sequence[Path], root: Path) -> list[Path]:
    """With the word for a label elsewhere in its name than at the end, a file is one if there is an image for it."""
    sure = {path for path in volumes if is_label(path, root)}
    images = {pairing_key(path, root) for path in volumes if path not in sure}
    maybe = (path for path in volumes if _LABEL_WORD.search(f"_{stem(path)}"))
    return sorted(sure | {path for path in maybe if pairing_key(path, root, label=True) in images})


def whose_folder(folder: Path) -> Path:
    """`alice/DICOM` is Alice's."""
    return next((place for place in (folder, *folder.parents) if not _KIND.fullmatch(as_name(place.name))), folder)


def person_at(place: Path, root: Path) -> str:
    """The same for all of a patient's visits, as far as the names on the way to a subject's `place` tell."""
    parts = Path(as_name(os.path.relpath(place, root))).parts
    last = next((n for n, part in enumerate(parts) if _PATIENT_FOLDER.fullmatch(part)), len(parts))
    # Folders that are all named like visits are the patients themselves.
    own = [_VISIT_ENDING.sub("", part) for part in parts[: last + 1] if not _VISIT_FOLDER.fullmatch(part)]
    return "/".join(own or parts)


def places_of(images: Sequence[Path], root: Path) -> dict[Path, Path]:
    """Where each scan's subject is, as an absolute path: its patient's folder, or else its file less the phase.

    A folder is a patient's if all its scans have one name but for their phases. One that is named `ED` is no place.
    """
    base, by_folder = Path(os.path.abspath(root)), defaultdict(list)
    for image in images:
        parts = image.parent.relative_to(root).parts
        by_folder[base.joinpath(*(part for part in parts if not _PHASE.fullmatch(part)))].append(image)
    places: dict[Path, Path] = {}
    nameless: dict[Path, Path] = {}  # folders within `root` whose names on the way there say of nobody whose they are
    for folder, members in by_folder.items():
        names = {image: patient_of(stem(image)) for image in members}
        own = {name.lower() for name in names.values() if not _KIND.fullmatch(name)}
        alone = len(own) == 1 and folder != base and not _KIND.fullmatch(folder.name)
        for image, name in names.items():
            is_patient = _KIND.fullmatch(name) or alone or own == {folder.name.lower()}
            places[image] = whose_folder(folder) if is_patient else folder / name
            if base in folder.parents and base not in places[image].parents:
                nameless[image] = folder
    return places | nameless if len(set(places.values())) > 1 else places


def names_of(places: set[Path], root: Path) -> dict[Path, str]:
    """A subject goes by the last part of its place. Namesakes, and visits, keep their folders' names."""
    base, namesakes = Path(os.path.abspath(root)), defaultdict(list)
    for place in places:
        namesakes[as_name(place.name)].append(place)
    return {
        place: as_name(place.relative_to(base).as_posix())
        if base in place.parents and (len(own) > 1 or _VISIT_FOLDER.fullmatch(name))
        else name or "scan"
        for name, own in namesakes.items()
        for place in own
    }


def subjects_of(images: Sequence[Path], root: Path) -> dict[Path, str]:
    places = places_of(images, root)
    names = names_of(set(places.values()), root)
    return {image: names[place] for image, place in places.items()}
