"""A scan as it was found, and as it was read."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, Self, TypedDict

import numpy as np

from ..core.anatomy import Structures
from ..core.faults import Fault
from ..core.flags import Flag
from .formats.opened import Facts, Source
from .grid import Grid

if TYPE_CHECKING:
    from .labels import LabelSource

_OF_ALL_FRAMES = ("ed_frame", "es_frame", "frame_ms", "beat_share")  # among the `Facts`


class Entry(TypedDict):
    """A scan that was found: one item of the `data` of a MONAI dataset."""

    image: str
    name: str  # unique among the scans found together
    subject: str
    patient: NotRequired[str]  # the same for all subjects that are one person's visits
    flags: NotRequired[list[Flag]]
    label: NotRequired[str]
    source: NotRequired[Source]
    label_source: NotRequired["LabelSource"]  # of a label that is not just the volume in its file
    long_axes: NotRequired[list[str]]  # the files of its subject's long-axis views; a DICOM cine has its own
    slices: NotRequired[list[int]]  # the only ones whose label may be used
    frames: NotRequired[list[int]]  # the only ones whose label may be used, each of them wholly labelled
    label_order: NotRequired[list[str]]  # of its label, where that is known


class BadEntry(TypedDict):
    """A file that is already known to be unreadable."""

    fault: Fault


def by_subject(entries: Sequence[Any]) -> dict[Any, list[int]]:
    """The indices of each subject's entries. One that names no subject stands alone."""
    subjects = defaultdict(list)
    for index, entry in enumerate(entries):
        subjects[entry.get("subject", index)].append(index)
    return subjects


# What MONAI's dictionary transforms pass on: the tensors that they change, such as `image`, `label` and `pred`, and
# the `Scan` that those come from as `scan`.
Sample = dict[str, Any]


@dataclass(frozen=True)
class Label:
    """A scan's label, and how much of the scan it speaks for."""

    path: Path
    structures: Structures
    values: np.ndarray  # uint8 (frames, slices, rows, columns); `IGNORED` where it says nothing
    unlabelled: tuple[str, ...]  # the structures that all its frames leave out; any other that it lacks is absent
    digest: str
    warnings: tuple[str, ...] = ()
    partial: bool = False  # some slices of its frames are not labelled
    frame_digests: tuple[str, ...] = ()  # of the images that it labels, however their files were saved
    unlabelled_by_frame: tuple[tuple[str, ...], ...] = ()

    def labelled_in(self, frame: int) -> Structures:
        """A frame may leave out more than the whole label does: many labs draw the epicardium at ED alone."""
        left_out = self.unlabelled_by_frame[frame] if self.unlabelled_by_frame else self.unlabelled
        return Structures(name for name in self.structures if name not in left_out)

    @property
    def drawn(self) -> list[str]:
        return [name for value, name in enumerate(self.structures, 1) if (self.values == value).any()]


@dataclass(frozen=True)
class Scan:
    name: str
    subject: str
    path: Path
    source: Source | None
    grid: Grid
    facts: Facts
    flags: tuple[Flag, ...]
    digest: str  # of all the file's voxels
    frames: tuple[int, ...]  # which of the file's frames are here, from 0
    blank: np.ndarray  # (frames, slices): True for one that shows nothing
    voxels: np.ndarray  # finite float32 (frames, slices, rows, columns); with no frames if they are not at hand
    label: Label | None = None

    def keeping(self, frames: Sequence[int]) -> Self:
        """With some frames only. The numbers of ED and ES and the time step would then be void, and are dropped."""
        if len(frames) == len(self.frames):
            return self
        kept = list(frames)
        facts: Any = {key: value for key, value in self.facts.items() if key not in _OF_ALL_FRAMES}
        numbers = tuple(self.frames[index] for index in kept)
        return replace(self, frames=numbers, facts=facts, blank=self.blank[kept], voxels=self.voxels[kept])

    def thinned(self, most: int | None) -> Self:
        """With at most so many frames, evenly spread."""
        count = min(len(self.frames), most or len(self.frames))
        return self.keeping(np.linspace(0, len(self.frames), count, endpoint=False).astype(int).tolist())

    def without_voxels(self) -> Self:
        return replace(self, voxels=self.voxels[:0].copy())
