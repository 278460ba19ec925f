"""Finding the scans in a folder, with their labels and subjects. No voxel is read."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..faults import InputError, raise_faults
from ..files import as_path
from .formats import hdf5
from .formats.dicom import find_cines
from .formats.dicom.images import is_dicom
from .names import SUFFIXES, is_label, pairing_key, stem, subjects_of
from .scan import BadEntry, Entry

log = logging.getLogger("uavit")

RESULT_ENDINGS = ("_uncertainty.nii.gz", "_seg.nii.gz", "_image.nii.gz")


@dataclass
class Survey:
    entries: list[Entry] = field(default_factory=list)
    bad_files: list[str] = field(default_factory=list)  # faults of files that belong to no entry
    bad_pairs: list[str] = field(default_factory=list)  # faults in how labels pair with images


def walk(root: Path) -> Iterator[Path]:
    """Every file but hidden ones and MONAI Label's drafts, in order, through links and each folder once."""
    seen = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        skip = real in seen or Path(folder).parts[-2:] == ("labels", "original")
        seen.add(real)
        folders[:] = [] if skip else sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from () if skip else (Path(folder, name) for name in sorted(files) if not name.startswith("."))


def _without_results(files: list[Path]) -> list[Path]:
    """What uavit wrote lies beside an uncertainty map, and is neither a scan nor a label."""
    names = [str(path).removesuffix(RESULT_ENDINGS[0]) for path in files if path.name.endswith(RESULT_ENDINGS[0])]
    results = {Path(name + ending) for name in names for ending in RESULT_ENDINGS}
    return [path for path in files if path not in results]


def _pair(images: Sequence[Path], labels: Sequence[Path], root: Path, faults: list[str]) -> dict[Path, Path]:
    by_key, by_folder = defaultdict(list), defaultdict(list)
    for image in images:
        by_key[pairing_key(image, root)].append(image)
        by_folder[image.parent].append(image)
    pairs: dict[Path, Path] = {}
    for label in labels:
        key = pairing_key(label, root)
        matches = by_key[key] if key[-1] else by_key[key] or by_folder[label.parent]  # a bare `Segmentation.seg.nrrd`
        if len(matches) != 1:
            cause = f"fits both {matches[0]} and {matches[1]}" if matches else "has no image of the same name"
            faults.append(f"{label}: this label {cause}")
        elif pairs.setdefault(matches[0], label) != label:
            faults.append(f"{matches[0]}: it has two labels, {pairs[matches[0]]} and {label}")
    return pairs


def _add_files(found: Survey, images: list[Path], labels: list[Path], root: Path) -> None:
    stacks = hdf5.stack_slices([path for path in images if path.name.lower().endswith(hdf5.SUFFIXES)])
    images = sorted([path for path in images if not path.name.lower().endswith(hdf5.SUFFIXES)] + list(stacks))
    pairs = _pair(images, labels, root, found.bad_pairs)
    subjects = subjects_of(images, root)
    for image in images:
        name = image.relative_to(root).with_name(stem(image)).as_posix()
        entry: Entry = {"image": str(image), "name": name, "subject": subjects[image]}
        if image in stacks:
            entry["source"] = stacks[image]
        if image in pairs or (image in stacks and stacks[image].has_label()):
            entry["label"] = str(pairs.get(image, image))
        found.entries.append(entry)


def _dicom_files(files: Sequence[Path], faults: list[str]) -> Iterator[Path]:
    for path in files:
        try:
            if path.is_file() and is_dicom(path):
                yield path
            elif path.suffix.lower() in (".dcm", ".ima"):
                faults.append(f"{path}: {'not a DICOM file' if path.stat().st_size else 'the file is empty'}")
        except OSError as error:
            faults.append(f"{path}: cannot be read: {error.strerror}")


def _patient_folder(folder: Path, studies: Counter[Path]) -> Path:
    """A study's own folder, or where there are several, the highest one above it that holds no other.

    Args:
        studies: how many studies' folders lie at or below each folder.
    """
    while studies[folder.parent] == 1:
        folder = folder.parent
    return folder


def _add_cines(found: Survey, files: Sequence[Path], root: Path) -> None:
    cines, faults = find_cines(_dicom_files(files, found.bad_files), root)
    found.bad_files += faults
    sharing, numbered = Counter(folder for folder, _ in cines), Counter[Path]()
    studies = Counter(above for folder in sharing for above in (folder, *folder.parents))
    homes = {folder: _patient_folder(folder, studies) if len(sharing) > 1 else folder for folder in sharing}
    namesakes = Counter(home.resolve().name for home in homes.values())
    for folder, cine in cines:
        home = homes[folder]
        place = home.relative_to(root).as_posix() if home != root else root.resolve().name
        numbered[folder] += 1
        ending = f"_study{numbered[folder]}" if sharing[folder] > 1 else ""
        subject = (Path(place).name if namesakes[home.resolve().name] == 1 else place) + ending
        found.entries.append({"image": str(folder), "name": place + ending, "subject": subject, "source": cine})
        log.info("%s: series used: %s; left out: %s", subject, ", ".join(cine.used), ", ".join(cine.left_out) or "none")


def _part_namesakes(entries: list[Entry]) -> None:
    """`a.nii` and `a.nrrd` must not write the same results, on a disk that ignores letter case either."""
    counts = Counter(entry["name"].lower() for entry in entries)
    taken = Counter[str]()
    for entry in entries:
        if counts[key := entry["name"].lower()] > 1:
            taken[key] += 1
            if taken[key] > 1:
                entry["name"] += f"_{taken[key]}"
                entry["subject"] += f"_{taken[key]}"
                log.warning("%s: another scan has its name, so it goes by %s", entry["image"], entry["name"])


def _places(dataset_dir: object) -> tuple[Path, list[Path]]:
    """The folders and files that are named, and the folder that holds them all."""
    names = list(dataset_dir) if isinstance(dataset_dir, list | tuple) else [dataset_dir]
    missing = [name for name in names or [""] if name == "" or not as_path(name).exists()]
    raise_faults([f"{name or 'dataset_dir is blank'}: no such folder or file" for name in missing])
    places = [Path(os.path.abspath(as_path(name))) if len(names) > 1 else as_path(name) for name in names]
    return Path(os.path.commonpath([place if place.is_dir() else place.parent for place in places])), places


def survey(dataset_dir: object) -> Survey:
    """The entries under a folder, in one file, or in a list of both. A file that is named is never a label."""
    root, places = _places(dataset_dir)
    named = {place for place in places if not place.is_dir()}
    files = [*named, *_without_results([path for place in places if place.is_dir() for path in walk(place)])]
    volumes = sorted({path for path in files if path.name.lower().endswith(SUFFIXES)})
    labels = [path for path in volumes if path not in named and is_label(path, root)]
    found = Survey()
    _add_files(found, sorted(set(volumes) - set(labels)), labels, root)
    _add_cines(found, sorted(set(files) - set(volumes)), root)
    _part_namesakes(found.entries)
    if not found.entries:
        raise_faults(found.bad_files)
        only = ", only labels" if labels else ""
        raise InputError(f"{places[0]}: holds no scans (NIfTI, NRRD, DICOM or SSL4MIS HDF5){only}")
    return found


def without_label(entry: Entry) -> Entry:
    bare = entry.copy()
    bare.pop("label", None)
    return bare


def find_scans(dataset_dir: object) -> list[Entry | BadEntry]:
    """The scans to segment; labels play no part."""
    found = survey(dataset_dir)
    return [*map(without_label, found.entries), *(BadEntry(fault=fault) for fault in found.bad_files)]
