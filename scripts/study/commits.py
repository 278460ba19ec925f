"""Changing several of a folder's files together, or not at all. The caller holds the folder's lock.

New files are written to a private folder in `.draft`. Renaming that to `.commit` is the moment at which the change
holds, and its files are then moved into place. So after a kill, a draft is thrown away and a commit is finished.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

from ..core.faults import InputError
from ..core.files import read_json, write_json
from ..core.modes import Sources, derived_from, made_of, make_folder, settle_mode
from ..export.anonymous import kept_anonymous
from ..measures.record import Record
from .stored_records import RECORD_ENDING, stored_record

DRAFT, COMMIT, REPLACED = ".draft", ".commit", ".replaced"
MOVES = ".moves.json"
UNCERTAINTY_ENDING = "_uncertainty.nii.gz"
MADE_OF = (RECORD_ENDING, "_seg.nii.gz", "_image.nii.gz")  # all else in a folder follows from these


class Draft:
    def __init__(self, folder: Path, path: Path) -> None:
        self.folder, self.path = folder, path
        self.records: list[Record] = []
        self.moves: dict[str, str] = {}  # of the files that are put aside, within the folder

    def file(self, name: str, ending: str) -> Path:
        return self.path / f"{name}{ending}"

    def write_record(self, record: Record) -> None:
        record = kept_anonymous(record)
        write_json(self.file(record.name, RECORD_ENDING), stored_record(record), indent=None)
        self.records.append(record)

    def files(self) -> list[Path]:
        return [path for path in self.path.rglob("*") if path.is_file()]

    def put_aside(self, *paths: Path) -> Path:
        """Those that exist go to `.replaced`, where nothing looks for them. Returns their new folder."""
        names = [path.relative_to(self.folder) for path in paths if path.exists()]
        now = time.strftime("%Y-%m-%d_%H-%M-%S")
        places = (Path(REPLACED, now if n == 1 else f"{now}_{n}") for n in count(1))
        aside = next(place for place in places if not any((self.folder / place / name).exists() for name in names))
        self.moves |= {str(name): str(aside / name) for name in names}
        return self.folder / aside


def _move(path: Path, target: Path) -> None:
    with derived_from([path], into=path.parent):
        make_folder(target.parent)
    shutil.move(path, target)


def _refuse_read_only(draft: Draft) -> None:
    """A commit that cannot be finished would stop every later command."""
    targets = [draft.folder / path.relative_to(draft.path) for path in draft.files()]
    for parent in {path.parent for path in (*targets, *(draft.folder / name for name in draft.moves))}:
        if parent.exists() and not os.access(parent, os.W_OK):
            raise InputError(f"{parent}: cannot be written: it is read-only")


def _order(path: Path) -> tuple[bool, bool]:
    """For those who look without the lock: an uncertainty map marks files as uavit's, and a record as finished."""
    return path.name.endswith(RECORD_ENDING), not path.name.endswith(UNCERTAINTY_ENDING)


def settle(folder: Path) -> None:
    """Throw a draft away, and finish a commit. It can be cut short and done again."""
    shutil.rmtree(folder / DRAFT, ignore_errors=True)
    commit = folder / COMMIT
    if not commit.is_dir():
        return
    if (commit / MOVES).exists():
        for name, aside in read_json(commit / MOVES).items():
            if (folder / name).exists():
                _move(folder / name, folder / aside)
        (commit / MOVES).unlink()
    for path in sorted(filter(Path.is_file, commit.rglob("*")), key=_order):
        _move(path, folder / path.relative_to(commit))
    shutil.rmtree(commit)


def _settle_modes(draft: Draft, scans: Sources) -> None:
    """A new file is made of its record's scan and earlier files. With no record, it could be of any result."""
    names = [f"{record.name}{ending}" for record in draft.records for ending in MADE_OF]
    names += [name for record in draft.records for name in (record.scan, record.mask_file) if name]
    own = Sources(filter(Path.is_file, (draft.folder / name for name in names)), draft.folder)
    with made_of(own, scans) if draft.records else nullcontext():
        for path in draft.files():
            settle_mode(path, draft.folder / path.relative_to(draft.path))
    with suppress(PermissionError):  # so that whoever comes next can finish the commit
        shutil.copymode(draft.folder, draft.path)


@contextmanager
def committing(folder: Path, scans: Sources) -> Iterator[Draft]:
    try:
        (folder / DRAFT).mkdir(exist_ok=True)  # another user's killed draft may lie in it
        draft = Draft(folder, Path(tempfile.mkdtemp(dir=folder / DRAFT)))
        with made_of():  # the modes are settled below
            yield draft
        if draft.moves:
            write_json(draft.path / MOVES, draft.moves)
        if draft.files():
            _refuse_read_only(draft)
            _settle_modes(draft, scans)
            draft.path.rename(folder / COMMIT)
    finally:
        settle(folder)
