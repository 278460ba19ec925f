"""Who may open what is written. An output folder is closed to whoever cannot read what it is made of."""

import logging
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .faults import InputError

log = logging.getLogger("uavit")

PRIVATE = 0o600
GROUP, OTHERS = stat.S_IRWXG, stat.S_IRWXO


def _shut_out(path: Path, needed: int, group: int) -> int:
    """Which of a folder's `group` and others lack the right to `path` that is `needed`, as a bit of the others'."""
    found = path.stat()
    group_needs = needed << 3 if found.st_gid == group else needed  # to another group's file, its members are others
    return (0 if found.st_mode & group_needs else GROUP) | (0 if found.st_mode & needed else OTHERS)


def _guards(sources: Iterable[Path], folder: Path) -> Iterator[tuple[Path, int]]:
    """What stands between a stranger and the sources, and not yet between them and `folder`."""
    files = {path.resolve() for path in sources if path.exists()}
    yield from ((file, stat.S_IROTH) for file in files)
    above = {parent for home in {file.parent for file in files} for parent in (home, *home.parents)}
    yield from ((parent, stat.S_IXOTH) for parent in above - {folder, *folder.parents})


def protect(folder: Path, sources: Iterable[Path]) -> None:
    """Make `folder`, and close it to whoever cannot read one of the `sources`. Call it before anything is written."""
    try:
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        found, closed = folder.stat(), 0
        for path, needed in _guards(sources, folder.resolve()):
            closed |= _shut_out(path, needed, found.st_gid)
        if not found.st_mode & closed:
            return
        if found.st_mode & stat.S_ISVTX:
            raise PermissionError  # a folder such as /tmp is everyone's
        folder.chmod(stat.S_IMODE(found.st_mode) & ~closed)
    except OSError as error:
        if not folder.is_dir():
            raise InputError(f"{folder}: cannot be written: {error.strerror}") from error
        raise InputError(
            f"{folder}: it is more open than the scans, and cannot be closed; name a new folder"
        ) from error
    if not is_new:
        log.info("%s is now closed to those who cannot read the scans.", folder)


def keep_mode(new: Path, replaced: Path) -> None:
    """Give a file the owner, group, mode and access list of the one that it will replace."""
    if not replaced.exists():
        return
    old = replaced.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, old.st_gid)
            os.chown(new, old.st_uid, -1)  # only root may
    with suppress(PermissionError):  # some drives keep no modes
        shutil.copystat(replaced, new)
        if new.stat().st_gid != old.st_gid:  # one group's rights must not pass to another
            new.chmod(stat.S_IMODE(old.st_mode) & ~GROUP | (old.st_mode & OTHERS) << 3)
    os.utime(new)
