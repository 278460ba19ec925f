"""Saving one subject's automatic results. It does not list the folder, and can run in any process."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .. import __version__
from ..core.anatomy import LabelOrder
from ..core.faults import InputError, raise_faults
from ..core.weights import WeightsId
from ..inference.prediction import Prediction
from ..measures.record import Calibration
from ..scans.formats.nifti import nifti_bytes
from ..scans.long_axes import view_sources
from ..scans.scan import Entry, Scan
from .automatic import Automatic, automatic_bytes, mask_bytes, read_automatic
from .cache import cache_path, write_cache
from .folder import ACCEPTED, LOCK, Folder
from .following import OtherScan, follow_scan
from .identity import Claims
from .log import MAIN, log_name, now, withdrawal
from .long_axes import with_long_axes
from .opening import Opened, log_files
from .records import compact, make_record
from .replay import Changes
from .result import AUTOMATIC, IMAGE, LONG_AXES, MASK, RECORD, UNCERTAINTY, Made, Result, result_bytes
from .sources import describe_source

log = logging.getLogger("uavit")

LISTS = ("measurements.csv", "segments.csv", "volumes.csv", "reads.csv", "changes.csv", "data_dictionary.csv")


@dataclass(frozen=True)
class Job:
    """One subject of a `Plan`."""

    entries: Sequence[Entry]
    earlier: Sequence[str]  # the names of the results that it had when it was planned
    stamps: Mapping[str, str]  # of its scans' files before they were read, by their entries' `image`
    fingerprint: str | None
    weights: WeightsId | None
    calibration: Calibration | None


class Unsaved(NamedTuple):
    result: Result
    automatic: Automatic
    files: dict[str, bytes]  # by their endings; all but the record

    def named(self, *endings: str) -> dict[str, bytes]:
        files = self.files | {RECORD: result_bytes(self.result)}
        return {self.result.name + ending: files[ending] for ending in endings or files if ending in files}


def refuse_foreign_files(folder: Folder, entries: Sequence[Entry], has_results: bool = True) -> None:
    """Each of uavit's masks has an uncertainty map or a record beside it, and its tables have results."""
    files = []
    for name in (entry["name"] for entry in entries):
        result = folder.readable(name)
        if not (result and result.made) and not os.path.exists(folder.file(name, UNCERTAINTY)):
            files += [folder.file(name, ending) for ending in (MASK, IMAGE)]
    was_used = any((folder.path / name).exists() for name in (LOCK, ACCEPTED))  # filelock may delete its file
    if not has_results and not folder.damaged and not was_used:
        files += [folder.path / name for name in (*LISTS, "methods.md", "report.html")]
    cause = "it is not uavit's own, and would be overwritten; choose another --output_dir"
    raise_faults([f"{path}: {cause}" for path in files if os.path.exists(path)][:5])


def image_files(scan: Scan) -> dict[str, bytes]:
    """A copy of the scan, if no viewer would lay a NIfTI mask on its own files in the same order, or find them."""
    if not len(scan.voxels) or (scan.path.is_file() and not scan.source):
        return {}
    return {IMAGE: nifti_bytes(scan.grid.to_file(compact(scan.voxels)), scan.grid)}


def _large_files(prediction: Prediction) -> dict[str, bytes]:
    assert prediction.uncertainty is not None
    grid = prediction.scan.grid
    files, uncertainty = image_files(prediction.scan), grid.to_file(prediction.uncertainty)
    # Three decimals are more than the estimate is worth, and the file is a fraction of the size.
    uncertainty.round(3, out=uncertainty)
    return files | {UNCERTAINTY: nifti_bytes(uncertainty, grid)}


def _unsaved(job: Job, entry: Entry, prediction: Prediction, label_order: LabelOrder | None, made: Made) -> Unsaved:
    scan, grid, anatomy = prediction.scan, prediction.scan.grid, prediction.anatomy.in_order(label_order)
    with ThreadPoolExecutor(1) as thread:  # compressing leaves Python free to measure
        large_files = thread.submit(_large_files, prediction)
        record = replace(make_record(prediction, anatomy), calibration=job.calibration)
    source = describe_source(scan, entry, job.stamps.get(entry["image"]))
    result, files = with_long_axes(Result(record, source, made, fingerprint=job.fingerprint), entry, prediction)
    values = prediction.anatomy.structures.values_in(anatomy.structures)
    guess = np.zeros_like(prediction.mask) if prediction.guess is None else prediction.guess
    automatic = Automatic(grid, *(grid.numbered(values[array]) for array in (prediction.mask, guess)))
    files |= large_files.result() | {
        AUTOMATIC: automatic_bytes(automatic),
        MASK: mask_bytes(automatic.mask, grid, anatomy.structures),
    }
    return Unsaved(result, automatic, files)


def _claimed(folder: Folder, job: Job) -> Job:
    """Under the names that are its own now: another command may have taken those of the plan."""
    subject, names = job.entries[0]["subject"], {entry["name"] for entry in job.entries} - set(job.earlier)
    is_taken = any(folder.readable(name) for name in names) or (
        not job.earlier and cache_path(folder, subject).exists()
    )
    if not is_taken:
        return job
    stored = folder.results()
    [entries] = Claims(stored, [job.entries]).subjects
    refuse_foreign_files(folder, entries)
    if entries[0]["subject"] != subject:
        log.info("%s goes by %s in %s.", entries[0]["image"], entries[0]["subject"], folder.path)
    return replace(job, entries=entries, earlier=[x.name for x in stored if x.subject == entries[0]["subject"]])


def _mend(folder: Folder, new: Unsaved, earlier: Result | None) -> bool:
    """Put `new` under the edits of a damaged result, if what is left of that shows it to be of the same scan."""
    is_same = bool(earlier and earlier.source.digest == new.result.source.digest)
    with suppress(InputError):
        is_same |= np.array_equal(read_automatic(folder.file(new.result.name, AUTOMATIC)).mask, new.automatic.mask)
    if is_same:
        folder.commit(new.named(RECORD, *new.files.keys() - {MASK}))
    return is_same


def _keep(folder: Folder, new: Unsaved, scan: Scan, siblings: Mapping[str, Result], has_views: bool) -> bool:
    """Let a reviewed result stay, if it is of this scan. It takes the `new` one's place and long-axis views."""
    name = new.result.name
    earlier = siblings.get(name)
    if not earlier or not earlier.made or not folder.has_automatic(name):
        return _mend(folder, new, earlier if earlier and earlier.made else None)
    source = replace(new.result.source, digest=earlier.source.digest or scan.digest, geometry=earlier.source.geometry)
    kept = replace(earlier, source=source)
    endings = [ending for ending in (IMAGE, UNCERTAINTY) if not folder.file(name, ending).exists()]
    if has_views:
        kept = kept.with_record(long_axes=new.result.record.long_axes)
        endings.append(LONG_AXES)
    try:
        kept = follow_scan(folder, kept, list(siblings.values()), replace(scan, name=name))
    except OtherScan:
        return False
    folder.commit(new._replace(result=replace(kept, fingerprint=new.result.fingerprint)).named(RECORD, *endings))
    return True


def replace_results(folder: Folder, new: Sequence[Unsaved], keep_old: bool) -> None:
    """Commit one subject's. Its exclusion and its readers stay, and what was done to these scans' masks does not."""
    subject, names = new[0].result.subject, [scan.result.name for scan in new]
    files = {name: content for scan in new for name, content in scan.named().items()}
    if (earlier := folder.log(subject)).steps:
        behind = {name: count for name, count in earlier.behind.items() if name not in names}
        files |= log_files(replace(earlier.added(withdrawal("a scan has a new result", names)), behind=behind))
    masks = [name + MASK for name in names if keep_old and folder.file(name, MASK).exists()]
    old = [log_name(subject), *masks, *(name + ending for name in names for ending in (RECORD, AUTOMATIC))]
    kept = folder.commit(files, old if keep_old else ())
    for mask in masks:
        log.warning("%s was not this program's own mask of this scan, and is kept in %s.", folder.path / mask, kept)


def _renamed(job: Job, claimed: Job, unsaved: Sequence[Unsaved]) -> Iterator[Unsaved]:
    entries = {old["name"]: new for old, new in zip(job.entries, claimed.entries, strict=True)}
    for scan in unsaved:
        entry = entries[scan.result.name]
        result = scan.result.with_record(name=entry["name"], subject=entry["subject"])
        yield scan._replace(result=result.with_source(patient=entry.get("patient")))


def _with_earlier_views(new: Unsaved, earlier: Result | None) -> Unsaved:
    """A scan that is named alone keeps the long-axis views that were found beside it before."""
    if not earlier or earlier.source.digest != new.result.source.digest:
        return new
    result = new.result.with_record(long_axes=earlier.record.long_axes)
    return new._replace(result=result.with_source(long_axes_stamp=earlier.source.long_axes_stamp))


def _has_known_masks(folder: Folder, earlier: Mapping[str, Result], names: Sequence[str]) -> bool:
    """Whether the results and the log hold all that is in these scans' mask files, another viewer's edits included."""
    try:
        if earlier:
            Opened(folder, list(earlier.values()))
    except InputError:
        return False
    return not any(folder.file(name, MASK).exists() for name in names if name not in earlier)


def _commit(folder: Folder, job: Job, scans: Sequence[tuple[Unsaved, Scan]]) -> list[tuple[Result, bool]]:
    subject, names = job.entries[0]["subject"], [unsaved.result.name for unsaved, _ in scans]
    earlier = {name: result for name in job.earlier if (result := folder.readable(name))}
    is_known, has_views = _has_known_masks(folder, earlier, names), any(map(view_sources, job.entries))
    reviewed = folder.log(subject).reviewed or any(result.corrected_before for result in earlier.values())
    new = {}
    for name, (unsaved, scan) in zip(names, scans, strict=True):
        if reviewed and _keep(folder, unsaved, scan, earlier, has_views):
            log.info("%s: reviewed, and so kept as it is.", folder.file(name, MASK))
            continue
        new[name] = unsaved if has_views else _with_earlier_views(unsaved, earlier.get(name))
        if name in earlier and not reviewed:
            log.info("%s: made again, as the scan, the weights or the settings changed.", folder.file(name, MASK))
    if new:
        replace_results(folder, list(new.values()), keep_old=reviewed or not is_known)
    saved = [result for result in map(folder.result, names) if result]
    if not earlier and not folder.log(subject).steps:  # this also tells other runs that the subject's name is taken
        write_cache(folder, saved, {MAIN: dict.fromkeys(names, Changes())})
    return [(result, result.name in new) for result in saved]


def save_subject(
    folder: Folder,
    job: Job,
    predictions: Sequence[Prediction],
    label_order: LabelOrder | None = None,
    precision: str | None = None,
) -> list[tuple[Result, bool]]:
    """For each prediction, its result in the folder and whether that is new.

    What a person has worked on is never replaced while its voxels stay the same.
    """
    made, entries = Made(now(), job.weights, __version__, precision), {entry["name"]: entry for entry in job.entries}
    scans = [prediction.scan for prediction in predictions]
    unsaved = [_unsaved(job, entries[x.scan.name], x, label_order, made) for x in predictions]
    with folder.locked():
        claimed = _claimed(folder, job)
        return _commit(folder, claimed, list(zip(_renamed(job, claimed, unsaved), scans, strict=True)))
