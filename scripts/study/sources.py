"""A result's source: its scan's files, voxels and geometry. Nothing here writes."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..core.files import file_state, short_digest
from ..scans import archives
from ..scans.formats import hdf5
from ..scans.formats.dicom import Cine, find_cines
from ..scans.formats.dicom.images import is_dicom
from ..scans.grid import Grid
from ..scans.info import find_info
from ..scans.reading import data_files, read_scan
from ..scans.scan import Entry, Scan
from ..scans.walking import unzipped, walk
from .result import Source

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


def is_gone(source: Source) -> bool:
    place = source.place and Path(source.place)
    return not place or not (archives.on_disk(place).exists() or files_at(place))


def source_files(place: Path) -> list[Path]:
    """Those of a scan and of its facts."""
    info = find_info(place.parent) if archives.on_disk(place) == place else None
    return [path for path in (*files_at(place), info) if path]


def stamp_of(place: Path) -> str:
    """To be taken before the scan is read, so that a change during the reading is noticed later."""
    return short_digest([file_state(path) for path in source_files(place)])


def content_digest(paths: Iterable[Path]) -> str | None:
    """Of the files' bytes, wherever they lie. None if there are no files."""
    digests = []
    for path in paths:
        try:
            with archives.open_binary(path) as file:
                digests.append(hashlib.sha256(file.read()).hexdigest())
        except (OSError, ValueError):
            digests.append("")  # reading it will name the fault
    return short_digest(sorted(digests)) if digests else None


def watched_place(source: Source) -> Path | None:
    """Where to read a result's scan, if it is still there."""
    if not source.place or is_gone(source):
        return None
    given = source.given or source.place
    return Path(given) if os.path.realpath(given) == os.path.realpath(source.place) else None


@lru_cache(maxsize=4)  # many cines may lie in one folder
def _cines_in(folder: Path, series: tuple[int, ...], stamp: str) -> list[Cine]:
    place = archives.on_disk(folder)
    files = unzipped([place] if archives.is_zip(place) else list(walk(place)), [])
    images = (path for path in files if folder in path.parents and is_dicom(path))
    return [cine for _, cine in find_cines(images, folder, set(series) or None)[0]]


def read_source(source: Source, place: Path) -> Scan | None:
    """The scan that lies where a result's did. None if a folder no longer holds its cine."""
    if not holds_dicom(place):
        stacks = hdf5.stack_slices(files_at(place)) if is_hdf5(place) else {}
        return read_scan(place, stacks.get(place))
    scan, stamp = None, stamp_of(place)
    for series in dict.fromkeys([(), tuple(source.series)]):  # the user may have chosen the series
        for cine in _cines_in(place, series, stamp):
            if source.cine in (cine_key(cine), None):
                scan = read_scan(place, cine)
                if scan.digest == source.digest:
                    return scan
    return scan


def geometry_of(grid: Grid) -> dict[str, Any]:
    """It is the same however the file orders its axes."""
    return {"spacing_mm": list(grid.spacing_mm or (1.0, 1.0, 1.0)), "corners": grid.corners().tolist()}


def same_geometry(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether a header is unchanged. Two scans that are merely on one grid may differ by more."""
    same_size = np.allclose(first["spacing_mm"], second["spacing_mm"], rtol=SAME_SHARE)
    return same_size and np.allclose(first["corners"], second["corners"], atol=SAME_MM)


def describe_source(scan: Scan, entry: Entry, stamp: str | None) -> Source:
    return Source(
        place=os.path.realpath(scan.path),
        given=os.path.abspath(scan.path),
        cine=cine_key(scan.source),
        series=list(scan.source.numbers) if isinstance(scan.source, Cine) else [],
        patient=entry.get("patient"),
        digest=scan.digest,
        geometry=geometry_of(scan.grid),
        flags=tuple(entry.get("flags", ())),
        stamp=stamp,
    )
