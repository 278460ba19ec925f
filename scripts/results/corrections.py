"""Masks that a person has corrected or drawn, read back to be measured."""

import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from monai.transforms import Transform

from ..anatomy import HEART, Anatomy, LabelOrder, parse_label_order
from ..events import CaseEvents
from ..faults import InputError
from ..files import as_path
from ..inference.engine import CaseEngine
from ..scans.formats.opened import Facts
from ..scans.grid import Grid
from ..scans.info import read_info
from ..scans.labels import read_label
from ..scans.layouts import survey
from ..scans.names import SUFFIXES, labels_among, stem, subjects_of, without_label_ending
from ..scans.reading import naming, read_scan
from ..scans.scan import Entry, Sample, Scan
from ..scans.walking import walk
from .commits import UNCERTAINTY_ENDING
from .folder import Record, ResultFolder
from .masks import grid_of_result, mask_path, read_automatic, remeasured, with_walls
from .records import RECORD_ENDING, SavedMask, read_record
from .refreshing import withdraw_acceptance
from .sources import describe_source, file_state, same_facts, same_geometry

log = logging.getLogger("uavit")

ORIGIN = ("scan", "cine", "series", "scan_digest", "source", "without_scan")  # the keys that say what a record is of


@dataclass(frozen=True)
class ReadMask(SavedMask):
    states: tuple[tuple[Path, tuple[int, ...]], ...] = ()  # of its file and its record's, before they were read


def find_masks(dataset_dir: object) -> list[Sample]:
    """Each mask in a folder, with its record and its scan where they can be found."""
    given = as_path(dataset_dir)
    if dataset_dir is None or not given.is_dir():
        raise InputError(f"{dataset_dir}: no such folder; name the one that holds the masks")
    volumes = [path for path in walk(given) if path.name.lower().endswith(SUFFIXES)]
    by_name = defaultdict(list)
    for path in labels_among(volumes, given) or volumes:
        if not path.name.endswith((UNCERTAINTY_ENDING, "_image.nii.gz")):
            by_name[path.with_name(without_label_ending(stem(path)))].append(path)
    if not by_name:
        raise InputError(f"{given}: holds no masks, such as NAME_seg.nii.gz")
    labelled: dict[str, Entry] = {}
    with suppress(InputError):  # a folder of masks alone holds no scans
        labelled = {entry["label"]: entry for entry in survey(given).entries if "label" in entry}
    subjects = subjects_of([Path(f"{base}.nii") for base in by_name], given)
    outdated = {given / record["name"] for record in ResultFolder(given).records() if "outdated" in record}
    entries = []
    for base, masks in by_name.items():
        if base in outdated:
            continue
        mask = max(masks, key=lambda path: path.stat().st_mtime_ns)
        if len(masks) > 1:
            log.warning("%s is the newest of %d masks of that scan, and is the one measured.", mask, len(masks))
        entry = {"name": base.relative_to(given).as_posix(), "subject": subjects[Path(f"{base}.nii")]}
        if scan := labelled.get(str(mask)):
            entry |= {"image": scan["image"], "subject": scan["subject"]}
        entries.append(entry | {"mask": str(mask), "base": str(base)})
    return entries


def _lost_scan(path: Path, grid: Grid) -> Scan:
    """Stands for a scan that is no longer there."""
    frames, slices, *pixels = grid.shape
    blank, voxels = np.zeros((frames, slices), dtype=bool), np.empty((0, slices, *pixels), dtype=np.float32)
    return Scan("", "", path, None, grid, Facts(), (), "", tuple(range(frames)), blank, voxels)


class LoadMaskd(Transform):
    """Reads `mask` as a `SavedMask`, with its scan if that is still there."""

    def __init__(self, label_order: LabelOrder | None = None, output_dir: object = None) -> None:
        self.output_dir = None if output_dir is None else as_path(output_dir)
        self.label_order = None if label_order is None else parse_label_order(label_order)

    def __call__(self, data: Sample) -> Sample:
        path, record_path = Path(data["mask"]), Path(data["base"] + RECORD_ENDING)
        states = tuple((file, file_state(file)) for file in (path, record_path))
        record = read_record(record_path) if record_path.is_file() else {}
        places = (data.get("image"), data["base"] + "_image.nii.gz", record.get("scan"))
        image = next((Path(place) for place in places if place and Path(place).is_file()), None)
        found = read_scan(image) if image else None
        anatomy = Anatomy.from_stored(record) if record else Anatomy.usual(HEART)
        if self.label_order not in (None, anatomy.structures):
            anatomy = Anatomy.usual(self.label_order)
        grid = found.grid if found else grid_of_result(Path(data["base"]), record, path) if record else None
        mask, grid, _ = read_label(path, grid, anatomy.structures)
        scan = found or _lost_scan(path, grid)
        if "source" in record:
            facts = record["source"]["facts"] | read_info(path.parent)
        else:
            facts = {} if record.get("without_scan") else record.get("facts", scan.facts)
            facts = facts | read_info(path.parent)
        scan = replace(scan, name=data["name"], subject=data["subject"], facts=facts)
        origin: Record = {key: record[key] for key in ORIGIN if key in record}
        if found and not record:
            origin = {"scan_digest": found.digest, "source": describe_source(found)}
        elif not record:
            origin = {"without_scan": True}
        if self.output_dir is not None and path != self.output_dir / f"{scan.name}_seg.nii.gz":
            inside = path.resolve().is_relative_to(folder := self.output_dir.resolve())
            origin["mask_file"] = str(path.resolve().relative_to(folder) if inside else path.resolve())
        if not record or list(anatomy.structures) != record["label_order"]:
            return {"prediction": ReadMask(scan, anatomy, mask, origin=origin, states=states)}
        with naming(path):
            record = remeasured(record, mask, grid, read_automatic(Path(data["base"]), mask.shape))
        record = with_walls(record, mask, grid)
        record.pop("mask_file", None)
        record |= {"facts": facts}
        return {"prediction": ReadMask(scan, anatomy, mask, record=record, origin=origin, states=states)}


def _same_source(first: Record, second: Record) -> bool:
    if "source" in first and "source" in second:
        same_voxels = first["scan_digest"] == second["scan_digest"]
        if not same_voxels or not same_geometry(first["source"]["geometry"], second["source"]["geometry"]):
            return False
    return same_facts(*({"voxel_ml": record["voxel_ml"]} | record["facts"] for record in (first, second)))


class MaskSaver:
    """Writes the record of each mask that was measured."""

    def __init__(self, folder: ResultFolder) -> None:
        self.folder = folder

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self.save(engine.state.output, engine.state.record))

    def _refuse_a_namesake(self, record: Record, earlier: Record) -> None:
        own, other = (mask_path(self.folder.path, x).resolve() for x in (record, earlier))
        if other.exists() and other.parent != own.parent:
            raise InputError(f"{own}: {other} has a result of that name here; choose another --output_dir")

    def save(self, mask: ReadMask, record: Record) -> None:
        record = record | {"name": mask.scan.name}
        with self.folder.commit() as draft:
            earlier = self.folder.record(record["name"])
            if earlier and any(file_state(path) != state for path, state in mask.states):
                return  # another command has changed it since it was read, and has measured it
            if earlier:
                self._refuse_a_namesake(record, earlier)
                if not _same_source(earlier, record):
                    withdraw_acceptance(self.folder, draft, earlier["subject"])
            draft.write_record(record)
