"""Short-axis cines from DICOM files.

`images` reads headers, `loops` orders a slice's frames, `choosing` finds the cines among the loops, `long_axes` their
views, `studies` groups the files, `accounting` names the images left out, `cine` reads pixels, and `segmentations` a
cine's labels.
"""

from .cine import Cine
from .studies import find_cines, series_numbers

__all__ = ["Cine", "find_cines", "series_numbers"]
