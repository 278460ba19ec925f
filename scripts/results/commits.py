"""Changing several of a folder's files together, or not at all. The caller holds the folder's lock.

New files are written under `.draft`. Renaming that to `.commit` is the moment at which the change holds, and its files
are then moved into place. So after a kill, a draft is thrown away and a commit is finished.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ..files import read_json, write_json
from ..measures.record import Record
from .stored_records import RECORD_ENDING, stored_record

DRAFT, COMMIT, REPLACED = ".draft", ".commit", ".replaced"
MOVES = ".moves.json"
UNCERTAINTY_ENDING = "_uncertainty.nii.gz"


class Draft:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / DRAFT
        self.moves: dict[str, str] = {}  # of the files that are put aside, within the folder

    def file(self, name: str, ending: str) -> Path:
        return self.path / f"{name}{ending}"

    def write_record(self, record: Record) -> None:
        write_json(self.file(record.name, RECORD_ENDING), stored_record(record), indent=None)

    def put_aside(self, *paths: Path) -> Path:
        """Those that exist go to `.replaced`, where nothing looks for them. Returns their new folder."""
        names = [path.relative_to(self.folder) for path in paths if path.exists()]
        now = time.strftime("%Y-%m-%d_%H-%M-%S")
        places = (Path(REPLACED, now if n == 1 else f"{now}_{n}") for n in count(1))
        aside = next(place for place in places if not any((self.folder / place / name).exists() for name in names))
        self.moves |= {str(name): str(aside / name) for name in names}
        return self.folder / aside


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target)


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


@contextmanager
def committing(folder: Path) -> Iterator[Draft]:
    draft = Draft(folder)
    try:
        yield draft
        if draft.moves:
            write_json(draft.path / MOVES, draft.moves)
        if draft.path.is_dir():
            draft.path.rename(folder / COMMIT)
    finally:
        settle(folder)
