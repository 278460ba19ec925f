"""A scan's record: all that the table and the report need of it, so that neither has to keep the scan."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..events import CaseEvents
from ..files import read_json, versioned
from ..measures.beat import find_beat
from ..measures.frames import Ends, measure_frame
from ..measures.intervals import Fit
from ..scans.names import phase_of
from ..scans.source import Case
from ..structures import STRUCTURES, LabelOrder, parse_label_order
from .engine import CaseEngine

RECORD_FORMAT = 2
RECORD_ENDING = "_record.json"
FAR_APART_MM = 12.5  # guidelines ask for 10 mm from one slice to the next


def mask_digest(mask: np.ndarray, label_order: Sequence[str]) -> str:
    """The same for a mask that was only saved again, and another for one that was changed."""
    written = np.array([False, *(name in label_order for name in STRUCTURES)])
    return hashlib.sha256(np.ascontiguousarray(mask * written[mask]).data).hexdigest()[:16]


def read_record(path: Path) -> dict[str, Any]:
    return versioned(read_json(path), path, "record", RECORD_FORMAT)


def _blank_flags(blank: np.ndarray) -> Iterator[str]:
    """`blank` is (frames, slices), in the file's order."""
    for index in np.flatnonzero(blank.any(axis=0)):
        where = {0: "blank first slice", blank.shape[1] - 1: "blank last slice"}.get(index, "gap in the stack")
        frames = (
            "" if blank[:, index].all() else f" in frame {', '.join(map(str, np.flatnonzero(blank[:, index]) + 1))}"
        )
        yield f"{where}: slice {index + 1} is blank{frames}"


def _scan_flags(case: Case) -> list[str]:
    grid, flags = case["grid"], list(case["flags"])
    if "blank" in case:
        flags += _blank_flags(grid.numbered(case["blank"], axis=1))
    if grid.shape[1] > 1 and grid.slice_mm > FAR_APART_MM:
        flags.append(f"slices far apart: {grid.slice_mm:.3g} mm between each of slices 1 to {grid.shape[1]}")
    return list(dict.fromkeys(flags))


def make_record(case: Case, mask: np.ndarray, structures: Sequence[str], probabilities: Any = None) -> dict[str, Any]:
    """Of `mask`, which is the case's prediction if there are `probabilities`, and otherwise a person's."""
    grid, frames = case["grid"], []
    for n, frame in enumerate(grid.numbered(mask)):
        own = None if probabilities is None else grid.numbered(probabilities[:, n].numpy())
        ends = None
        if own is not None and "ends" in case:
            ends = Ends(*(grid.numbered(part[n], axis=0) for part in case["ends"]))
        frames.append(measure_frame(frame, grid.spacing_mm, structures, own, ends))
    return {
        "format_version": RECORD_FORMAT,
        "subject": case["subject"],
        "phase": phase_of(case["name"]),
        "voxel_ml": grid.spacing_mm and math.prod(grid.spacing_mm) / 1000,
        "slices": mask.shape[1],
        "facts": case["facts"],
        "flags": _scan_flags(case),
        "frames": frames,
    }


class Measurer:
    """Adds each case's `record`, and as `shown` the frames that the report should picture.

    Only the structures in both `label_order` and `known` are measured. A case may bring a `label_order` of its own,
    and a `record` that still holds. `calibration` is that of the weights.
    """

    def __init__(
        self, label_order: LabelOrder = STRUCTURES, known: Sequence[str] = STRUCTURES, calibration: Fit | None = None
    ) -> None:
        self.calibration = calibration
        self.label_order = parse_label_order(label_order)
        self.known = known

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self.measure(engine.state.output))

    def measure(self, case: Case) -> None:
        label_order = case.get("label_order", self.label_order)
        if "record" not in case:
            structures = [name for name in label_order if name in self.known]
            record = make_record(case, case["mask"], structures, case.get("probabilities"))
            origin = {"scan": str(Path(case["path"]).resolve()), "label_order": label_order, "structures": structures}
            case["record"] = record | origin | {"mask_digest": mask_digest(case["mask"], label_order)}
            case["record"] |= {"calibration": self.calibration} | case.get("kept", {})
        beat = find_beat([case["record"]])
        case["shown"] = sorted({moment.place for moment in (beat.ed, beat.es) if moment})
