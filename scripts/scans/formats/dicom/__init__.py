"""Short-axis cines from DICOM files: `images` reads headers, `sorting` picks and orders them, `cine` reads pixels."""

from .cine import Cine
from .sorting import find_cines

__all__ = ["Cine", "find_cines"]
