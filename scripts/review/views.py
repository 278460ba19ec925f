"""The files under `report/` that the page loads when a subject is opened: a scan's images, masks and long axes.

They are scripts, as a page that is opened from a disk may load nothing else. Their names change with their contents.
"""

import base64
import io
import json
import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from ..core.faults import InputError
from ..core.files import short_digest, write_text
from ..inference.prediction import Prediction
from ..scans.formats.nifti import open_nifti
from ..scans.grid import Grid
from ..scans.reading import naming, read_scan
from ..study.automatic import Automatic, read_automatic
from ..study.folder import Folder
from ..study.long_axes import read_long_axes
from ..study.replay import Masks
from ..study.result import AUTOMATIC, UNCERTAINTY, Result
from ..study.run_lengths import Patch, to_runs
from ..study.store import Study
from ..study.subjects import Subject, once_a_subject

VIEWS = "report"
FIELD_MM = 260  # what is kept around the structures, if they are no larger
WIDEST = 2**15  # pixels of one picture
AXIS_BRIGHT = 200  # the grey level of a long-axis view that is first shown as white
MASKS_LAYOUT = 3  # raised when a masks file gains or changes a key, so that older ones are written again


def view_files(result: Result, patches: Sequence[Patch] = ()) -> dict[str, str]:
    """`patches` are those of a read's edits."""
    record = result.record
    made = (result.name, result.source.digest, result.made, result.imported and result.imported.digest)
    drawn = (patches or (), list(record.anatomy.structures), record.voxel_ml, record.grid, record.frames[0].voxels)
    names = {"images": short_digest(*made), "masks": short_digest(*made, *drawn, MASKS_LAYOUT)}
    if record.long_axes:
        names["axes"] = short_digest(result.name, record.long_axes)
    return {kind: f"{VIEWS}/{name}.js" for kind, name in names.items()}


@once_a_subject
def files_of(subject: Subject) -> list[dict[str, str]]:
    """For each of its scans."""
    return [view_files(result, subject.read.patches(result.name)) for result in subject.results]


def script(file: str, content: object) -> str:
    return f"uavitLoaded({json.dumps(file)}, {json.dumps(content, separators=(',', ':'))});\n"


def _write(folder: Folder, file: str, content: object) -> None:
    write_text(folder.path / file, script(file, content))


def _box(mask: np.ndarray, grid: Grid) -> list[int]:
    """Top, left, height and width, the same for all frames."""
    extent, points = np.array(mask.shape[2:]), np.argwhere(mask.any(axis=(0, 1)))
    low, high = (points.min(axis=0), points.max(axis=0) + 1) if points.size else (0 * extent, extent)
    size = np.minimum(np.maximum(1.3 * (high - low), FIELD_MM / np.array(grid.pixel_mm)).astype(int), extent)
    return [*np.clip((low + high - size) // 2, 0, extent - size).tolist(), *size.tolist()]


def _pictures(stack: np.ndarray, low: float, high: float, columns: int, quality: int) -> list[str]:
    """For each frame, its slices in rows of `columns`."""
    pictures = []
    for frame in stack:
        greys = np.clip((frame - low) * (255 / max(high - low, 1e-12)), 0, 255).astype(np.uint8)
        greys = np.pad(greys, [(0, -len(greys) % columns), (0, 0), (0, 0)])
        sheet = np.vstack([np.hstack(list(row)) for row in np.split(greys, len(greys) // columns)])
        Image.fromarray(sheet).save(buffer := io.BytesIO(), "JPEG", quality=quality)
        pictures.append("data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode())
    return pictures


def _images(result: Result, grid: Grid, mask: np.ndarray, voxels: np.ndarray, entropy: np.ndarray | None) -> object:
    """The arrays have their slices in the stack's order."""
    top, left, height, width = box = _box(mask, grid)
    columns = min(mask.shape[1], WIDEST // width, 8)
    greys = grid.numbered(voxels)[..., top : top + height, left : left + width]
    low, high = np.percentile(greys[:: math.ceil(len(greys) / 4), :, ::2, ::2], (0.2, 99.8))
    content = {"box": box, "columns": columns, "greys": _pictures(greys, low, high, columns, quality=88)}
    if (drawn := mask[0] > 0).any():  # the grey level that is first shown as white
        content["bright"] = int(np.interp(np.percentile(voxels[0][drawn], 98), (low, high / 1.1), (0, 255)).clip(60))
    if entropy is not None:
        near = grid.numbered(entropy)[..., top : top + height, left : left + width]
        highest = math.log(result.record.anatomy.structures.classes)
        content["uncertainty"] = _pictures(near, 0, highest, columns, quality=70)
    return content


def masks_content(result: Result, masks: Masks) -> object:
    def runs(stack: np.ndarray) -> list[list[list[int]]]:
        return [[to_runs(pixels) for pixels in frame] for frame in stack]

    grid, is_automatic = masks.automatic.grid, np.array_equal(masks.mask, masks.automatic.mask)
    return {
        "shape": masks.mask.shape,
        "pixel_mm": grid.pixel_mm,
        "slice_mm": grid.slice_mm,
        "structures": result.record.anatomy.structures,
        "affine": grid.stack_affine.tolist(),
        "sized": grid.spacing_mm is not None,
        "masks": runs(masks.mask),
        "guesses": runs(masks.restorable()),
        "pictures": result.pictures if is_automatic else None,
    }


def _axes(folder: Folder, result: Result) -> object:
    """Their grey levels are set by the middle of the image, where a scanner puts the heart."""
    content = []
    for view, pixels in read_long_axes(folder, result.record):
        _, rows, columns = pixels.shape
        middle = pixels[0, rows // 4 : rows - rows // 4, columns // 4 : columns - columns // 4]
        low, bright = np.percentile(middle, (0.2, 98))
        greys = _pictures(pixels[:, None], low, low + (bright - low) * 255 / AXIS_BRIGHT, columns=1, quality=80)
        picture = {"box": [0, 0, rows, columns], "columns": 1, "greys": greys, "bright": AXIS_BRIGHT}
        content.append({"name": view.name, "affine": view.affine} | picture)
    return content


def write_new_views(folder: Folder, result: Result, prediction: Prediction) -> None:
    """From the arrays that are at hand, which spares reading the files that were just written."""
    scan, files = prediction.scan, view_files(result)
    images = _images(result, scan.grid, prediction.mask, scan.voxels, prediction.uncertainty)
    automatic = read_automatic(folder.file(result.name, AUTOMATIC))
    contents = {"images": images, "masks": masks_content(result, Masks(automatic, automatic.mask, automatic.mask))}
    contents |= {"axes": _axes(folder, result)} if "axes" in files else {}
    with folder.locked():
        for kind, content in contents.items():
            _write(folder, files[kind], content)


def _stored_images(folder: Folder, result: Result, automatic: Automatic) -> object:
    """None if its scan is gone or has changed."""
    grid, entropy = automatic.grid, None
    scan = read_scan(image) if (image := folder.image_of(result)) else None
    if not scan or scan.grid.shape != grid.shape or result.source.digest not in (scan.digest, None):
        return None
    if (path := folder.file(result.name, UNCERTAINTY)).is_file():
        with naming(path):
            entropy = grid.to_stack(open_nifti(path).read())
    return _images(result, grid, grid.numbered(automatic.mask), scan.voxels, entropy)


def fill_views(study: Study, subject: Subject) -> None:
    """Write those of a subject's files that are missing, as far as its own files allow: the page says what it lacks."""
    for result, files in zip(subject.results, files_of(subject), strict=True):
        missing = {kind: file for kind, file in files.items() if not (study.path / file).is_file()}
        if not study.image_of(result):
            missing.pop("images", None)
        for kind, file in missing.items():
            with suppress(InputError):
                if content := view_content(study, subject, result, kind):
                    _write(study, file, content)


def view_content(study: Study, subject: Subject, result: Result, kind: str) -> object:
    if kind == "axes":
        return _axes(study, result)
    automatic = read_automatic(study.file(result.name, AUTOMATIC))
    if kind == "masks":
        return masks_content(result, Masks.replayed(automatic, subject.read, result.name))
    return _stored_images(study, result, automatic)
