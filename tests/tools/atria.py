"""Training scans for the shipped weights, from cines that go past the valves. Their labels are model-labelled.

Experts' contours, or points on the valves, say which slices lie in the atria. Those are labelled as background. The
first slice of the ventricle gets the LV and the wall that existing weights draw there, so that the end is taught from
both sides. All else is left to the teacher.
"""

import csv
import re
from pathlib import Path

import fire
import nibabel as nib
import numpy as np
from scipy import ndimage

from scripts.core.anatomy import IGNORED, LV, MYO, RV
from scripts.inference.model import Model
from scripts.scans.entries import EntryReader
from scripts.scans.formats.dicom import Cine
from scripts.scans.formats.nifti import save_nifti
from scripts.scans.formats.opened import LPS_TO_RAS
from scripts.scans.layouts import find_scans
from scripts.scans.scan import Scan

LABELLED_EVERY = 3  # frames; more would outweigh the other patients, as each labelled frame is drawn equally often
BEYOND_MM = 4.0  # a slice whose middle is nearer to the mitral valve holds some of both chambers
AROUND_PIXELS = 3
RV_REACH_MM = 45.0


def by_contours(scan: Scan, contours: Path) -> np.ndarray:
    """How far (frames, slices) each slice lies beyond the contoured ones. `IM-0001-0NNN` is drawn on `NNN.dcm`."""
    assert isinstance(scan.source, Cine)
    drawn = {int(re.findall(r"\d+", path.name)[1]) for path in contours.glob("i-contours/*")}
    numbers = [[int(Path(frame.path).stem) for frame in piece.frames] for piece in scan.source.slices]
    contoured = np.flatnonzero([not drawn.isdisjoint(own) for own in numbers])
    steps = np.arange(len(numbers))
    # The files are numbered from the base.
    beyond = steps - contoured[-1] if numbers[-1] < numbers[0] else contoured[0] - steps
    return np.tile((beyond - 0.5) * scan.grid.slice_mm, (len(scan.frames), 1))


def by_valve_points(scan: Scan, table: Path) -> np.ndarray:
    """How far (frames, slices) each slice lies beyond the middle of the mitral valve, in mm."""
    to_voxels = np.linalg.inv(scan.grid.affine_mm) @ LPS_TO_RAS
    rows = list(csv.DictReader(table.read_text().splitlines()))

    def slice_of(point: str, frame: int) -> float:
        own = [row for row in rows if (row["point"], int(row["frame"])) == (point, frame + 1)]
        places_mm = [[float(row[f"{axis}_mm"]) for axis in "xyz"] for row in own]
        return nib.affines.apply_affine(to_voxels, places_mm)[:, scan.grid.axes[0]].mean()

    valve, apex = (np.array([slice_of(point, frame) for frame in scan.frames]) for point in ("mitral", "apex"))
    steps = np.arange(scan.grid.shape[1]) - valve[:, None]
    return steps * np.sign(valve - apex)[:, None] * scan.grid.slice_mm


def label_base(mask: np.ndarray, beyond_mm: np.ndarray, pixel_mm: float) -> np.ndarray:
    """The label of one frame, from its predicted `mask` (slices, rows, columns)."""
    label = np.full_like(mask, IGNORED)
    has_rv = (mask == RV).any(axis=(1, 2))  # the RV can reach further than the LV, and no contour says how far
    label[(beyond_mm >= BEYOND_MM - 0.01) & ~has_rv] = 0
    first = np.where(beyond_mm < -BEYOND_MM + 0.01, beyond_mm, -np.inf).argmax()
    left = np.isin(mask[first], (LV, MYO))
    distance = ndimage.distance_transform_edt(~left)
    maybe_rv = (distance > AROUND_PIXELS) & (distance < RV_REACH_MM / pixel_mm) | (mask[first] == RV)
    label[first] = np.where(maybe_rv, IGNORED, mask[first])
    return label


def _write(model: Model, scan: Scan, beyond_mm: np.ndarray, folder: Path) -> None:
    """`beyond_mm` has the slices in the file's order."""
    grid, beyond_mm = scan.grid.one_frame(), scan.grid.numbered(beyond_mm, axis=1)
    masks = model.predict_scan(scan, views=4).mask
    for frame, (image, mask) in enumerate(zip(scan.voxels, masks, strict=True)):
        name = f"{folder.name}_frame{frame + 1:02}"
        save_nifti(folder / f"{name}.nii.gz", grid.to_file(image[None]), grid)
        label = label_base(mask, beyond_mm[frame], grid.pixel_mm[0])
        if frame % LABELLED_EVERY == 0 and beyond_mm.max() > 0:
            save_nifti(folder / f"{name}_gt.nii.gz", grid.to_file(label[None]), grid)


def write_cines(sunnybrook: str, siemens: str, output_dir: str, checkpoint: str | None = None) -> None:
    """Write each cine's frames to a folder of its own, for `--ignore_value 255 --complete_labels True`.

    Args:
        sunnybrook: holds the DICOM folders `NAME`, each beside its `NAME-contours`.
        siemens: holds the DICOM folder `study`, and `valve-points.csv`.
    """
    model, reader = Model.load(checkpoint), EntryReader(None)
    for contours in sorted(Path(sunnybrook).glob("*-contours")):
        name = contours.name.removesuffix("-contours")
        scan = reader.read(dict(find_scans(contours.with_name(name))[0]))
        _write(model, scan, by_contours(scan, contours), Path(output_dir, name))
    scan = reader.read(dict(find_scans(Path(siemens, "study"))[0]))
    _write(model, scan, by_valve_points(scan, Path(siemens, "valve-points.csv")), Path(output_dir, "siemens"))


if __name__ == "__main__":
    fire.Fire(write_cines)
