"""A result's source: its scan's voxels, geometry and facts. Nothing here writes."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..core.flags import Flag
from ..export.anonymous import WITHHELD
from ..measures.record import Record, SourceState
from ..scans import archives
from ..scans.formats import hdf5
from ..scans.formats.dicom import Cine, find_cines
from ..scans.formats.dicom.images import is_dicom
from ..scans.grid import Grid
from ..scans.info import find_info
from ..scans.reading import data_files, read_scan
from ..scans.scan import Scan
from ..scans.walking import unzipped, walk
from .review import short_digest

SAME_MM = 0.01  # a header holds single floats, and another program rounds them its own way
SAME_SHARE = 1e-4


def cine_key(source: object) -> str | None:
    """Tells apart the cines that one folder holds, or has held in turn."""
    return short_digest(source.study, source.numbers[0]) if isinstance(source, Cine) else None


def is_hdf5(place: Path) -> bool:
    return place.name.lower().endswith(hdf5.SUFFIXES)


def holds_dicom(place: Path) -> bool:
    """A DICOM cine goes by its folder, which may be a zip file or lie in one."""
    on_disk = archives.on_disk(place)
    return place.is_dir() or (
        archives.is_zip(on_disk) and not is_hdf5(place) and place not in archives.members(on_disk)
    )


def files_at(place: Path) -> list[Path]:
    """The files on disk that hold the scan at `place`. There are none if it is gone."""
    on_disk = archives.on_disk(place)
    if on_disk.is_dir():
        return list(walk(on_disk))
    if on_disk.exists():
        return [on_disk, *data_files(on_disk)]
    # A stack of slices goes by a name that no file has.
    return sorted(place.parent.glob(f"{place.stem}_slice*")) if is_hdf5(place) else []


def is_gone(record: Record) -> bool:
    place = Path(record.scan)
    return not archives.on_disk(place).exists() and not files_at(place)


def file_state(path: Path) -> tuple[int, ...]:
    """Differs once a file was written again, even with its old date put back."""
    try:
        stat = path.stat()
    except OSError:
        return ()
    return stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size


def source_files(place: Path) -> list[Path]:
    """Those of a scan and of its facts."""
    info = find_info(place.parent) if archives.on_disk(place) == place else None
    return [path for path in (*files_at(place), info) if path]


def stamp_of(place: Path) -> str:
    """To be taken before the scan is read, so that a change during the reading is noticed later."""
    return short_digest([file_state(path) for path in source_files(place)])


def place_in(record: Record) -> Path | None:
    """Where to read a record's scan. A link is not followed, as its `Info.cfg` lies beside the link."""
    if record.without_scan or record.scan == WITHHELD or is_gone(record):
        return None
    given = (record.source and record.source.path) or record.scan
    return Path(given) if os.path.realpath(given) == os.path.realpath(record.scan) else None


@lru_cache(maxsize=4)  # many cines may lie in one folder
def _cines_in(folder: Path, series: tuple[int, ...], stamp: str) -> list[Cine]:
    place = archives.on_disk(folder)
    files = unzipped([place] if archives.is_zip(place) else list(walk(place)), [])
    own = (path for path in files if folder in path.parents and is_dicom(path))
    return [cine for _, cine in find_cines(own, folder, set(series) or None)[0]]


def read_source(record: Record, place: Path) -> Scan | None:
    """The scan that lies where a record's did. None if a folder no longer holds its cine."""
    if not holds_dicom(place):
        stacks = hdf5.stack_slices(files_at(place)) if is_hdf5(place) else {}
        return read_scan(place, stacks.get(place))
    scan, stamp = None, stamp_of(place)
    for series in dict.fromkeys([(), tuple(record.series)]):  # the user may have chosen the series
        for cine in _cines_in(place, series, stamp):
            if record.cine in (cine_key(cine), None):
                scan = read_scan(place, cine)
                if scan.digest == record.scan_digest:
                    return scan
    return scan


def geometry_of(grid: Grid) -> dict[str, Any]:
    """It is the same however the file orders its axes."""
    return {"spacing_mm": list(grid.spacing_mm or (1.0, 1.0, 1.0)), "corners": grid.corners().tolist()}


def describe_source(scan: Scan, stamp: str | None = None, flags: Iterable[Flag] = ()) -> SourceState:
    path = None if scan.anonymous else os.path.abspath(scan.path)
    return SourceState(geometry_of(scan.grid), scan.facts, path, tuple(flags), stamp)


def same_geometry(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    same_size = np.allclose(first["spacing_mm"], second["spacing_mm"], rtol=SAME_SHARE)
    return same_size and np.allclose(first["corners"], second["corners"], atol=SAME_MM)


def same_facts(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    def same(one: Any, other: Any) -> bool:
        if isinstance(one, float) and isinstance(other, float):
            return math.isclose(one, other, rel_tol=SAME_SHARE)
        return one == other or json.dumps(one) == json.dumps(other)  # a tuple is read back as a list

    return all(same(first.get(key), second.get(key)) for key in {*first, *second})


def is_source(scan: Scan, record: Record) -> bool:
    """Whether the record is known to be of this very source. One of an earlier release does not say."""
    if not record.source or record.scan_digest != scan.digest:
        return False
    known = record.source
    return same_geometry(known.geometry, geometry_of(scan.grid)) and same_facts(known.facts, scan.facts)
