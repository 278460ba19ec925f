"""A scan's record: all that the table and the report need of it, so that neither has to keep the scan."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy import HEART, Anatomy, Structures
from ..faults import InputError
from ..files import read_json, versioned
from ..inference.prediction import Prediction
from ..measures.cardiac.stored_walls import migrated_wall
from ..measures.frames import Ends, Frame, measure_frame
from ..scans.formats.dicom import Cine
from ..scans.names import phase_of
from ..scans.scan import Scan
from .identity import WITHHELD, cine_key

RECORD_FORMAT = 4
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


def _migrated(record: dict[str, Any]) -> dict[str, Any]:
    """Before format 3, a record had no anatomy, and a frame's `unsure_ends` were its `doubtful_ends`.

    That its mask was `corrected` was all that it said of edits. Before format 4, a wall had no profiles, and
    intervals were for one centre.
    """
    if record["format_version"] < 4:
        record["one_centre"] = True
    if record["format_version"] < 3:
        if record.pop("corrected", False):
            record["edited"] = ["corrected mask"]
        for frame in record["frames"]:
            if "doubtful_ends" in frame:
                frame["unsure_ends"] = frame.pop("doubtful_ends")
        record = Anatomy.usual(Structures(record["label_order"])).stored() | record
    for frame in (*record["frames"], *record.get("automatic_frames", ())):
        if frame.get("wall") and "rings" not in frame["wall"]:
            frame["wall"] = migrated_wall(frame["wall"])
    return record | {"format_version": RECORD_FORMAT}


def read_record(path: Path) -> dict[str, Any]:
    record = versioned(read_json(path), path, "record", RECORD_FORMAT)
    if not record.keys() >= {"subject", "frames", "scan", "label_order"}:
        raise InputError(f"{path}: not a whole record")
    return _migrated(record)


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
    for n, mask in enumerate(prediction.mask[..., prediction.within[0], prediction.within[1]]):
        probabilities = ends = None
        if prediction.cropped is not None:
            regrouped = np.zeros((anatomy.structures.classes, *mask.shape), dtype=np.float32)
            for value, layer in zip(values, prediction.cropped[:, n], strict=False):
                regrouped[value] += layer
            probabilities = grid.numbered(regrouped)
        if prediction.ends:
            ends = Ends(*(grid.numbered(part[n][:, columns], axis=0) for part in prediction.ends))
        yield measure_frame(grid.numbered(values[mask]), grid.spacing_mm, anatomy, probabilities, ends)


def make_record(prediction: Prediction, anatomy: Anatomy) -> dict[str, Any]:
    """Of the mask as it is with the structures of `anatomy`."""
    scan = prediction.scan
    timing = {"frame_ms": scan.grid.frame_ms} if scan.grid.frame_ms else {}  # a mask may have no scan to give it
    return {
        "format_version": RECORD_FORMAT,
        "subject": scan.subject,
        "phase": phase_of(scan.name),
        "voxel_ml": scan.grid.spacing_mm and math.prod(scan.grid.spacing_mm) / 1000,
        "slices": prediction.mask.shape[1],
        "facts": timing | scan.facts,
        "superior": scan.grid.superior,
        "flags": _scan_flags(scan),
        "frames": list(_frames(prediction, anatomy)),
    } | anatomy.stored()


def source_of(scan: Scan) -> dict[str, Any]:
    """What a record says of where its scan is."""
    if scan.anonymous:
        return {"scan": WITHHELD}
    cine = {"cine": cine_key(scan.source), "series": scan.source.numbers} if isinstance(scan.source, Cine) else {}
    return {"scan": str(scan.path.resolve())} | cine
