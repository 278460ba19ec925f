"""A scan's record: all that the table and the report need of it, so that neither has to keep the scan."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..events import CaseEvents
from ..files import read_json, versioned
from ..measures.frames import measure_frame
from ..measures.function import find_beat
from ..scans.names import phase_of
from ..scans.source import Case
from ..structures import STRUCTURES, LabelOrder, parse_label_order
from .engine import CaseEngine

RECORD_FORMAT = 1
RECORD_ENDING = "_record.json"


def mask_digest(mask: np.ndarray, label_order: Sequence[str]) -> str:
    """The same for a mask that was only saved again, and another for one that was changed."""
    written = np.array([False, *(name in label_order for name in STRUCTURES)])
    return hashlib.sha256(np.ascontiguousarray(mask * written[mask]).data).hexdigest()[:16]


def read_record(path: Path) -> dict[str, Any]:
    return versioned(read_json(path), path, "record", RECORD_FORMAT)


def make_record(case: Case, mask: np.ndarray, structures: Sequence[str], probabilities: Any = None) -> dict[str, Any]:
    grid, flags = case["grid"], list(case["flags"])
    if (
        "blank" in case
        and (blank := np.flatnonzero(grid.numbered(case["blank"].any(axis=0)[:, None, None])[1:-1])).size
    ):
        flags.append(f"gap in the stack: slice {', '.join(str(index + 2) for index in blank)} is blank")
    frames = [
        measure_frame(
            frame,
            grid.spacing_mm,
            structures,
            None if probabilities is None else grid.numbered(probabilities[:, n].numpy()),
        )
        for n, frame in enumerate(grid.numbered(mask))
    ]
    return {
        "format_version": RECORD_FORMAT,
        "subject": case["subject"],
        "phase": phase_of(case["name"]),
        "voxel_ml": grid.spacing_mm and math.prod(grid.spacing_mm) / 1000,
        "slices": mask.shape[1],
        "facts": case["facts"],
        "flags": flags,
        "frames": frames,
    }


class Measurer:
    """Adds each case's `record`, and as `shown` the frames that the report should picture.

    Only the structures in both `label_order` and `known` are measured. A case may bring a `label_order` of its own,
    and a `record` that still holds.
    """

    def __init__(self, label_order: LabelOrder = STRUCTURES, known: Sequence[str] = STRUCTURES) -> None:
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
            case["record"] |= case.get("kept", {})
        beat = find_beat([case["record"]])
        case["shown"] = sorted({moment.place for moment in (beat.ed, beat.es) if moment})
