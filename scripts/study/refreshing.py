"""The rule that a result is never stale.

If a source's geometry or facts have changed, the masks stay and are measured again, and the acceptance is withdrawn. If
its voxels have, the record is marked `outdated`: its subject has no numbers and no labels until it is segmented again.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..core.faults import InputError, NewerFormat
from ..core.flags import Flag, Kind
from ..inference.prediction import Prediction
from ..measures.frames import Frame
from ..measures.record import Record, SourceState
from ..scans.formats.nifti import open_nifti, save_nifti
from ..scans.info import read_info
from ..scans.labels import read_label
from ..scans.reading import naming, read_scan
from ..scans.scan import Scan
from .commits import UNCERTAINTY_ENDING, Draft
from .folder import ResultFolder
from .masks import StoredMask, counted, grid_of_result, mask_path, remeasured
from .records import make_record
from .review import Review
from .sources import (
    describe_source,
    files_at,
    geometry_of,
    holds_dicom,
    is_source,
    place_in,
    read_source,
    same_facts,
    same_geometry,
    stamp_of,
)

log = logging.getLogger("uavit")

FIRST_FACTS = ("ed_frame", "es_frame", "heart_rate_bpm", "height_cm", "weight_kg")  # every release has read these


class OtherScan(InputError):
    def __init__(self, scan: Scan) -> None:
        super().__init__(f"{scan.path}: its images have changed since they were segmented; run uavit segment again")


def _written_since(folder: ResultFolder, record: Record, paths: Sequence[Path]) -> bool:
    made = folder.file(record.name, UNCERTAINTY_ENDING)
    return not made.exists() or any(path.stat().st_mtime > made.stat().st_mtime for path in paths)


def _with_source(folder: ResultFolder, record: Record, scan: Scan) -> Record:
    """A record of an earlier release, with what its files show of the source that it had."""
    if record.source:
        return record
    mask = mask_path(folder.path, record)
    geometry = geometry_of(grid_of_result(folder.file(record.name, ""), record, mask))
    compared = {*FIRST_FACTS, *record.facts.keys() & {"frame_ms", "group"}}
    then, now = ({key: facts.get(key) for key in compared} for facts in (record.facts, scan.facts))
    beside_mask = {key: value for key, value in read_info(mask.parent).items() if key in compared}
    facts = scan.facts if same_facts(then, now) or same_facts(then, now | beside_mask) else record.facts
    record = replace(record, source=replace(describe_source(scan), geometry=geometry, facts=facts))
    if record.scan_digest:
        return record
    copy = folder.file(record.name, "_image.nii.gz")  # releases before 0.3 kept no digest
    if copy.is_file():
        return replace(record, scan_digest=read_scan(copy).digest)
    if record.predicted and _written_since(folder, record, files_at(scan.path)):
        if not same_geometry(geometry, geometry_of(scan.grid)):
            raise OtherScan(scan)
        record = replace(record, flags=(*record.flags, Flag(Kind.UNVERIFIED)))
    return replace(record, scan_digest=scan.digest)


def _in_new_geometry(frames: Sequence[Frame], measured: Sequence[Frame]) -> list[Frame]:
    """The counts, the shares and all else that the network said stay. What depends on millimetres is new."""
    return [replace(old, wall=new.wall, open_ends=new.open_ends) for old, new in zip(frames, measured, strict=True)]


def _move_to_grid(folder: ResultFolder, draft: Draft, name: str, stored: StoredMask, scan: Scan) -> None:
    """Write a result's volumes again with the scan's new header."""
    old, new = stored.grid, scan.grid
    if (old.axes[0] in old.flipped) != (new.axes[0] in new.flipped):  # a record's slices go by the file's numbers
        raise OtherScan(scan)
    save_nifti(draft.file(name, "_seg.nii.gz"), new.to_file(stored.mask), new)
    for ending in (UNCERTAINTY_ENDING, "_image.nii.gz"):
        if (path := folder.file(name, ending)).is_file():
            with naming(path):
                volume = old.to_stack(open_nifti(path).read())
            save_nifti(draft.file(name, ending), new.to_file(volume), new)


def _measured_again(folder: ResultFolder, draft: Draft, record: Record, scan: Scan) -> Record:
    """The record of the same mask on a source that has changed."""
    predicted, anatomy = record.predicted, record.anatomy
    if predicted and record.scan_digest != scan.digest:
        raise OtherScan(scan)
    stored = StoredMask.read(folder.path, record)
    if not predicted:  # the user's own mask is never rewritten, and must lie on the scan as it is
        stored.mask = read_label(mask_path(folder.path, record), scan.grid, anatomy.structures).values
    elif stored.mask.shape != scan.grid.shape:
        raise OtherScan(scan)
    record = remeasured(record, stored.mask, stored.grid, stored.automatic)
    if predicted and record.source and same_geometry(record.source.geometry, geometry_of(scan.grid)):
        scan = replace(scan, grid=replace(stored.grid, spacing_mm=scan.grid.spacing_mm))  # in the mask's own order
    elif predicted:
        _move_to_grid(folder, draft, record.name, stored, scan)
        record = replace(record, mask_file=None)
    if stored.automatic and record.automatic_frames:
        automatic = make_record(Prediction(scan, anatomy, stored.automatic.mask), anatomy)
        record = replace(record, automatic_frames=_in_new_geometry(record.automatic_frames, automatic.frames))
    fresh = make_record(Prediction(scan, anatomy, stored.mask), anatomy)
    kept = (flag for flag in record.flags if flag.kind in (Kind.OTHER_WEIGHTS, Kind.UNVERIFIED))
    record = replace(
        record,
        **{name: getattr(fresh, name) for name in ("voxel_ml", "facts", "superior", "grid", "thumbnail")},
        frames=_in_new_geometry(record.frames, fresh.frames),
        flags=(*fresh.flags, *kept),
        walls_pending=False,
        scan_digest=scan.digest,
        fingerprint=None,  # the network has not seen this source
    )
    return counted(record, stored.mask, scan.grid)


def withdraw_acceptance(folder: ResultFolder, draft: Draft, subject: str) -> None:
    review = Review.read(folder.path, subject)
    if review.decisions.acceptance or review.history or review.undone:
        review.withdraw()
        review.write(draft.path)


def follow_source(folder: ResultFolder, draft: Draft, record: Record, scan: Scan, source: SourceState) -> Record:
    """The record for `scan`, which `source` describes. Raises `InputError` if its mask is not of that scan."""
    record = _with_source(folder, record, scan)
    if not is_source(scan, record):
        record = _measured_again(folder, draft, record, scan)
        withdraw_acceptance(folder, draft, record.subject)
        words = "Warning: the geometry or the facts of %s have changed. It is measured again, and is not accepted."
        log.warning(words, record.name)
    return replace(record, outdated=None, source=source)


def _is_untouched(record: Record, stamp: str) -> bool:
    return record.source is not None and record.source.stamp == stamp and not record.outdated


def _read_if_touched(folder: ResultFolder, record: Record, place: Path, stamp: str) -> Scan | None:
    if _is_untouched(record, stamp):
        return None
    if not record.source and holds_dicom(place):  # an earlier release may have chosen other images of the study
        files = files_at(place)
        if not _written_since(folder, record, [*files, *{file.parent for file in files}]):
            return None
    return read_source(record, place)


def is_current(folder: ResultFolder, record: Record) -> bool:
    """Whether a record's source is unchanged, as far as it is still there. It writes nothing."""
    try:
        place = place_in(record)
        scan = place and _read_if_touched(folder, record, place, stamp_of(place))
        return is_source(scan, _with_source(folder, record, scan)) if scan else not record.outdated
    except InputError:
        return False


def _refreshed(folder: ResultFolder, draft: Draft, record: Record, stamps: Mapping[Path, str]) -> Record:
    place = place_in(record)
    if place is None or place not in stamps:
        return record
    flags = record.source.flags if record.source else ()
    try:
        scan = _read_if_touched(folder, record, place, stamps[place])
        if scan is None:
            return record
        source = describe_source(scan, stamps[place], flags)
        scan = replace(scan, name=record.name, subject=record.subject, flags=(*scan.flags, *flags))
        return follow_source(folder, draft, record, scan, source)
    except NewerFormat:
        raise
    except InputError as error:
        return replace(record, outdated=str(error))


def _refresh_subject(folder: ResultFolder, names: Sequence[str], stamps: Mapping[Path, str]) -> bool:
    with folder.commit() as draft:
        for record in folder.records(names):  # as they are under the lock
            if (refreshed := _refreshed(folder, draft, record, stamps)) != record:
                draft.write_record(refreshed)
    return bool(draft.records)


def refresh(folder: ResultFolder, subject: str | None = None) -> bool:
    """Bring every result, or one subject's, up to date with its source. Returns whether any has changed."""
    stamp, changed = cache(stamp_of), False  # many cines may lie in one folder
    with folder.locked():
        subjects = [records for name, records in folder.by_subject().items() if subject in (None, name)]
    for records in subjects:
        places = [(record, place) for record in records if (place := place_in(record))]
        if all(_is_untouched(record, stamp(place)) for record, place in places):
            continue
        try:
            changed |= _refresh_subject(folder, [x.name for x in records], {place: stamp(place) for _, place in places})
        except InputError as error:
            if isinstance(error, NewerFormat) or not folder.read_only:
                raise
            with folder.commit() as draft:
                draft.write_record(replace(records[0], outdated=f"its scan has changed, and {error}"))
            changed = True
    return changed
