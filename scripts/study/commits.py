"""Changing several of a folder's files together, or not at all. The caller holds the folder's lock.

New files are written to `.draft`. Renaming that to `.commit` is the moment at which the change holds, and its files are
then moved into place. So after a kill, a draft is thrown away and a commit is finished.
"""

import os
import shutil
import time
from collections.abc import Collection, Mapping
from itertools import count
from pathlib import Path

from ..core.faults import InputError
from ..core.files import read_json, write_bytes, write_json
from ..core.modes import keep_mode

DRAFT, COMMIT, REPLACED = ".draft", ".commit", ".replaced"
MOVES = ".moves.json"


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target)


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
    # Records come last, as whoever lists the folder without the lock takes one for a finished result.
    for path in sorted(filter(Path.is_file, commit.rglob("*")), key=lambda path: path.suffix == ".json"):
        _move(path, folder / path.relative_to(commit))
    shutil.rmtree(commit)


def _place_aside(folder: Path, names: Collection[str]) -> Path:
    now = time.strftime("%Y-%m-%d_%H-%M-%S")
    places = (Path(REPLACED, now if n == 1 else f"{now}_{n}") for n in count(1))
    return next(place for place in places if not any((folder / place / name).exists() for name in names))


def commit(folder: Path, files: Mapping[str, bytes], aside: Collection[str] = ()) -> Path:
    """Write `files`, by their names within `folder`. Those named in `aside` first go to the folder that it returns."""
    aside = [name for name in aside if (folder / name).exists()]
    for parent in {(folder / name).parent for name in (*files, *aside)}:
        if parent.exists() and not os.access(parent, os.W_OK):  # a commit that cannot end would stop every command
            raise InputError(f"{parent}: cannot be written: it is read-only")
    draft, place = folder / DRAFT, _place_aside(folder, aside)
    try:
        for name, content in files.items():
            write_bytes(draft / name, content)
            keep_mode(draft / name, folder / name)
        write_json(draft / MOVES, {name: str(place / name) for name in aside})
        draft.rename(folder / COMMIT)
    finally:
        settle(folder)
    return folder / place
