"""Making the record of a mask."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from ..core.anatomy import Anatomy
from ..core.flags import Flag, Kind, in_frames
from ..inference.prediction import Ends, Prediction
from ..measures.frames import Frame, measure_frame
from ..measures.record import Record
from ..scans.names import phase_of
from ..scans.scan import Scan

THUMBNAIL = 8  # blocks a side
FAR_APART_MM = 12.5  # guidelines ask for 10 mm from one slice to the next


def compact(voxels: np.ndarray) -> np.ndarray:
    """As 16-bit integers, which most scanners store, if they give back the very bytes that its digest is of."""
    with np.errstate(invalid="ignore"):
        whole = voxels.astype(np.int16)
    same = all(
        rounded.astype(frame.dtype).tobytes() == frame.tobytes() for rounded, frame in zip(whole, voxels, strict=True)
    )
    return whole if same else voxels


def _scan_flags(scan: Scan) -> list[Flag]:
    grid, flags = scan.grid, list(scan.flags)
    blank, slices = grid.numbered(scan.blank, axis=1), grid.shape[1]
    for index in np.flatnonzero(blank.any(axis=0)).tolist():
        where = {0: "blank first slice", slices - 1: "blank last slice"}.get(index, "gap in the stack")
        frames = () if blank[:, index].all() else in_frames(np.flatnonzero(blank[:, index]))
        flags.append(Flag(Kind.BLANK_SLICE, "", (index + 1,), frames, {"where": where}))
    if slices > 1 and grid.slice_mm > FAR_APART_MM:
        flags.append(Flag(Kind.FAR_APART, values={"mm": grid.slice_mm, "count": slices}))
    return flags


def _thumbnail(scan: Scan) -> list[int]:
    """The mean of the first frame's slices, in blocks, from 0 to 255."""
    if not len(scan.voxels):
        return []
    picture = Image.fromarray(scan.voxels[0].mean(axis=0, dtype=np.float32))
    blocks = np.asarray(picture.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX)).ravel()
    return np.interp(blocks, (blocks.min(), blocks.max()), (0, 255)).astype(int).tolist()


def _frames(prediction: Prediction, anatomy: Anatomy) -> Iterator[Frame]:
    grid, drawn = prediction.scan.grid, prediction.anatomy.structures
    values, columns = drawn.values_in(anatomy.structures), [drawn.value(name) - 1 for name in anatomy.structures]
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


def make_record(prediction: Prediction, anatomy: Anatomy) -> Record:
    """Of the mask as it is with the structures of `anatomy`."""
    scan, grid = prediction.scan, prediction.scan.grid
    return Record(
        anatomy=anatomy,
        frames=list(_frames(prediction, anatomy)),
        slices=prediction.mask.shape[1],
        voxel_ml=math.prod(grid.spacing_mm) / 1000 if grid.spacing_mm else None,
        phase=phase_of(scan.name),
        facts=scan.facts,
        flags=tuple(_scan_flags(scan)),
        superior=grid.superior,
        grid=grid.signature,
        thumbnail=_thumbnail(scan),
        name=scan.name,
        subject=scan.subject,
    )
