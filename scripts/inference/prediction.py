"""What a model makes of a scan."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.anatomy import Anatomy
from ..scans.scan import Scan

WHOLE = (slice(None), slice(None))
EVEN = 0.5
SLICE_THRESHOLD = 0.6  # for weights to which none was fitted


class Extents(NamedTuple):
    """Which slices hold each structure. Each is (frames, slices, structures)."""

    chances: np.ndarray  # that the slice holds it
    scores: np.ndarray  # the chances by which that is decided, which allow for weights that are unsure of everything
    strict: np.ndarray  # where what looks like the structure may lie beyond a valve: wide slices, but not when fullest

    def present(self, slice_threshold: float, elsewhere: float | np.ndarray = EVEN) -> np.ndarray:
        return self.scores >= np.where(self.strict, slice_threshold, elsewhere)


class Ends(NamedTuple):
    """What the network makes of each structure's ends. Each is (slices, structures), with any frames in front."""

    chance: np.ndarray  # that the slice holds the structure
    voxels: np.ndarray  # that the structure would gain there, as in `Prediction.guess`


def uncropped(array: np.ndarray, within: tuple[slice, slice], size: tuple[int, ...]) -> np.ndarray:
    whole = np.zeros((*array.shape[:-2], *size), dtype=array.dtype)
    whole[..., within[0], within[1]] = array
    return whole


@dataclass(frozen=True)
class Prediction:
    """Arrays are on the scan's own grid, as (frames, slices, rows, columns). A person's mask has no probabilities."""

    scan: Scan
    anatomy: Anatomy  # names the values of `mask`, and the classes of `probabilities`
    mask: np.ndarray
    cropped: np.ndarray | None = None  # the probabilities `within`, with the classes in front
    uncertainty: np.ndarray | None = None  # entropy in nats
    ends: Ends | None = None
    guess: np.ndarray | None = None  # where `mask` is empty, what would be there but for doubt or the clean-up
    file_mask: np.ndarray | None = None  # the mask to save: with the file's axes, and the values asked for
    within: tuple[slice, slice] = WHOLE  # the rows and columns outside which all is background
    extents: Extents | None = None

    @cached_property
    def probabilities(self) -> np.ndarray | None:
        if self.cropped is None or self.within == WHOLE:
            return self.cropped
        whole = uncropped(self.cropped, self.within, self.mask.shape[2:])
        whole[0] = 1 - uncropped(1 - self.cropped[0], self.within, self.mask.shape[2:])
        return whole
