"""A scan's record: all that the table and the report need of it, so that neither has to keep the scan."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy import HEART, Anatomy, LabelOrder, Structures, parse_label_order
from ..bundle.legacy.formats import migrated_record
from ..events import CaseEvents
from ..files import read_json, versioned
from ..inference.engine import CaseEngine
from ..inference.prediction import Prediction
from ..measures.frames import Ends, Frame, measure_frame
from ..measures.intervals import Fit
from ..scans.names import phase_of
from ..scans.scan import Scan

RECORD_FORMAT = 3
RECORD_ENDING = "_record.json"
FAR_APART_MM = 12.5  # guidelines ask for 10 mm from one slice to the next


@dataclass(frozen=True)
class SavedMask(Prediction):
    """A mask that was read back from a file."""

    record: dict[str, Any] | None = None  # if it has one
    origin: dict[str, Any] = field(default_factory=dict)  # what any record of it says of its files


def mask_digest(mask: np.ndarray, structures: Structures) -> str:
    """The same for a mask that was only saved again, and another for one that was changed."""
    values = structures.values_in(Structures([*HEART, *structures]))
    return hashlib.sha256(mask.tobytes().translate(values.tobytes())).hexdigest()[:16]


def read_record(path: Path) -> dict[str, Any]:
    return migrated_record(versioned(read_json(path), path, "record", RECORD_FORMAT))


def _blank_flags(blank: np.ndarray) -> Iterator[str]:
    """`blank` is (frames, slices), in the file's order."""
    for index in np.flatnonzero(blank.any(axis=0)):
        where = {0: "blank first slice", blank.shape[1] - 1: "blank last slice"}.get(index, "gap in the stack")
        frames = (
            "" if blank[:, index].all() else f" in frame {', '.join(map(str, np.flatnonzero(blank[:, index]) + 1))}"
        )
        yield f"{where}: slice {index + 1} is blank{frames}"


def _scan_flags(scan: Scan) -> list[str]:
    grid = scan.grid
    flags = [*scan.flags, *_blank_flags(grid.numbered(scan.blank, axis=1))]
    if grid.shape[1] > 1 and grid.slice_mm > FAR_APART_MM:
        flags.append(f"slices far apart: {grid.slice_mm:.3g} mm between each of slices 1 to {grid.shape[1]}")
    return list(dict.fromkeys(flags))


def _frames(prediction: Prediction, anatomy: Anatomy) -> Iterator[Frame]:
    grid, own = prediction.scan.grid, prediction.anatomy.structures
    values, columns = own.values_in(anatomy.structures), [own.value(name) - 1 for name in anatomy.structures]
    for n, mask in enumerate(prediction.mask):
        probabilities = ends = None
        if prediction.probabilities is not None:
            regrouped = np.zeros((anatomy.structures.classes, *mask.shape), dtype=np.float32)
            for value, layer in zip(values, prediction.probabilities[:, n], strict=False):
                regrouped[value] += layer
            probabilities = grid.numbered(regrouped)
        if prediction.ends:
            ends = Ends(*(grid.numbered(part[n][:, columns], axis=0) for part in prediction.ends))
        yield measure_frame(grid.numbered(values[mask]), grid.spacing_mm, anatomy, probabilities, ends)


def make_record(prediction: Prediction, anatomy: Anatomy) -> dict[str, Any]:
    """Of the mask as it is with the structures of `anatomy`."""
    scan = prediction.scan
    return {
        "format_version": RECORD_FORMAT,
        "subject": scan.subject,
        "phase": phase_of(scan.name),
        "voxel_ml": scan.grid.spacing_mm and math.prod(scan.grid.spacing_mm) / 1000,
        "slices": prediction.mask.shape[1],
        "facts": scan.facts,
        "flags": _scan_flags(scan),
        "frames": list(_frames(prediction, anatomy)),
    } | anatomy.stored()


class Measurer:
    """Makes each prediction's record.

    Args:
        label_order: that of the saved masks, if it is not the model's. A structure that it lacks is not measured.
        known: the only structures to measure, if they are fewer than the model has learnt.
        calibration: that of the weights.
    """

    def __init__(
        self, label_order: LabelOrder | None = None, known: Sequence[str] | None = None, calibration: Fit | None = None
    ) -> None:
        self.label_order = None if label_order is None else parse_label_order(label_order)
        self.known = known
        self.calibration = calibration

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, self._measure)

    def _measure(self, engine: CaseEngine) -> None:
        engine.state.record = self.measure(engine.state.output)

    def measure(self, prediction: Prediction) -> dict[str, Any]:
        known = prediction.origin if isinstance(prediction, SavedMask) else {"scan_digest": prediction.scan.digest}
        if isinstance(prediction, SavedMask) and prediction.record:
            return prediction.record | known
        anatomy = prediction.anatomy.in_order(self.label_order)
        if self.known is not None:
            anatomy = replace(anatomy, learnt=Structures(anatomy.learnt).among(self.known))
        written = prediction.anatomy.structures.values_in(anatomy.structures)[prediction.mask]
        origin = {"scan": str(prediction.scan.path.resolve()), "mask_digest": mask_digest(written, anatomy.structures)}
        return make_record(prediction, anatomy) | origin | {"calibration": self.calibration} | known
