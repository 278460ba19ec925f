"""The files under `report/` that the page loads when a subject is opened: a scan's images, masks and long axes.

They are scripts, as a page that is opened from a disk may load nothing else. Their names change with their contents.
"""

import base64
import io
import json
import math
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.faults import InputError
from ..core.files import write_text
from ..measures.record import Record
from ..scans.formats.nifti import open_nifti
from ..scans.grid import Grid
from ..scans.reading import naming, read_scan
from ..study.folder import ResultFolder
from ..study.long_axes import read_long_axes
from ..study.masks import StoredMask, restorable
from ..study.review import short_digest
from ..study.run_lengths import to_runs

VIEWS = "report"
FIELD_MM = 260  # what is kept around the structures, if they are no larger
WIDEST = 2**15  # pixels of one picture
AXIS_BRIGHT = 200  # the grey level of a long-axis view that is first shown as white
MASKS_LAYOUT = 2  # raised when a masks file gains or changes a key, so that older ones are written again


def view_files(record: Record) -> dict[str, str]:
    made = (record.name, record.scan_digest, record.made and record.made.stored())
    drawn = (record.mask_digest, list(record.anatomy.structures), record.voxel_ml, record.grid)
    names = {"images": short_digest(*made), "masks": short_digest(*made, *drawn, MASKS_LAYOUT)}
    if record.long_axes:
        names["axes"] = short_digest(record.name, record.long_axes)
    return {kind: f"{VIEWS}/{name}.js" for kind, name in names.items()}


def _write(folder: Path, file: str, content: object) -> None:
    write_text(folder / file, f"uavitLoaded({json.dumps(file)}, {json.dumps(content, separators=(',', ':'))});\n")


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


def write_images(
    folder: Path,
    record: Record,
    grid: Grid,
    mask: np.ndarray,
    voxels: np.ndarray,
    entropy: np.ndarray | None,
) -> None:
    top, left, height, width = box = _box(mask, grid)
    columns = min(mask.shape[1], WIDEST // width, 8)
    greys = grid.numbered(voxels)[..., top : top + height, left : left + width]
    low, high = np.percentile(greys[:: math.ceil(len(greys) / 4), :, ::2, ::2], (0.2, 99.8))
    content = {"box": box, "columns": columns, "greys": _pictures(greys, low, high, columns, quality=88)}
    if (drawn := mask[0] > 0).any():  # the grey level that is first shown as white
        content["bright"] = int(np.interp(np.percentile(voxels[0][drawn], 98), (low, high / 1.1), (0, 255)).clip(60))
    if entropy is not None:
        near = grid.numbered(entropy)[..., top : top + height, left : left + width]
        highest = math.log(record.anatomy.structures.classes)
        content["uncertainty"] = _pictures(near, 0, highest, columns, quality=70)
    _write(folder, view_files(record)["images"], content)


def write_masks(folder: Path, record: Record, stored: StoredMask) -> None:
    def runs(stack: np.ndarray) -> list[list[list[int]]]:
        return [[to_runs(pixels) for pixels in frame] for frame in stored.grid.numbered(stack)]

    content: dict[str, object] = {
        "shape": stored.mask.shape,
        "pixel_mm": stored.grid.pixel_mm,
        "structures": record.anatomy.structures,
    }
    content["affine"] = stored.grid.stack_affine.tolist()
    content |= {"sized": stored.grid.spacing_mm is not None, "masks": runs(stored.mask)}
    if stored.automatic:  # what could be restored
        content["guesses"] = runs(restorable(stored))
    _write(
        folder,
        view_files(record)["masks"],
        content | {"pictures": None if record.edited else record.pictures},
    )


def _write_axes(folder: Path, record: Record) -> None:
    """Their grey levels are set by the middle of the image, where a scanner puts the heart."""
    content = []
    for view, pixels in zip(record.long_axes, read_long_axes(folder, record), strict=True):
        _, rows, columns = pixels.shape
        middle = pixels[0, rows // 4 : rows - rows // 4, columns // 4 : columns - columns // 4]
        low, bright = np.percentile(middle, (0.2, 98))
        greys = _pictures(pixels[:, None], low, low + (bright - low) * 255 / AXIS_BRIGHT, columns=1, quality=80)
        picture = {"box": [0, 0, rows, columns], "columns": 1, "greys": greys, "bright": AXIS_BRIGHT}
        content.append({"name": view.name, "affine": view.affine} | picture)
    _write(folder, view_files(record)["axes"], content)


def fill_views(folder: ResultFolder, record: Record, stored: StoredMask | None = None) -> None:
    """Write those of a scan's views that are missing, as far as its files allow."""
    missing = [kind for kind, file in view_files(record).items() if not (folder.path / file).is_file()]
    if "axes" in missing:
        with suppress(InputError):
            _write_axes(folder.path, record)
    image = folder.image_of(record)
    if "masks" not in missing and not ("images" in missing and image):
        return
    with suppress(InputError):  # the page says what it lacks
        stored = stored or StoredMask.read(folder.path, record)
        write_masks(folder.path, record, stored)
        if "images" in missing and image and (scan := read_scan(image)).grid.shape == stored.grid.shape:
            entropy = None
            if (path := folder.file(record.name, "_uncertainty.nii.gz")).is_file():
                with naming(path):
                    entropy = stored.grid.to_stack(open_nifti(path).read())
            if record.scan_digest in (scan.digest, None):
                write_images(folder.path, record, stored.grid, stored.mask, scan.voxels, entropy)
