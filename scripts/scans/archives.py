"""A zip file as a folder: its members have paths such as `study.zip/DICOM/IM1`, and are read where they are."""

import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from ..core.faults import InputError
from ..core.modes import PRIVATE

MAX_MEMBERS = 100_000
MAX_BYTES = 2**34  # unpacked
MAX_MEMBER_BYTES = 2**31
LARGE_BYTES = 2**27
MAX_RATIO = 100  # of a large member, unpacked to packed; images come to about 3
START_BYTES = 2**16  # so much of any member may be read, to tell what it is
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


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except (*_ERRORS, KeyError) as error:
        raise OSError(f"it cannot be unpacked ({error})") from error


def _refuse_a_bomb(info: zipfile.ZipInfo) -> None:
    if info.file_size > max(LARGE_BYTES, MAX_RATIO * info.compress_size):
        raise InputError(
            f"oversize: it unpacks to {info.file_size >> 20:,} MiB, and a zipped file of over {LARGE_BYTES >> 20} MiB "
            f"may be at most {MAX_RATIO} times its packed size; unzip it"
        )


class _Member(io.RawIOBase):
    """Unpacks only as far as is read, and keeps that: `zipfile` would start again at each step back."""

    def __init__(self, archive: Path, path: Path) -> None:
        super().__init__()
        file, infos = _contents(archive)
        with _unpacking():
            self._info, self._packed = infos[path], file.open(infos[path])
        self.name, self._kept, self._place = str(path), bytearray(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = (0, self._place, self._info.file_size)[whence] + offset
        return self._place

    def readinto(self, buffer: Any) -> int:
        end = self._place + len(buffer)
        if end > START_BYTES:
            _refuse_a_bomb(self._info)
        with _unpacking():
            self._kept += self._packed.read(max(end - len(self._kept), 0))
        part = self._kept[self._place : end]
        buffer[: len(part)] = part
        self._place += len(part)
        return len(part)


def open_binary(path: Path) -> BinaryIO:
    if (archive := on_disk(path)) == path:
        return path.open("rb")
    return io.BufferedReader(_Member(archive, path), START_BYTES // 8)


def read_limited(path: Path, most_bytes: int) -> bytes:
    """A file's content, if it is no longer."""
    with open_binary(path) as file:
        if file.seek(0, io.SEEK_END) > most_bytes:
            raise InputError(f"oversize: the limit for such a file is {most_bytes / 2**20:g} MiB", path)
        file.seek(0)
        return file.read(most_bytes)


def unpacked(path: Path) -> tuple[Path, object]:
    """A member as a file of its own, in a private folder that lasts as long as the second thing returned."""
    file, infos = _contents(on_disk(path))
    with _unpacking():
        _refuse_a_bomb(infos[path])
        scratch = tempfile.TemporaryDirectory(prefix="uavit-")
        (copy := Path(scratch.name, path.name)).touch(PRIVATE)
        with file.open(infos[path]) as packed, copy.open("wb") as whole:
            shutil.copyfileobj(packed, whole)
    return copy, scratch
