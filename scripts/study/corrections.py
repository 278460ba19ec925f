"""Masks that a person has corrected or drawn, read back to be measured."""

import logging
import shutil
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.anatomy import HEART, Anatomy, LabelOrder, parse_label_order
from ..core.events import CaseEvents
from ..core.faults import InputError
from ..core.files import as_path, atomic_write
from ..core.modes import derived_from
from ..inference.engine import CaseEngine
from ..inference.prediction import Prediction
from ..measures.record import Record
from ..scans.formats.opened import Facts
from ..scans.grid import Grid
from ..scans.info import read_info
from ..scans.labels import read_label
from ..scans.layouts import RESULT_ENDINGS, survey
from ..scans.long_axes import is_long_axis_label
from ..scans.names import SUFFIXES, labels_among, stem, subjects_of, without_label_ending
from ..scans.reading import naming, read_scan, timed
from ..scans.scan import Entry, Sample, Scan
from ..scans.walking import walk
from .commits import UNCERTAINTY_ENDING, Draft
from .folder import ResultFolder
from .long_axes import LONG_AXES_ENDING, has_long_axes, write_long_axes
from .masks import counted, grid_of_result, mask_path, read_automatic, remeasured, with_walls
from .records import SavedMask, record_of
from .refreshing import withdraw_acceptance
from .review import Review
from .sources import describe_source, file_state, same_facts, same_geometry
from .steps import Steps
from .stored_records import RECORD_ENDING, read_record

log = logging.getLogger("uavit")


ORIGIN = ("scan", "cine", "series", "scan_digest", "source", "without_scan")  # the fields that say what a record is of


def find_masks(dataset_dir: str | Path | None) -> list[Sample]:
    """Each mask in a folder, with its record and its scan where they can be found."""
    given = as_path(dataset_dir)
    if dataset_dir is None or not given.is_dir():
        raise InputError(f"{dataset_dir}: no such folder; name the one that holds the masks")
    volumes = [path for path in walk(given) if path.name.lower().endswith(SUFFIXES)]
    by_name = defaultdict(list)
    for path in labels_among(volumes, given) or volumes:
        if path.name.endswith((UNCERTAINTY_ENDING, "_image.nii.gz")):
            continue
        if is_long_axis_label(path, given):
            log.info("%s is of a long-axis view, and is not measured.", path)
        else:
            by_name[path.with_name(without_label_ending(stem(path)))].append(path)
    records = ResultFolder(given).records()
    for record in records:
        if record.mask_file and (mask := mask_path(given, record)).is_file() and not mask.is_relative_to(given):
            by_name.setdefault(given / record.name, [mask])  # it was measured into this folder from another
    if not by_name:
        raise InputError(f"{given}: holds no masks, such as NAME_seg.nii.gz")
    scans: list[Entry] = []
    if any(not path.name.endswith(RESULT_ENDINGS) for path in volumes):
        with suppress(InputError):  # a folder of masks alone holds no scans
            scans = survey(given).entries
    labelled = {scan["label"]: scan for scan in scans if "label" in scan}
    views = {scan["subject"]: scan["long_axes"] for scan in scans if "long_axes" in scan}
    subjects = subjects_of([Path(f"{base}.nii") for base in by_name], given)
    outdated = {given / record.name for record in records if record.outdated}
    entries = []
    for base, masks in by_name.items():
        if base in outdated:
            continue
        mask = max(masks, key=lambda path: path.stat().st_mtime_ns)
        if len(masks) > 1:
            log.warning("%s is the newest of %d masks of that scan, and is the one measured.", mask, len(masks))
        entry: Sample = {"name": base.relative_to(given).as_posix(), "subject": subjects[Path(f"{base}.nii")]}
        if scan := labelled.get(str(mask)):
            entry |= {"image": scan["image"], "subject": scan["subject"], "long_axes": views.pop(scan["subject"], [])}
        entries.append(entry | {"mask": str(mask), "base": str(base)})
    return entries


def _lost_scan(path: Path, grid: Grid) -> Scan:
    """Stands for a scan that is no longer there."""
    frames, slices, *pixels = grid.shape
    blank, voxels = np.zeros((frames, slices), dtype=bool), np.empty((0, slices, *pixels), dtype=np.float32)
    return Scan("", "", path, None, grid, Facts(), (), "", tuple(range(frames)), blank, voxels)


def _facts_before(earlier: Record | None, scan: Scan) -> Facts:
    """What is known of a mask apart from the `Info.cfg` beside it."""
    if earlier and not earlier.without_scan:
        return earlier.source.facts if earlier.source else earlier.facts
    return (Facts(frame_ms=scan.grid.frame_ms) if scan.grid.frame_ms else Facts()) | scan.facts


class LoadMaskd:
    """Reads `mask` as a `SavedMask`, with its scan if that is still there."""

    def __init__(self, label_order: LabelOrder | None = None, output_dir: str | Path | None = None) -> None:
        self.output_dir = None if output_dir is None else as_path(output_dir)
        self.label_order = None if label_order is None else parse_label_order(label_order)

    def _mask_file(self, path: Path, name: str) -> str | None:
        if self.output_dir is None or path == self.output_dir / f"{name}_seg.nii.gz":
            return None
        path, folder = path.resolve(), self.output_dir.resolve()
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)

    def __call__(self, data: Sample) -> Sample:
        path, base, record_path = Path(data["mask"]), Path(data["base"]), Path(data["base"] + RECORD_ENDING)
        states = tuple((file, file_state(file)) for file in (path, record_path))
        earlier = read_record(record_path) if record_path.is_file() else None
        places = (data.get("image"), f"{base}_image.nii.gz", earlier and earlier.scan)
        image = next((Path(place) for place in places if place and Path(place).is_file()), None)
        found = read_scan(image) if image else None
        anatomy = earlier.anatomy if earlier else Anatomy.usual(HEART)
        if self.label_order not in (None, anatomy.structures):
            anatomy = Anatomy.usual(self.label_order)
        grid = found.grid if found else grid_of_result(base, earlier, path) if earlier else None
        mask, grid, _ = read_label(path, grid, anatomy.structures)
        scan = found or _lost_scan(path, grid)
        facts, _ = timed(_facts_before(earlier, scan) | read_info(path.parent), grid)
        scan = replace(scan, name=data["name"], subject=data["subject"], facts=facts)
        if earlier and anatomy == earlier.anatomy:
            with naming(path):
                record = remeasured(earlier, mask, grid, read_automatic(base, mask.shape))
            record = replace(with_walls(record, mask, grid), facts=facts)
        else:
            record = record_of(Prediction(scan, anatomy, mask), anatomy)
            if earlier:
                record = replace(record, **{name: getattr(earlier, name) for name in ORIGIN})
            elif found:
                record = replace(record, scan_digest=found.digest, source=describe_source(found))
            else:
                record = replace(record, without_scan=True)
        record = replace(record, name=scan.name, mask_file=self._mask_file(path, scan.name))
        views = data.get("long_axes", [])
        return {"prediction": SavedMask(scan, anatomy, mask, record=record, states=states, base=base, long_axes=views)}


def _same_source(first: Record, second: Record) -> bool:
    if first.source and second.source:
        same_voxels = first.scan_digest == second.scan_digest
        if not same_voxels or not same_geometry(first.source.geometry, second.source.geometry):
            return False
    return same_facts(*({"voxel_ml": record.voxel_ml, **record.facts} for record in (first, second)))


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

    def _with_long_axes(self, draft: Draft, record: Record, mask: SavedMask) -> Record:
        """Those that lie beside its scan, or else those of the result that it comes from."""
        entry = Entry(image=record.scan, name=record.name, subject=record.subject, long_axes=mask.long_axes)
        source = Path(f"{mask.base}{LONG_AXES_ENDING}")
        with derived_from([source, *map(Path, mask.long_axes)], self.folder.path):
            if not has_long_axes(self.folder.path, record, entry):
                return write_long_axes(draft, record, entry, mask)
            if record.long_axes and source.is_file() and source != self.folder.file(record.name, LONG_AXES_ENDING):
                with atomic_write(draft.file(record.name, LONG_AXES_ENDING)) as path:
                    shutil.copyfile(source, path)
        return record

    def _with_valves(self, record: Record, earlier: Record, mask: SavedMask) -> Record:
        """Those that were set here outlast measuring another folder's masks again."""
        if not earlier.planes or not Review.read(self.folder.path, earlier.subject).history:
            return record
        if (earlier.grid, len(earlier.frames)) != (record.grid, len(record.frames)):
            raise InputError(f"{record.name}: its valves were set on another grid; choose another --output_dir")
        return counted(replace(record, valves=earlier.valves, planes=earlier.planes), mask.mask, mask.scan.grid)

    def save(self, mask: SavedMask, record: Record) -> None:
        with self.folder.commit() as draft:
            earlier = self.folder.record(record.name)
            if earlier and any(file_state(path) != state for path, state in mask.states):
                return  # another command has changed it since it was read, and has measured it
            if earlier:
                self._refuse_a_namesake(record, earlier)
                record = self._with_valves(record, earlier, mask)
                if not _same_source(earlier, record):
                    withdraw_acceptance(self.folder, draft, earlier.subject)
            draft.write_record(self._with_long_axes(draft, record, mask))
            changed = earlier and earlier.mask_digest != record.mask_digest
            if earlier and changed and (review := Review.read(self.folder.path, earlier.subject)).history:
                review.masks.setdefault(record.name, earlier.mask_digest)  # a review of 0.3 does not have it
                review.write(draft.path)
        if changed and record.predicted:
            with self.folder.locked(), suppress(InputError):  # a fault in another of its files is named in its turn
                Steps(self.folder, record.subject)  # makes it a step that can be undone
