"""`uavit measure`: bring a results folder up to date, or measure any other folder of masks."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from ..core.anatomy import HEART, LabelOrder, Structures, parse_label_order
from ..core.faults import Fault, InputError, raise_faults
from ..core.modes import protect
from ..evaluation.ranges import read_ranges
from ..export.keys import copy_key
from ..review.report import say_what_was_written, write_report
from ..scans.label_orders import default_label_order
from ..scans.masks import find_masks, label_files
from ..scans.names import SUFFIXES, phase_of, stem, without_label_ending
from ..scans.scan import Entry
from ..scans.walking import walk
from ..study.editing import NoChange
from ..study.importing import copy_subject, import_mask, refuse_another_order
from ..study.result import ENDINGS, MASK, Result
from ..study.sources import source_files
from ..study.store import Study

log = logging.getLogger("uavit")


def _other_volumes(study: Study, results: Sequence[Result]) -> list[Path]:
    of_results = {study.file(result.name, ending) for result in results for ending in ENDINGS}
    return [path for path in walk(study.path) if path.name.lower().endswith(SUFFIXES) and path not in of_results]


def _take_frames(study: Study, results: Sequence[Result]) -> None:
    """Each `NAME_frameN_seg` goes into the cine `NAME` beside it."""
    cines = {study.path / result.name: result for result in results if len(result.record.frames) > 1}
    measured = {file for result in results if result.imported for file in result.imported.files}
    for path in _other_volumes(study, results):
        name = without_label_ending(stem(path))
        cine = cines.get(path.with_name(re.sub(r"(?i)_frame_?\d+$", "", name)))
        if cine and name != stem(path) and isinstance(number := phase_of(name), int):
            if str(path.resolve()) in measured:
                continue
            with suppress(NoChange), study.editing(cine.subject) as editor:
                editor.take(path, editor.moment(number))
            kept = study.commit({}, [path.relative_to(study.path).as_posix()])
            log.info("%s is now frame %d of its cine, and is kept in %s.", path, number, kept)


def _masks_to_import(
    study: Study, results: Sequence[Result], asked: Structures | None, faults: list[Fault]
) -> Iterator[tuple[Entry, Structures, Path]]:
    """Those in the folder that are no result's own, and those elsewhere that were measured into it before."""
    by_name, here = {result.name: result for result in results}, study.path.resolve()
    folders = {Path(result.imported.folder) for result in results if result.imported}
    if not results or _other_volumes(study, results):
        folders.add(here)
    for folder in sorted(filter(Path.is_dir, folders)):
        earlier = (x.record.anatomy.structures for x in results if x.imported and Path(x.imported.folder) == folder)
        structures = asked or next(earlier, None) or parse_label_order(default_label_order(folder, HEART))
        try:
            entries, unread = find_masks(folder, structures)
        except InputError:
            if not results:
                raise
            continue
        faults += unread if folder == here else []
        for entry in entries:
            result = by_name.get(entry["name"])
            if result and result.imported and Path(result.imported.folder) == folder:
                if Path(entry["label"]) != here / (result.name + MASK) or not result.imported.digest:
                    yield entry, asked or result.record.anatomy.structures, folder
            elif folder == here and not result:
                yield entry, structures, folder


def _refuse_a_second_count(study: Study, target: Study) -> None:
    if target.path.resolve().is_relative_to(study.path.resolve()):
        raise InputError("it is within the results, which would then hold each subject twice", target.path)
    if study.anonymous and target.results() and not target.anonymous:
        raise InputError("it holds named results, who may be these very subjects; choose another", target.path)


def measure_masks(
    dataset_dir: str | Path | None = None,
    output_dir: str | Path | None = None,
    label_order: LabelOrder | None = None,
    reference: str | Path | None = None,
) -> None:
    if dataset_dir is None or not (study := Study(dataset_dir)).path.is_dir():
        raise InputError("no such folder; name the one that holds the masks", dataset_dir)
    target = (
        study if output_dir is None or Study(output_dir).path.resolve() == study.path.resolve() else Study(output_dir)
    )
    target.refuse_if_read_only()
    ranges = read_ranges(reference) or study.own_ranges()
    results, faults = study.results(), list[Fault]()
    asked = None if label_order is None else parse_label_order(label_order)
    for result in results if asked else ():
        if asked and (not result.imported or study.log(result.subject).reviewed):
            refuse_another_order(result, asked, "a result knows its own values, so leave out --label_order")
    if not study.read_only:
        _take_frames(study, results)
    masks = list(_masks_to_import(study, results, asked, faults))
    if not (results or masks or study.damaged):
        raise_faults(faults)
        raise InputError("holds no masks, such as NAME_seg.nii.gz", study.path)
    if masks or not study.anonymous:
        target.refuse_if_anonymous()
    if results and target is not study:
        _refuse_a_second_count(study, target)
    places = {place for entry, *_ in masks for place in label_files(entry)}
    places |= {Path(path) for entry, *_ in masks for path in [entry["image"], *entry.get("long_axes", [])]}
    protect(target.path, [*study.sources(), *(file for place in places for file in source_files(place))])
    target.keep_ranges(ranges if reference or target is not study else None)

    if results and target is not study:
        subjects = study.subjects()
        faults += subjects.left_out
        for subject in subjects.by_name.values():
            copy_subject(study, subject, target)
        target.take_unread(study)
        copy_key(study, target)
    for entry, structures, folder in tqdm(masks, "Measuring", unit="mask", disable=None if masks else True):
        try:
            import_mask(target, entry, structures, folder)
        except InputError as error:
            faults.append(Fault.of(error, entry["subject"]))
    subjects = write_report(target, faults)
    say_what_was_written(target, subjects)
    raise_faults(faults)
