"""A subject's long-axis views in a results folder: bare pixels in one file, and their geometry in a record."""

import zipfile
from pathlib import Path

import numpy as np

from ..faults import InputError
from ..measures.record import Record
from ..scans.scan import Entry

LONG_AXES_ENDING = "_long_axes.npz"


def read_long_axes(folder: Path, record: Record) -> list[np.ndarray]:
    """(frames, rows, columns) for each of `record.long_axes`."""
    if not record.long_axes:
        return []
    path = folder / f"{record.name}{LONG_AXES_ENDING}"
    try:
        with np.load(path) as stored:
            return [stored[view.digest] for view in record.long_axes]
    except (OSError, KeyError, EOFError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: lost or damaged; delete it, and run uavit segment again") from error


def has_long_axes(folder: Path, record: Record, entry: Entry) -> bool:
    """Whether a result holds the views that lie with its scan now."""
    return not record.long_axes or (folder / f"{record.name}{LONG_AXES_ENDING}").is_file()
