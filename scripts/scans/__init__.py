"""Files to a `Scan`, and masks back to files. Arrays are (frames, slices, rows, columns) outside this package."""

from .check import check_scans
from .datasets import CheckedScans, LoadedScans
from .layouts import find_scans
from .phantoms import scans_or_phantoms
from .splits import split_scans
from .transforms import LoadScand, ResampleSlicesd, RestoreSlicesd, ScaleIntensityd, ToFileOrderd

__all__ = [
    "CheckedScans",
    "LoadScand",
    "LoadedScans",
    "ResampleSlicesd",
    "RestoreSlicesd",
    "ScaleIntensityd",
    "ToFileOrderd",
    "check_scans",
    "find_scans",
    "scans_or_phantoms",
    "split_scans",
]
