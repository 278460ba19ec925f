"""Who may open what is written. A rewritten file keeps its mode, and a new one is no more open than its sources."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

PRIVATE = 0o600


def _shut_to_non_readers(mode: int, needed: int) -> int:
    """The bits of the owner, and of the group and of others if `mode` gives them the `needed` one."""
    return 0o700 | (0o070 if mode & needed << 3 else 0) | (0o007 if mode & needed else 0)


class Sources:
    """The files that something in the folder `into` is made of. They are looked at once, when first needed.

    A closed folder above a source guards it too, unless it also lies above `into`.
    """

    def __init__(self, files: Iterable[Path], into: Path) -> None:
        self._files, self._into = files, into

    @cached_property
    def _guards(self) -> set[tuple[int, int]]:
        """Each group and mode that stands between a stranger and one of the files."""
        guards, parents = set(), set()
        for file in self._files:
            with suppress(OSError):  # one that is gone gives nothing away
                found = file.stat()
                guards.add((found.st_gid, found.st_mode & _shut_to_non_readers(found.st_mode, stat.S_IROTH)))
                parents.add((file.resolve() if file.is_symlink() else file).parent)
        folders = {above for parent in map(Path.resolve, parents) for above in (parent, *parent.parents)}
        into = self._into.resolve()
        for folder in folders - {into, *into.parents}:
            with suppress(OSError):
                found = folder.stat()
                guards.add((found.st_gid, _shut_to_non_readers(found.st_mode, stat.S_IXOTH)))
        return guards

    def widest_mode(self, group: int) -> int:
        """For a file of that `group`. To a source of another group, its members are just others."""
        widest = 0o777
        for own_group, mode in self._guards:
            as_others = 0o707 | (mode & 0o007) << 3
            widest &= mode | 0o700 if own_group == group else (mode | 0o700) & as_others
        return widest


_SOURCES: ContextVar[tuple[Sources, ...]] = ContextVar("sources", default=())


@contextmanager
def made_of(*sources: Sources) -> Iterator[None]:
    """No file that this thread makes in the block is more open than the `sources`. Outer ones no longer count."""
    token = _SOURCES.set(sources)
    try:
        yield
    finally:
        _SOURCES.reset(token)


@contextmanager
def derived_from(files: Iterable[Path], into: Path) -> Iterator[None]:
    """Adds `files` to the sources."""
    with made_of(*_SOURCES.get(), Sources(files, into)):
        yield


def _widest_mode(group: int) -> int:
    widest = 0o777
    for sources in _SOURCES.get():
        widest &= sources.widest_mode(group)
    return widest


def _change_mode(path: Path, mode: int) -> None:
    with suppress(PermissionError):  # it is another user's, or on a drive that keeps no modes
        path.chmod(mode)


def narrow(path: Path, sources: Sources) -> None:
    """Take from a file's mode what the `sources` withhold."""
    found = path.stat()
    _change_mode(path, found.st_mode & sources.widest_mode(found.st_gid))


def open_to_readers(path: Path) -> None:
    """For a new folder or lock: who may read the sources keeps the usual rights, and nobody else has any."""
    found = path.stat()
    readers = _shut_to_non_readers(_widest_mode(found.st_gid), stat.S_IROTH)
    if found.st_mode & 0o777 & ~readers:
        _change_mode(path, stat.S_IMODE(found.st_mode) & (readers | stat.S_ISGID))


def make_folder(path: Path) -> None:
    """With those above it. The names of the files in it may say as much as the files."""
    if not path.is_dir():
        path.mkdir(parents=True, exist_ok=True)
        open_to_readers(path)


def start_private(path: Path) -> int:
    """Make an empty file that only its owner can open. Returns the mode that a new file usually gets there."""
    path.unlink(missing_ok=True)
    path.touch()
    usual = path.stat().st_mode
    path.unlink()  # another user could have opened it by now
    path.touch(PRIVATE)
    return usual


def settle_mode(new: Path, replaced: Path, usual: int | None = None) -> None:
    """Give a finished file the owner, group and mode of the one that it will replace.

    If there is none, it gets the `usual` mode, or its own, less what the sources withhold.
    """
    own = new.stat()
    if not replaced.exists():
        _change_mode(new, (usual or own.st_mode) & _widest_mode(own.st_gid))
        return
    old = replaced.stat()
    if (old.st_uid, old.st_gid) != (own.st_uid, own.st_gid):
        with suppress(OSError):
            os.chown(new, -1, old.st_gid)
            os.chown(new, old.st_uid, -1)  # only root may
    if new.stat().st_gid == old.st_gid:
        with suppress(PermissionError):
            shutil.copystat(replaced, new)  # with any access control list
        os.utime(new)
    else:
        _change_mode(new, old.st_mode & Sources([replaced], replaced.parent).widest_mode(own.st_gid))
