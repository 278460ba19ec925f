"""Short-axis cines from DICOM files.

`images` reads headers, `loops` orders a slice's frames, `choosing` finds the cines among the loops, `studies` groups
the files, `cine` reads pixels, and `segmentations` reads a cine's labels.
"""

from .cine import Cine
from .studies import find_cines, series_numbers

__all__ = ["Cine", "find_cines", "series_numbers"]
