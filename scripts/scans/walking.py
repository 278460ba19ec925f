"""Listing the files under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..core.faults import Fault, InputError
from . import archives

MAX_DEPTH = 100


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def walk(root: Path, faults: list[Fault] | None = None, ending: str | tuple[str, ...] = "") -> Iterator[Path]:
    """Every file but hidden ones and MONAI Label's drafts, in order, through links and each folder once.

    A folder that cannot be listed is added to `faults`. Only files with the `ending` are given.
    """
    faults = [] if faults is None else faults
    seen, waiting = set(), [(root, 0)]
    while waiting:
        folder, depth = waiting.pop()
        try:
            if depth > MAX_DEPTH:
                raise OSError(f"it lies over {MAX_DEPTH} folders deep")
            if (real := os.path.realpath(folder)) in seen or folder.parts[-2:] == ("labels", "original"):
                continue
            seen.add(real)
            items = sorted((item.name, item.is_dir()) for item in os.scandir(folder) if not _is_hidden(item.name))
        except OSError as error:
            faults.append(Fault(str(folder), f"this folder cannot be read: {error.strerror or error}"))
            continue
        yield from (folder / name for name, is_folder in items if not is_folder and name.endswith(ending))
        waiting += [(folder / name, depth + 1) for name, is_folder in reversed(items) if is_folder]


def unzipped(files: list[Path], faults: list[Fault]) -> Iterator[Path]:
    """`files`, with each zip file's members in its place."""
    for path in files:
        try:
            members = archives.members(path) if archives.is_zip(path) else [path]
        except (InputError, OSError) as error:
            faults.append(Fault(str(path), str(error)))
        else:
            yield from (
                file for file in members if file is path or not any(map(_is_hidden, file.relative_to(path).parts))
            )
