"""The rule that a result is never stale.

If a scan's geometry or facts have changed, its masks stay and are measured again, and the acceptance is withdrawn. If
its voxels have, its subject has no numbers and no labels until it is segmented again.
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.faults import InputError
from ..core.flags import Kind
from ..inference.prediction import Prediction
from ..measures.record import Record
from ..scans.formats.nifti import nifti_bytes, open_nifti
from ..scans.info import read_info
from ..scans.reading import naming, timed
from ..scans.scan import Scan
from .automatic import automatic_bytes, mask_bytes, read_automatic
from .folder import Folder
from .log import withdrawal
from .opening import Opened, log_files
from .records import make_record
from .result import AUTOMATIC, IMAGE, MASK, RECORD, UNCERTAINTY, Result, result_bytes
from .sources import SAME_SHARE, content_digest, geometry_of, read_source, same_geometry, watched_place

log = logging.getLogger("uavit")

MEASURED_WITH = ("ed_frame", "es_frame", "height_cm", "weight_kg")  # among the facts, with the heart rate
_OF_THE_FOLDER = (Kind.OTHER_WEIGHTS, Kind.UNVERIFIED, Kind.RENAMED)


class OtherScan(InputError):
    def __init__(self, scan: Scan) -> None:
        super().__init__(f"{scan.path}: its images have changed since they were segmented; run uavit segment again")


def _same_facts(then: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    keys = [*MEASURED_WITH, *({"frame_ms"} & then.keys() & now.keys())]
    if abs(then.get("heart_rate_bpm", 0) - now.get("heart_rate_bpm", 0)) >= 1:  # a header gives it in whole beats
        return False
    return all(math.isclose(then.get(key) or 0, now.get(key) or 0, rel_tol=SAME_SHARE) for key in keys)


def is_source(scan: Scan, result: Result) -> bool:
    """Whether the result is of these voxels, with this geometry, and with the facts that its numbers rest on."""
    source = result.source
    if source.digest != scan.digest or not same_geometry(source.geometry, geometry_of(scan.grid)):
        return False
    return _same_facts(result.record.facts, scan.facts)


def _on_new_grid(opened: Opened, result: Result, scan: Scan) -> tuple[Record, dict[str, bytes]]:
    """A result's record and files with the scan's new header. All that the network said stays."""
    name, folder, automatic = result.name, opened.folder, opened.automatic[result.name]
    old, new, record = automatic.grid, scan.grid, result.record
    if old.shape != new.shape or (old.axes[0] in old.flipped) != (new.axes[0] in new.flipped):
        raise OtherScan(scan)  # records and logs go by the file's numbers of the slices
    files = {name + AUTOMATIC: automatic_bytes(automatic._replace(grid=new))}
    if folder.file(name, MASK).exists():
        files[name + MASK] = mask_bytes(opened.masks()[name].mask, new, record.anatomy.structures)
    for ending in (UNCERTAINTY, IMAGE):
        if (path := folder.file(name, ending)).is_file():
            with naming(path):
                files[name + ending] = nifti_bytes(new.to_file(old.to_stack(open_nifti(path).read())), new)
    fresh = make_record(Prediction(scan, record.anatomy, new.numbered(automatic.mask)), record.anatomy)
    pairs = zip(record.frames, fresh.frames, strict=True)
    frames = [replace(frame, wall=measured.wall, open_ends=measured.open_ends) for frame, measured in pairs]
    flags = (*fresh.flags, *(flag for flag in record.flags if flag.kind in _OF_THE_FOLDER))
    sizes = {key: getattr(fresh, key) for key in ("voxel_ml", "superior", "grid")}
    return replace(record, frames=frames, flags=flags, **sizes), files


def _withdraw(folder: Folder, result: Result, files: Mapping[str, bytes]) -> Result:
    words = f"the geometry or the facts of {result.name} have changed"
    if folder.read_only:
        raise InputError(f"{words}, and {folder.given} is read-only; work on a copy")
    if (subjects_log := folder.log(result.subject)).steps:
        files = {**files, **log_files(subjects_log.added(withdrawal("a scan's geometry or facts changed")))}
    folder.commit({**files, result.name + RECORD: result_bytes(result)})
    log.warning("Warning: %s. It is measured again, and is not accepted.", words)
    return result


def follow_scan(folder: Folder, result: Result, siblings: Sequence[Result], scan: Scan) -> Result:
    """Store `result` as it is for `scan`. Raises `OtherScan` if its mask is not of that scan."""
    if result.source.digest != scan.digest:
        raise OtherScan(scan)
    followed, geometry, files = result.with_record(facts=scan.facts), geometry_of(scan.grid), dict[str, bytes]()
    if is_source(scan, result):
        folder.update(followed)
        return followed
    if not same_geometry(result.source.geometry, geometry):
        record, files = _on_new_grid(Opened(folder, siblings), followed, scan)
        followed = replace(followed, record=record, fingerprint=None)  # the network has not seen this geometry
    return _withdraw(folder, followed.with_source(geometry=geometry), files)


def _follow_mask(folder: Folder, result: Result) -> Result:
    """Of a mask from elsewhere. With no scan, its facts are those of the `Info.cfg` beside it."""
    imported = result.imported
    if not imported or not (path := Path(imported.files[0])).exists():
        return result
    if imported.digest not in (None, content_digest(map(Path, imported.files))):
        raise InputError(f"{path}: it has changed since it was measured; run uavit measure again")
    if result.source.place:
        return result
    facts, _ = timed(read_info(path.parent), read_automatic(folder.file(result.name, AUTOMATIC)).grid)
    if facts == result.record.facts:
        return result
    if _same_facts(result.record.facts, facts):
        folder.update(followed := result.with_record(facts=facts))
        return followed
    return _withdraw(folder, result.with_record(facts=facts), {})


def follow(folder: Folder, results: Sequence[Result], stamp_of: Callable[[Path], str]) -> list[Result]:
    """One subject's results, each up to date with its source as far as that is still there. Hold the lock."""
    followed = list(results)
    for number, result in enumerate(results):
        result = followed[number] = _follow_mask(folder, result)
        place = watched_place(result.source)
        if place and (stamp := stamp_of(place)) != result.source.stamp and (scan := read_source(result.source, place)):
            if result.imported and not result.source.cine:  # an `Info.cfg` may lie beside the mask too
                scan = replace(
                    scan, facts=timed(scan.facts | read_info(Path(result.imported.files[0]).parent), scan.grid)[0]
                )
            scan = replace(scan, name=result.name, flags=(*scan.flags, *result.source.flags))
            followed[number] = follow_scan(folder, result.with_source(stamp=stamp), followed, scan)
    return followed
