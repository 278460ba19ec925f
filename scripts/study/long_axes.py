"""A subject's long-axis views in a results folder: bare pixels in one file, and their geometry in a record."""

import hashlib
import io
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.anatomy import HEART, LV
from ..core.faults import InputError
from ..inference.prediction import Prediction
from ..measures.cardiac.chambers import NAMES, centre_of, name_view
from ..measures.record import LongAxis, Record
from ..scans.grid import grid_difference
from ..scans.long_axes import read_views, view_sources
from ..scans.names import phase_of
from ..scans.scan import Entry, Scan
from .automatic import NPZ_ERRORS
from .folder import Folder
from .records import compact
from .result import LONG_AXES, Result
from .sources import content_digest

log = logging.getLogger("uavit")

View = tuple[LongAxis, np.ndarray]


def _same_plane(first: Scan, second: Scan) -> bool:
    return first.grid.placed and grid_difference(first.grid.signature, second.grid.signature) is None


def _by_plane(scans: Sequence[Scan]) -> list[tuple[Scan, dict[str, int]]]:
    """One scan for each plane, with its ED and ES. Single frames in files of their own only say which those are."""
    groups: list[list[Scan]] = []
    for scan in sorted(scans, key=lambda scan: (-len(scan.voxels), str(phase_of(scan.name)).zfill(4))):
        if len(scan.voxels) == 1 and (group := next((x for x in groups if _same_plane(x[0], scan)), None)):
            group.append(scan)
        else:
            groups.append([scan])
    found = []
    for group in groups:
        singles = [scan.voxels[0] for scan in group if len(scan.voxels) == 1]
        whole = group[0] if len(group[0].voxels) > 1 else replace(group[0], voxels=np.stack(singles))
        phases = {}
        for scan in (scan for scan in group if len(scan.voxels) == 1):
            if phase := phase_of(scan.name):
                phases[str(phase)] = int(np.abs(whole.voxels - scan.voxels).sum(axis=(1, 2, 3)).argmin())
        found.append((whole, phases))
    return found


def _view(scan: Scan, phases: dict[str, int], heart: np.ndarray, stack: Scan) -> View:
    """Of several slices, the one that is nearest to the LV's middle."""
    affine, voxels, index = scan.grid.stack_affine, scan.grid.numbered(scan.voxels), 0
    if voxels.shape[1] > 1:
        lv = centre_of(heart, LV, stack.grid)
        place = voxels.shape[1] / 2 if lv is None else (np.linalg.inv(affine) @ (*lv, 1))[0]
        index = int(np.clip(round(place), 0, voxels.shape[1] - 1))
    normal = np.cross(affine[:3, 1], affine[:3, 2])
    affine[:3, 3] += index * affine[:3, 0]
    affine[:3, 0] = normal / np.linalg.norm(normal)
    pixels = compact(np.ascontiguousarray(voxels[:, index]))
    view = LongAxis(
        name=name_view(affine, heart, stack.grid) if scan.grid.placed else "other",
        shape=list(pixels.shape),
        affine=affine.round(6).tolist(),
        digest=hashlib.sha256(pixels.data).hexdigest()[:16],
        frame_ms=scan.facts.get("frame_ms"),
        beat_share=scan.facts.get("beat_share"),
        phases=phases,
    )
    return view, pixels


def views_of(entry: Entry, prediction: Prediction) -> list[View]:
    """Named by the fullest frame of the stack's mask. One that cannot be read does not stop the stack."""
    scans, faults = read_views(entry)
    for fault in faults:
        log.warning("Warning: a long-axis view is left out: %s", fault)
    if not scans:
        return []
    fullest = prediction.mask[np.count_nonzero(prediction.mask, axis=(1, 2, 3)).argmax()]
    heart = prediction.scan.grid.numbered(prediction.anatomy.structures.values_in(HEART)[fullest])
    views = [_view(scan, phases, heart, prediction.scan) for scan, phases in _by_plane(scans)]
    return sorted(views, key=lambda view: NAMES.index(view[0].name))


def _stamp(entry: Entry) -> str | None:
    """Of the files' bytes, so that a study is not segmented again for having moved."""
    return content_digest({file for place, cine in view_sources(entry) for file in (cine.files if cine else [place])})


def with_long_axes(result: Result, entry: Entry, prediction: Prediction) -> tuple[Result, dict[str, bytes]]:
    """`result` with the views that go with its scan, and their file by its ending."""
    result, views = result.with_source(long_axes_stamp=_stamp(entry)), views_of(entry, prediction)
    files = {LONG_AXES: long_axes_bytes(views)} if views else {}
    return result.with_record(long_axes=tuple(view for view, _ in views)), files


def long_axes_bytes(views: Iterable[View]) -> bytes:
    by_digest: dict[str, Any] = {view.digest: pixels for view, pixels in views}
    np.savez_compressed(buffer := io.BytesIO(), **by_digest)
    return buffer.getvalue()


def read_long_axes(folder: Folder, record: Record) -> list[View]:
    """Each with its pixels: (frames, rows, columns)."""
    if not record.long_axes:
        return []
    try:
        with np.load(path := folder.file(record.name, LONG_AXES)) as stored:
            return [(view, stored[view.digest]) for view in record.long_axes]
    except NPZ_ERRORS as error:
        raise InputError("lost or damaged; delete it, and run uavit segment again", path) from error


def has_long_axes(folder: Folder, result: Result, entry: Entry) -> bool:
    """Whether a result holds the views that lie with its scan now. Where there are none, it keeps what it has."""
    if not (stamp := _stamp(entry)):
        return True
    is_lost = result.record.long_axes and not folder.file(result.name, LONG_AXES).is_file()
    return stamp == result.source.long_axes_stamp and not is_lost
