"""Spoilt copies of the validation scans, for seeing whether the flags find the worst masks."""

from pathlib import Path

import fire
import numpy as np
from scipy import ndimage

from scripts.core.anatomy import HEART, LabelOrder
from scripts.core.faults import report_plainly
from scripts.core.files import as_path
from scripts.scans.formats.nifti import save_nifti
from scripts.scans.labels import read_label
from scripts.scans.reading import read_scan
from scripts.scans.splits import split_scans

KINDS = ("noise", "blur", "ghost")


def degraded(voxels: np.ndarray, kind: str, strength: float, rng: np.random.Generator) -> np.ndarray:
    """`voxels` are (frames, slices, rows, columns); `strength` runs from 0, no change, to 1, barely readable."""
    if kind == "noise":
        sd = 0.3 * strength * np.percentile(voxels, 99.5)
        return np.hypot(voxels + rng.normal(0, sd, voxels.shape), rng.normal(0, sd, voxels.shape))  # Rician
    if kind == "blur":
        return ndimage.gaussian_filter(voxels, 5 * strength, axes=(2, 3))
    return voxels + 0.9 * strength * np.roll(voxels, voxels.shape[2] // 5, axis=2)  # a ghost, as from breathing


def write_degraded(scans: str, datalist: str, output_dir: str, seed: int = 0, label_order: LabelOrder = HEART) -> None:
    """Write each validation patient with noise, blur and ghosting, each of a random strength, with its labels."""
    rng = np.random.default_rng(seed)
    strengths: dict[str, float] = {}
    for entry in split_scans(scans, datalist).scored("validation"):
        scan = read_scan(Path(entry["image"]), entry.get("source"))
        label = read_label(Path(entry["label"]), scan.grid, label_order, entry.get("source")).values
        for kind in KINDS:
            subject = f"{kind}-{entry['subject']}"
            strength = strengths.setdefault(subject, rng.uniform(0.2, 1))
            base = as_path(output_dir) / subject / f"{kind}-{Path(entry['name']).name}"
            image = degraded(scan.voxels, kind, strength, rng).astype(np.float32)
            save_nifti(Path(f"{base}.nii.gz"), scan.grid.to_file(image), scan.grid)
            save_nifti(Path(f"{base}_gt.nii.gz"), scan.grid.to_file(label), scan.grid)


if __name__ == "__main__":
    report_plainly()
    fire.Fire(write_degraded)
