"""What a result's source was like. Before format 4 that was not stored, and is taken from the result's files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.faults import InputError
from ..core.flags import Flag, Kind
from ..export.anonymous import WITHHELD
from ..measures.record import Record
from ..scans.grid import Grid
from ..scans.reading import read_scan
from ..study.result import IMAGE, UNCERTAINTY, Result, Source
from ..study.sources import files_at, geometry_of, holds_dicom, read_source, same_geometry, stamp_of, watched_place
from .records import flags_of

UNKNOWN = "unknown"  # a digest that no scan has


def _written_since(base: Path, paths: Sequence[Path]) -> bool:
    made = Path(f"{base}{UNCERTAINTY}")
    return not made.exists() or any(path.stat().st_mtime > made.stat().st_mtime for path in paths)


def _from_files(result: Result, base: Path, predicted: bool) -> Result:
    if not result.source.digest and (copy := Path(f"{base}{IMAGE}")).is_file():  # before format 3 there was none
        result = result.with_source(digest=read_scan(copy).digest)
    if not (place := watched_place(result.source)):
        return result
    files = files_at(place)
    if holds_dicom(place) and not _written_since(base, [*files, *{file.parent for file in files}]):
        return result.with_source(stamp=stamp_of(place))  # that release may have chosen other images of the study
    if result.source.digest or not (scan := read_source(result.source, place)):
        return result
    if predicted and _written_since(base, files):
        if not same_geometry(result.source.geometry, geometry_of(scan.grid)):
            return result.with_source(digest=UNKNOWN)
        result = result.with_record(flags=(*result.record.flags, Flag(Kind.UNVERIFIED)))
    return result.with_source(digest=scan.digest)


def with_source(record: Record, stored: Mapping[str, Any], base: Path, grid: Grid) -> Result:
    has_scan = stored["scan"] != WITHHELD and not stored.get("without_scan")
    source = Source(
        place=stored["scan"] if has_scan else None,
        cine=stored.get("cine"),
        series=stored.get("series", ()),
        digest=stored.get("scan_digest"),
        geometry=geometry_of(grid),
        long_axes_stamp=stored.get("long_axes_stamp"),
    )
    if known := stored.get("source"):
        parts = {"given": known["path"], "geometry": known["geometry"], "stamp": known["stamp"]}
        return Result(record, replace(source, flags=flags_of(known), **parts))
    with suppress(InputError):  # a scan that cannot be read is named when the result is next used
        return _from_files(Result(record, source), base, stored["predicted"])
    return Result(record, source)
