"""Finding the scans in a folder, with their labels and subjects. Every file is used, named as a fault, or logged."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..core.anatomy import HEART, LabelOrder, parse_label_order
from ..core.faults import Fault, InputError, raise_faults
from ..core.files import as_path, read_json
from ..core.flags import Flag, Kind
from . import archives
from .cine_entries import cine_entries
from .companions import flag_split_files, other_contrasts
from .formats import hdf5
from .formats.cvi42 import is_workspace
from .formats.dicom import Cine, find_cines, series_numbers
from .formats.dicom.images import is_dicom
from .info import find_info
from .long_axes import find_long_axes
from .names import (
    SUFFIXES,
    Subject,
    as_name,
    find_subjects,
    names_of,
    person_at,
    some,
    stem,
    unique,
)
from .pairing import Labels, without_label
from .reading import data_files, grid_if_readable, read_scan
from .scan import BadEntry, Entry
from .walking import unzipped, walk

log = logging.getLogger("uavit")

RESULT_ENDINGS = ("_uncertainty.nii.gz", "_seg.nii.gz", "_image.nii.gz")
_RECORD = "_record.json"
_NOT_READ = {
    (".zip", ".7z", ".rar", ".tar", ".tgz", ".tar.gz"): "this kind of file is not read; if it holds a scan, unpack it",
    (".hdr", ".par", ".mgz", ".mnc"): "this kind of file is not read; if it holds a scan, save it as NIfTI or NRRD",
    (".cvi42ws",): "the contours of cvi42's binary workspace are not read; export it from cvi42 as XML (.cvi42wsx)",
    (".con", ".stl", ".vtk", ".vtp", ".roi"): "contours and meshes in this format are not read; save a mask as NIfTI",
}


@dataclass
class Survey:
    entries: list[Entry] = field(default_factory=list)
    bad_files: list[Fault] = field(default_factory=list)  # of files that belong to no entry
    volumes: list[Path] = field(default_factory=list)  # all the files of scans and labels, DICOM aside
    labels: Labels = field(default_factory=lambda: Labels(Path()))
    long_axes: dict[Path, list[Path]] = field(default_factory=dict)  # each view's stacks


def _has_derived_mask(record: Path) -> bool:
    """Whether uavit wrote the mask beside a result's record. One that was measured where it lay is its user's."""
    try:
        imported = read_json(record)["imported"]
        return not (imported and imported["stands_in"])
    except (InputError, KeyError, TypeError):
        return False


def _without_results(files: list[Path]) -> list[Path]:
    """What uavit wrote is neither a scan nor a label."""
    names = {str(path).removesuffix(RESULT_ENDINGS[0]) for path in files if path.name.endswith(RESULT_ENDINGS[0])}
    records = {str(path).removesuffix(_RECORD): path for path in files if path.name.endswith(_RECORD)}
    names |= {name for name, record in records.items() if name not in names and _has_derived_mask(record)}
    results = {Path(name + ending) for name in names for ending in RESULT_ENDINGS}
    return [path for path in files if path not in results]


def _content(path: Path) -> object:
    try:
        scan = read_scan(path)
    except InputError:
        return path
    return scan.digest, *(round(mm, 3) for mm in scan.grid.spacing_mm or ())


def _without_copies(volumes: Sequence[Path]) -> list[Path]:
    """Of files that differ in their suffix or in being zipped, and hold the same voxels, the first."""
    namesakes, kept = defaultdict(list), list[Path]()
    for path in volumes:
        namesakes[as_name(str(path.with_name(stem(path)))), path.name.lower().endswith(".seg.nrrd")].append(path)
    for paths in namesakes.values():
        firsts: dict[object, Path] = {}
        for path in paths:
            content = _content(path) if len(paths) > 1 else path
            if firsts.setdefault(content, path) != path:
                log.info("%s: a copy of %s, and passed over.", path, firsts[content].name)
        kept += firsts.values()
    return kept


def _is_cine_of(cine: Path, frame: Path) -> bool:
    grid, other = grid_if_readable(cine), grid_if_readable(frame)
    return bool(grid and other and grid.shape[0] > 1 and grid.same_as(other))


def _file_subjects(found: Survey, files: list[Path], root: Path, named: set[Path]) -> list[list[Entry]]:
    in_hdf5 = {path for path in files if path.name.lower().endswith(hdf5.SUFFIXES)}
    stacks = hdf5.stack_slices(sorted(in_hdf5))
    if copies := sorted(in_hdf5.difference(*(stack.files for stack in stacks.values()))):
        log.info("Slices of a volume that is here too, and passed over: %s", some(copies))
    images = sorted({*files} - in_hdf5 | {*stacks})
    labels = found.labels.pair_by_name(images)
    images = sorted({*images} - other_contrasts(images, wanted={*labels, *named}))
    views = find_long_axes([image for image in images if image not in stacks], root)
    # Weights can be trained on long-axis images, and then segment them.
    are_the_scans = len(views) == len(images) and (labels or named.issuperset(views))
    found.long_axes = {} if are_the_scans else views
    subjects = find_subjects([image for image in images if image not in found.long_axes], root, _is_cine_of)
    names = names_of({subject.place for subject in subjects}, root)
    sharing = Counter(folder for subject in subjects for folder in {image.parent for image in subject.images})
    shared_info = {folder for folder, count in sharing.items() if count > 1 and find_info(folder)}
    homes = Counter(subject.home for subject in subjects)
    for home in (home for home, count in homes.items() if count > 1):
        log.warning(
            "Warning: %s: nothing shows its scans to be one heartbeat, so they are %d subjects.", home, homes[home]
        )

    def entry_of(image: Path, subject: Subject) -> Entry:
        name = as_name(image.relative_to(root).with_name(stem(image)).as_posix())
        entry = Entry(image=str(image), name=name, subject=names[subject.place], patient=person_at(subject.home, root))
        if image.parent in shared_info:
            entry["flags"] = [Flag(Kind.SHARED_INFO)]
        if image in stacks:
            entry["source"] = stacks[image]
        for label in labels.get(image, ()):
            found.labels.give(entry, label)
        if image in stacks and stacks[image].has_label():
            entry.setdefault("label", str(image))
        return entry

    return [[entry_of(image, subject) for image in subject.images] for subject in subjects]


def _add_long_axes(found: Survey, subjects: Sequence[list[Entry]]) -> None:
    """A subject's first scan holds them all."""
    by_stack = defaultdict(list)
    for view, stacks in found.long_axes.items():
        for stack in stacks:
            by_stack[str(stack)].append(view)
    for entries in subjects:
        if views := sorted({view for entry in entries for view in by_stack[entry["image"]]}):
            entries[0]["long_axes"] = list(map(str, views))
            log.info("%s: long-axis views: %s", entries[0]["subject"], ", ".join(view.name for view in views))
    if alone := [view for view, stacks in found.long_axes.items() if not stacks]:
        log.warning("Warning: long-axis views with no short-axis stack of their own, and passed over: %s", some(alone))


def _dicom_files_and_workspaces(files: Sequence[Path], faults: list[Fault]) -> tuple[list[Path], list[Path]]:
    """The other files are named in the log."""
    dicom, workspaces, others = [], [], []
    for path in files:
        name = path.name.lower()
        try:
            if archives.is_file(path) and is_dicom(path):
                dicom.append(path)
            elif archives.is_file(path) and is_workspace(path):
                workspaces.append(path)
            elif name.endswith((".dcm", ".ima")):
                cause = "not a DICOM file" if archives.on_disk(path).stat().st_size else "the file is empty"
                faults.append(Fault(str(path), cause))
            elif advice := next((advice for endings, advice in _NOT_READ.items() if name.endswith(endings)), None):
                log.warning("Warning: %s: %s.", path, advice)
            elif not name.startswith(("info.cfg", "dataset.json")):
                others.append(path)
        except OSError as error:
            faults.append(Fault(str(path), f"cannot be read: {error.strerror or error}"))
    if others:
        log.info("Not scans, and passed over: %s", some(others))
    return dicom, workspaces


def _named_apart(subjects: Sequence[list[Entry]]) -> list[Entry]:
    """No two subjects share a name, and no two scans write the same results, as `a.nii` and `a.nrrd` would."""
    for scans, subject in zip(subjects, unique([scans[0]["subject"] for scans in subjects]), strict=True):
        if subject != scans[0]["subject"]:
            log.warning("%s: another subject has its name, so it goes by %s", scans[0]["image"], subject)
        for entry in scans:
            entry["subject"] = subject
    entries = sorted((entry for scans in subjects for entry in scans), key=_order)
    for entry, name in zip(entries, unique([entry["name"] for entry in entries]), strict=True):
        entry["name"] = name
    return entries


def _order(entry: Entry) -> tuple[bool, Path]:
    """Files by their paths, and then the cines as they were found. Splits go by this order."""
    is_cine = isinstance(entry.get("source"), Cine)
    return is_cine, Path() if is_cine else Path(entry["image"])


def _places(dataset_dir: str | Path | None) -> tuple[Path, list[Path]]:
    """The folders and files that are named, and the folder that holds them all."""
    names = list(dataset_dir) if isinstance(dataset_dir, list | tuple) else [dataset_dir]
    missing = [name for name in names or [""] if name == "" or not as_path(name).exists()]
    raise_faults([f"{name or 'dataset_dir is blank'}: no such folder or file" for name in missing])
    places = [Path(os.path.abspath(as_path(name))) if len(names) > 1 else as_path(name) for name in names]
    return Path(os.path.commonpath([place if place.is_dir() else place.parent for place in places])), places


def look_through(
    dataset_dir: str | Path | None, series: object = None, label_order: LabelOrder | None = HEART
) -> Survey:
    """What lies under a folder, in one file, or in a list of both, which may be no scan at all.

    Args:
        series: the numbers of the only DICOM series to use.
        label_order: for telling a structure's file by its name. With None, labels play no part.
    """
    (root, places), found = _places(dataset_dir), Survey()
    named = {place for place in places if not place.is_dir()}
    walked = [path for place in places if place.is_dir() for path in walk(place, found.bad_files)]
    files = sorted(set(unzipped([*named, *_without_results(walked)], found.bad_files)))
    found.volumes = _without_copies([path for path in files if path.name.lower().endswith(SUFFIXES)])
    found.labels = Labels.among(found.volumes, root, named, parse_label_order(label_order or HEART))
    subjects = _file_subjects(found, sorted(set(found.volumes) - found.labels.files), root, named)
    _add_long_axes(found, subjects)
    flag_split_files(subjects)
    detached = {file for path in found.volumes for file in data_files(path)}
    others = [path for path in files if not path.name.lower().endswith(SUFFIXES) and path not in detached]
    dicom, workspaces = _dicom_files_and_workspaces(others, found.bad_files)
    in_folders, faults = find_cines(dicom, root, series_numbers(series))
    found.bad_files += faults
    cines = cine_entries(in_folders, root)
    if series is not None and not cines:
        raise_faults(found.bad_files or [f"{places[0]}: --series chooses among DICOM series, and there are none"])
    found.labels.pair_with_cines(cines)
    found.labels.add_workspaces(workspaces if label_order else [], cines)
    found.entries = _named_apart([*([entry] for entry, _ in cines), *subjects])
    return found


def survey(dataset_dir: str | Path | None, series: object = None, label_order: LabelOrder | None = HEART) -> Survey:
    """`look_through` for a folder that must hold scans."""
    found = look_through(dataset_dir, series, label_order)
    if not found.entries:
        raise_faults(found.bad_files + found.labels.unread)
        place = _places(dataset_dir)[1][0]
        if found.long_axes:
            raise InputError("holds no stack, only long-axis views. For weights of those, name the files", place)
        only = ", only labels" if found.labels.files else ""
        raise InputError(f"holds no scans (NIfTI, NRRD, MetaImage, DICOM or SSL4MIS HDF5){only}", place)
    return found


def find_scans(dataset_dir: str | Path | None, series: object = None) -> list[Entry | BadEntry]:
    """The scans to segment; labels play no part."""
    found = survey(dataset_dir, series, label_order=None)
    if found.labels.files:
        log.info("Labels by their names, and not segmented: %s", some(sorted(found.labels.files)))
    if alone := [found.labels.by_name[name].path for name in found.labels.unpaired]:
        log.warning("Warning: taken for labels, with no image: %s. To segment one, name its file.", some(alone))
    return [*map(without_label, found.entries), *(BadEntry(fault=fault) for fault in found.bad_files)]
