"""A zip file as a folder: its members have paths such as `study.zip/DICOM/IM1`, and are read where they are."""

import io
import tempfile
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from ..faults import InputError

MAX_MEMBERS = 100_000
MAX_BYTES = 2**34  # unpacked
MAX_MEMBER_BYTES = 2**31
_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def on_disk(path: Path) -> Path:
    """The zip file that holds `path`, or else `path` itself."""
    return next(filter(is_zip, path.parents), path) if ".zip" in str(path).lower() else path


@lru_cache(maxsize=4)
def _opened(archive: Path, state: object) -> tuple[zipfile.ZipFile, dict[Path, zipfile.ZipInfo]]:
    try:
        file = zipfile.ZipFile(archive)
    except _ERRORS as error:
        raise InputError("not a zip file, or cut short") from error
    infos = [info for info in file.infolist() if not info.is_dir()]
    names, sizes = [PurePosixPath(x.filename.replace("\\", "/")) for x in infos], [x.file_size for x in infos]
    if len(infos) > MAX_MEMBERS or sum(sizes) > MAX_BYTES or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise InputError(
            f"oversize: a zip file may hold {MAX_MEMBERS:,} files of up to {MAX_MEMBER_BYTES >> 30} GiB, and "
            f"{MAX_BYTES >> 30} GiB in all; unzip it"
        )
    if any(info.flag_bits & 1 for info in infos):
        raise InputError("it has a password; unzip it")
    if any(".." in name.parts for name in names):
        raise InputError("it names files outside itself")
    return file, {archive / name.relative_to(name.anchor): info for name, info in zip(names, infos, strict=True)}


def _contents(archive: Path) -> tuple[zipfile.ZipFile, dict[Path, zipfile.ZipInfo]]:
    stat = archive.stat()
    return _opened(archive, (stat.st_ino, stat.st_mtime_ns, stat.st_size))


def members(archive: Path) -> list[Path]:
    return sorted(_contents(archive)[1])


def is_file(path: Path) -> bool:
    """On a disk, or in a zip file."""
    return path.is_file() if (archive := on_disk(path)) == path else path in _contents(archive)[1]


def open_binary(path: Path) -> BinaryIO:
    if (archive := on_disk(path)) == path:
        return path.open("rb")
    file, infos = _contents(archive)
    try:
        return io.BytesIO(file.read(infos[path]))
    except (*_ERRORS, KeyError) as error:
        raise OSError(f"it cannot be unpacked ({error})") from error


def unpacked(path: Path) -> tuple[Path, object]:
    """A member as a file of its own, which lasts as long as the second thing returned."""
    scratch = tempfile.TemporaryDirectory(prefix="uavit-")
    (copy := Path(scratch.name, path.name)).write_bytes(open_binary(path).read())
    return copy, scratch
