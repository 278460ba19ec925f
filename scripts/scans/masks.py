"""The labels in any folder as masks to measure, with their images or without."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.anatomy import HEART, LabelOrder
from ..core.faults import Fault, InputError, raise_faults
from ..core.files import as_path
from ..core.flags import Flag, Kind
from . import archives
from .formats.dicom import Cine
from .formats.opened import Facts
from .grid import Grid
from .info import read_info
from .labels import read_label, warnings_of
from .layouts import look_through
from .long_axes import is_long_axis_label
from .names import (
    as_name,
    find_subjects,
    is_sorting_folder,
    names_of,
    person_at,
    stem,
    unique,
    whose_folder,
    without_label_ending,
    without_label_words,
)
from .pairing import FoundLabel
from .reading import read_scan, timed
from .scan import Entry, Scan

log = logging.getLogger("uavit")


def label_files(entry: Entry) -> list[Path]:
    """All that an entry's label is read from."""
    source = entry.get("source")
    if "label_source" in entry:
        return entry["label_source"].files
    return list(source.segmentations) if isinstance(source, Cine) else [Path(entry["label"])]


def _lone_place(name: Path, label: FoundLabel, root: Path) -> Path:
    """Where the image of a label would be. A folder of structures is whose the folder is."""
    if not label.source or without_label_words(stem(name)):
        return name.with_name(f"{without_label_ending(stem(name))}.nii")
    if folders := [part for part in name.parent.relative_to(root).parts if not is_sorting_folder(part)]:
        return root.joinpath(*folders[:-1], f"{folders[-1]}.nii")
    above = next(folder for folder in (root.resolve(), *root.resolve().parents) if not is_sorting_folder(folder.name))
    return root / f"{whose_folder(above).name}.nii"


def _newest(entry: Entry, labels: list[FoundLabel]) -> Entry:
    newest = max(labels, key=lambda label: archives.on_disk(label.path).stat().st_mtime_ns)
    if len(labels) > 1:
        log.warning("%s is the newest of %d masks of that scan, and is the one measured.", newest.path, len(labels))
    return newest.of(entry)


def _without_images(labels: dict[Path, FoundLabel], root: Path, taken: list[str]) -> list[Entry]:
    """`taken` are the names of the subjects that have images."""
    by_place = defaultdict(list)
    for name, label in labels.items():
        if is_long_axis_label(label.path, root):
            log.info("%s is of a long-axis view, and is not measured.", label.path)
        else:
            by_place[_lone_place(name, label, root)].append(label)
    subjects = find_subjects(list(by_place), root)
    names = names_of({subject.place for subject in subjects}, root)
    distinct = unique([*taken, *(names[subject.place] for subject in subjects)])[len(taken) :]
    entries = []
    for subject, subject_name in zip(subjects, distinct, strict=True):
        for place in subject.images:
            scan_name = as_name(place.relative_to(root).with_suffix("").as_posix())
            entry = Entry(image="", name=scan_name, subject=subject_name, patient=person_at(subject.home, root))
            entry = _newest(entry, by_place[place])
            entries.append(entry | {"image": entry["label"]})
    return entries


def find_masks(folder: str | Path | None, label_order: LabelOrder | None = None) -> tuple[list[Entry], list[Fault]]:
    """An entry for each scan that has a label, and the faults of files that are no entry's.

    A label with no image is its own `image`. Where no file is named as a label, all are taken for masks.
    """
    if folder is None or not (as_path(folder).is_dir() or archives.is_zip(as_path(folder))):
        raise InputError("no such folder; name the one that holds the masks", folder)
    found = look_through(folder, label_order=label_order or HEART)
    labels, entries = found.labels, []
    for entry in (entry for entry in found.entries if "label" in entry):
        seconds = [label for other, label in labels.seconds if other is entry]
        entries.append(_newest(entry, [FoundLabel(Path(entry["label"]), entry.get("label_source")), *seconds]))
    alone = {name: labels.by_name[name] for name in labels.unpaired}
    if not entries and not labels.by_name and not labels.unread:
        alone = {path: FoundLabel(path) for path in found.volumes}
    entries += _without_images(alone, labels.root, sorted({entry["subject"] for entry in entries}))
    faults = found.bad_files + labels.unread
    if not entries:
        raise_faults(faults or [Fault(str(folder), "holds no masks, such as NAME_seg.nii.gz or NAME.cvi42wsx")])
    names = unique([entry["name"] for entry in entries])
    return [entry | {"name": name} for entry, name in zip(entries, names, strict=True)], faults


def _without_image(path: Path, grid: Grid) -> Scan:
    frames, slices, *pixels = grid.shape
    blank, voxels = np.zeros((frames, slices), dtype=bool), np.empty((0, slices, *pixels), dtype=np.float32)
    return Scan("", "", path, None, grid, Facts(), (), "", tuple(range(frames)), blank, voxels)


def read_mask(entry: Entry, label_order: LabelOrder = HEART) -> tuple[Scan, np.ndarray]:
    """An entry's scan, and its mask (frames, slices, rows, columns) with the structures as 1, 2, 3, ...

    With no image, the scan has no voxels and no digest. Frames that nobody drew are empty.
    """
    path, source, own_source = Path(entry["label"]), entry.get("source"), entry.get("label_source")
    image = read_scan(Path(entry["image"]), source) if source or entry["image"] != entry["label"] else None
    drawing = read_label(path, image.grid if image else None, label_order, own_source or source)
    scan = image or _without_image(path, drawing.grid)
    # A cine's label may lie anywhere, beside another patient's Info.cfg.
    facts, grid = timed(scan.facts | (Facts() if isinstance(source, Cine) else read_info(path.parent)), scan.grid)
    doubts = (Flag(Kind.LABEL_IN_DOUBT, values={"cause": words}) for words in warnings_of(drawing, own_source))
    flags = (*scan.flags, *entry.get("flags", ()), *doubts)
    scan = replace(scan, name=entry["name"], subject=entry["subject"], grid=grid, facts=facts, flags=flags)
    return scan, drawing.values
