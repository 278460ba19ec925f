"""What the names of files and folders say: which are labels, whose they are, and which phase they show."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from .formats import hdf5, metaimage, nifti, nrrd
from .visit_names import SURELY_A_VISIT, VISIT

SUFFIXES = (*nifti.SUFFIXES, *nrrd.SUFFIXES, *metaimage.SUFFIXES, *hdf5.SUFFIXES)
_LABEL = r"(gt|labels?|mask|seg|segmentation)"
_LABEL_WORD = re.compile(rf"[_. -]{_LABEL}(?=[_. -]|$)", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r"(labels?|masks?|segmentations?|gt)(tr|ts|va|val)?", re.IGNORECASE)
_IMAGE_FOLDER = re.compile(r"(images?|scans?|imgs?)(tr|ts|va|val)?|data|slices", re.IGNORECASE)
_ED, _ES = r"ed|(?:end[_-]?)?diastol(?:e|ic)", r"es|(?:end[_-]?)?systol(?:e|ic)"
_PHASE = re.compile(rf"frame[_-]?(\d+)|({_ED})|{_ES}", re.IGNORECASE)
_PHASE_ENDING = re.compile(rf"([_-]({_PHASE.pattern}|4d|sax?|cine))+$", re.IGNORECASE)
_PHASE_WORD = re.compile(rf"(^|[_-])({_PHASE.pattern})(?=$|[_-])", re.IGNORECASE)
_CHANNEL_ENDING = re.compile(r"_0000$")  # nnU-Net's
# A name that says what a thing is, and not whose.
_KIND = re.compile(rf"{_IMAGE_FOLDER.pattern}|{_PHASE.pattern}|cine|4d|sax?|dicom|dcm|nifti|nii", re.IGNORECASE)
_VISIT_FOLDER = re.compile(VISIT, re.IGNORECASE)
_VISIT_ENDING = re.compile(rf"([_ -]({VISIT}))+$", re.IGNORECASE)
_PATIENT_FOLDER = re.compile(r"(p|pt|pat(ient)?|sub(j(ect)?)?|case)[_ -]?\d+", re.IGNORECASE)


def some(paths: Sequence[Path]) -> str:
    first = ", ".join(map(str, paths[:5]))
    return f"{first} and {len(paths) - 5} more" if len(paths) > 5 else first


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


def without_label_words(name: str) -> str:
    """`Segmentation-label` names nobody."""
    return _LABEL_WORD.sub("", f"_{name}")[1:]


def is_sorting_folder(name: str) -> bool:
    """Whether a folder's name says only that it holds images, or labels."""
    return bool(_LABEL_FOLDER.fullmatch(name) or _IMAGE_FOLDER.fullmatch(name))


def patient_of(name: str) -> str:
    """`patient001_frame12` and `patient001_ED` are scans of `patient001`."""
    return _PHASE_ENDING.sub("", _CHANNEL_ENDING.sub("", name)) or name


def phase_of(name: str) -> int | str | None:
    """The frame's number, `ED` or `ES`, if the name of a single volume ends in one, or a folder of it is one."""
    match = re.search(rf"(?:^|[/_-])(?:{_PHASE.pattern})(?:_sax?)?$", _CHANNEL_ENDING.sub("", name), re.IGNORECASE)
    match = match or next(filter(None, map(_PHASE.fullmatch, reversed(name.split("/")))), None)
    return match and (int(match[1]) if match[1] else "ED" if match[2] else "ES")


def is_label(path: Path, root: Path) -> bool:
    in_folder = any(_LABEL_FOLDER.fullmatch(part) for part in path.relative_to(root).parts[:-1])
    named = re.search(rf"[_. -]{_LABEL}$", f"_{stem(path)}", re.IGNORECASE)
    return in_folder or path.name.lower().endswith(".seg.nrrd") or bool(named)


def pairing_key(path: Path, root: Path, label: bool = False) -> tuple[str, ...]:
    """What an image and its label have in common: their place and name, less the words for `image` and `label`."""
    folders = [part for part in path.relative_to(root).parts[:-1] if not is_sorting_folder(part) and part != "final"]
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


def names_a_patient(name: str) -> bool:
    return bool(_PATIENT_FOLDER.fullmatch(name))


def names_nobody(name: str) -> bool:
    return bool(_KIND.fullmatch(name))


def names_a_visit(name: str) -> bool:
    return bool(_VISIT_ENDING.search(f"_{name}"))


def person_at(place: Path, root: Path) -> str:
    """The same for all of a patient's visits, as far as the names on the way to a subject's `place` tell."""
    parts = Path(as_name(os.path.relpath(place, root))).parts
    last = next((n for n, part in enumerate(parts) if _PATIENT_FOLDER.fullmatch(part)), len(parts))
    personal = [_VISIT_ENDING.sub("", part) for part in parts[: last + 1] if not _VISIT_FOLDER.fullmatch(part)]
    if not personal and root.name and re.fullmatch(SURELY_A_VISIT, "/".join(parts), re.IGNORECASE):
        return as_name(root.name)
    return "/".join(personal or parts)  # folders such as `study1` and `study2` are then the patients themselves


def _homes(images: Sequence[Path], root: Path) -> dict[Path, Path]:
    """Whose each scan seems to be, as an absolute path: its patient's folder, or else its file less the phase.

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
        people = {name.lower() for name in names.values() if not _KIND.fullmatch(name)}
        alone = len(people) == 1 and folder != base and not _KIND.fullmatch(folder.name)
        for image, name in names.items():
            is_patient = _KIND.fullmatch(name) or alone or people == {folder.name.lower()}
            places[image] = whose_folder(folder) if is_patient else folder / name
            if base in folder.parents and base not in places[image].parents:
                nameless[image] = folder
    return places | nameless if len(set(places.values())) > 1 else places


class Subject(NamedTuple):
    images: list[Path]
    place: Path  # absolute; it gives the subject its name
    home: Path  # the same for subjects that may be one patient's


def whose_file(image: Path) -> str:
    """Its name less all that says what it shows; empty for `sa_ED.nii`."""
    return patient_of(f"__{stem(image)}").lstrip("_").lower()


def _less_phase(image: Path) -> str:
    return _PHASE_WORD.sub("", _CHANNEL_ENDING.sub("", stem(image)))


def _grouped(images: Sequence[Path], key: Callable[[Path], object]) -> list[list[Path]]:
    groups = defaultdict(list)
    for image in images:
        groups[key(image)].append(image)
    return list(groups.values())


def _beats(phases: dict[Path, int | str]) -> list[list[Path]]:
    """Files of one name that each claim another phase. Where two claim one, the name must match to the letter."""
    beats = []
    for namesakes in _grouped(list(phases), whose_file):
        if len({phases[image] for image in namesakes}) == len(namesakes):
            beats.append(namesakes)
            continue
        for alike in _grouped(namesakes, lambda image: (_less_phase(image), image.name.removeprefix(stem(image)))):
            claims = Counter(phases[image] for image in alike)
            beats.append([image for image in alike if claims[phases[image]] == 1])
            beats += [[image] for image in alike if claims[phases[image]] > 1]
    return [beat for beat in beats if beat]


def _parted(images: Sequence[Path], root: Path, is_cine_of: Callable[[Path, Path], bool]) -> list[list[Path]]:
    """One home's files by subject. A file that names no phase joins a beat only if they can belong to no other."""
    phases = {image: phase_of(image.relative_to(root).with_name(stem(image)).as_posix()) for image in images}
    beats = _beats({image: phase for image, phase in phases.items() if phase is not None})

    def fits(whole: Path, frame: Path) -> bool:
        same_patient = (
            whose_file(whole) == whose_file(frame) and whose_file(whole) and not _KIND.fullmatch(whose_file(whole))
        )
        return bool(same_patient) or _less_phase(whole) == _less_phase(frame) or is_cine_of(whole, frame)

    wholes = [image for image in images if phases[image] is None]
    matches = {whole: [n for n, beat in enumerate(beats) if fits(whole, beat[0])] for whole in wholes}
    suitors = Counter(n for fitting in matches.values() for n in fitting)
    alone = []
    for whole, fitting in matches.items():
        if len(fitting) == 1 and suitors[fitting[0]] == 1:
            beats[fitting[0]].append(whole)
        else:
            alone.append([whole])
    return sorted(map(sorted, beats + alone))


def find_subjects(
    images: Sequence[Path], root: Path, is_cine_of: Callable[[Path, Path], bool] = lambda *_: False
) -> list[Subject]:
    """Files are one subject only where their names or headers show it.

    Args:
        is_cine_of: whether the first file's header shows a cine on the second's grid.
    """
    homes, subjects = _homes(images, root), []
    for together in _grouped(images, homes.get):
        home, parts = homes[together[0]], _parted(together, root, is_cine_of)
        several_files = [part for part in parts if len(part) > 1]
        one_name = len({image.with_name(stem(image)) for image in together}) == 1
        for part in parts:
            keeps_home = one_name or several_files == [part]
            name = stem(part[0]) if len(part) == 1 else _less_phase(part[0])
            subjects.append(Subject(part, home if keeps_home else Path(os.path.abspath(part[0].parent / name)), home))
    return subjects


def names_of(places: set[Path], root: Path) -> dict[Path, str]:
    """A subject goes by the last part of its place. A namesake, a visit or a kind of scan keeps its folders."""
    base, namesakes = Path(os.path.abspath(root)), Counter(as_name(place.name) for place in places)
    names = {}
    for place in places:
        name = as_name(place.name)
        is_kind = _KIND.fullmatch(patient_of(name)) and base in whose_folder(place.parent).parents
        if base in place.parents and (namesakes[name] > 1 or _VISIT_FOLDER.fullmatch(name) or is_kind):
            name = as_name(place.relative_to(base).as_posix())
        names[place] = name or "scan"
    return names


def unique(names: Sequence[str]) -> list[str]:
    """The second `a` becomes `a_2`, on a disk that ignores letter case too."""
    reserved, seen, result = {name.lower() for name in names}, set(), []
    for name in names:
        if name.lower() in seen:
            name = next(f"{name}_{n}" for n in count(2) if f"{name}_{n}".lower() not in reserved)
            reserved.add(name.lower())
        seen.add(name.lower())
        result.append(name)
    return result


def subjects_of(images: Sequence[Path], root: Path) -> dict[Path, str]:
    subjects = find_subjects(images, root)
    names = names_of({subject.place for subject in subjects}, root)
    distinct = unique([names[subject.place] for subject in subjects])
    return {image: name for subject, name in zip(subjects, distinct, strict=True) for image in subject.images}
