"""What a label says of its scan, and where it is silent. Training and evaluation both go by this."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.anatomy import HEART, IGNORED, PART_OF, Structures, parse_label_order
from ..core.faults import InputError
from .heart_shapes import stops_short
from .labels import LabelSource, read_label, warnings_of
from .scan import Label, Scan

WHOLE_IN_ONE_SLICE = 2  # in a stack of no more slices, one may hold all that there is


def _digests(scan: Scan) -> tuple[str, ...]:
    return tuple(hashlib.sha256(frame.data).hexdigest()[:12] for frame in scan.voxels)


@dataclass(frozen=True)
class Labelling:
    """How a lab labels.

    Args:
        ignore_value: marks the voxels that are not labelled.
        complete: whatever is not drawn is absent, unless `Info.cfg` says otherwise.
    """

    structures: Structures
    ignore_value: int | None = None
    complete: bool = False

    def __post_init__(self) -> None:
        taken = (0, *self.structures.file_values)
        if self.ignore_value is not None and (type(self.ignore_value) is not int or self.ignore_value in taken):
            others = ", ".join(map(str, taken))
            raise InputError(f"ignore_value is {self.ignore_value!r}; use a whole number other than {others}")

    def _is_sparse(self, frame: np.ndarray, drawn: np.ndarray, scan: Scan) -> bool:
        """Whether the slices that are `drawn` cannot be all that show the structures."""
        if self.complete or drawn.all():
            return False
        marked = np.flatnonzero(drawn)
        if np.ptp(marked) >= len(marked) or (len(marked) == 1 and len(drawn) > WHOLE_IN_ONE_SLICE):
            return True
        explicit = (frame == IGNORED).all(axis=(1, 2)).any()
        return not explicit and stops_short(self.structures.values_in(HEART)[frame], scan.grid.spacing_mm)

    def _labelled_slices(self, values: np.ndarray, scan: Scan) -> np.ndarray:
        """Booleans (frames, slices)."""
        labelled = np.ones(values.shape[:2], dtype=bool)
        if stated := scan.facts.get("labelled_slices"):
            if stated[-1] > values.shape[1]:
                raise InputError(f"Info.cfg has slice {stated[-1]} as labelled, of {values.shape[1]}", scan.path)
            scan.grid.numbered(labelled, axis=1)[:] = np.isin(np.arange(values.shape[1]) + 1, stated)
            return labelled
        for frame, row in zip(values, labelled, strict=True):
            drawn = frame.any(axis=(1, 2))
            if drawn.any() and self._is_sparse(frame, drawn, scan):
                row[:] = drawn
        return labelled

    def _unlabelled(self, drawn: list[str], scan: Scan) -> tuple[str, ...]:
        stated = scan.facts.get("unlabelled", [])
        if unknown := [name for name in stated if not self.structures.value(name) and name not in (*HEART, *PART_OF)]:
            raise InputError(f"Info.cfg has {unknown[0]} as unlabelled, which label_order does not name", scan.path)
        missing = [name for name in self.structures if name not in drawn]
        if self.complete:
            return tuple(Structures(missing).among(stated))
        # Every heart has its three structures, and nobody draws a scar's absence without drawing the wall.
        implied = [name for name in missing if not drawn or name in HEART or PART_OF.get(name) in missing]
        return tuple(Structures(missing).among([*stated, *implied]))

    def attach_accepted(self, scan: Scan, path: Path, frames: list[int], label_order: list[str]) -> Scan:
        """`scan`'s `frames`, with a mask of which a person has accepted every slice."""
        saved = parse_label_order(label_order)
        values = saved.values_in(self.structures)[read_label(path, scan.grid, saved).values[frames]]
        scan, unlabelled = scan.keeping(frames), tuple(name for name in self.structures if not saved.value(name))
        digest = hashlib.sha256(values).hexdigest()
        return replace(
            scan, label=Label(path, self.structures, values, unlabelled, digest, frame_digests=_digests(scan))
        )

    def attach(
        self, scan: Scan, path: Path, slices: list[int] | None = None, source: LabelSource | None = None
    ) -> Scan:
        """`scan` with the label at `path`, or with only these `slices` of it. Unlabelled frames are left out."""
        drawing = read_label(path, scan.grid, self.structures, source or scan.source, self.ignore_value)
        values, warnings = drawing.values, warnings_of(drawing, source)
        digest = hashlib.sha256(self.structures.values_in(Structures([*HEART, *self.structures]))[values]).hexdigest()
        if (marked := ((values > 0) & (values != IGNORED)).any(axis=(1, 2, 3))).any():
            scan, values = scan.keeping(np.flatnonzero(marked).tolist()), values[marked]
        label = Label(path, self.structures, values, (), digest, frame_digests=_digests(scan))
        drawn, labelled = label.drawn, self._labelled_slices(values, scan)
        by_frame = tuple(self._unlabelled(replace(label, values=frame).drawn, scan) for frame in values)
        if slices is not None:
            labelled &= np.isin(np.arange(values.shape[1]), slices)
        values[~labelled] = IGNORED
        if not drawn and not self.complete:
            warnings.append("it is empty, so it teaches nothing; if empty means absent, add --complete_labels True")
        partial = bool((values == IGNORED).all(axis=(2, 3)).any())
        label = replace(label, unlabelled=self._unlabelled(drawn, scan), warnings=tuple(warnings), partial=partial)
        return replace(scan, label=replace(label, unlabelled_by_frame=by_frame))
