"""Hearts so plain that a tiny network learns them in seconds."""

from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

RV, MYO, LV = 1, 2, 3
SHAPE = (128, 112, 6)
SPACING_MM = (2.0, 2.0, 10.0)
LABELS = {}  # of the phantoms that were made, by the sum of their images


def phantom(seed: int, contraction: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Image and label (x, y, slice) of the heart numbered `seed`, from diastole (0) to systole (1)."""
    rng = np.random.default_rng(seed)
    x, y, z = np.meshgrid(
        *((np.arange(n) - (n - 1) / 2) * mm for n, mm in zip(SHAPE, SPACING_MM, strict=True)), indexing="ij"
    )
    body = (x / 120) ** 2 + (y / 100) ** 2 < 1
    angle, (shift_x, shift_y) = rng.uniform(0, 2 * np.pi), rng.uniform(-18, 18, 2)
    along = (x - shift_x) * np.cos(angle) + (y - shift_y) * np.sin(angle)
    across = (y - shift_y) * np.cos(angle) - (x - shift_x) * np.sin(angle)
    taper = np.sqrt(1 - ((z - z.min()) / (1.25 * np.ptp(z))) ** 2)
    radius_mm, wall_mm = rng.uniform(22, 30), rng.uniform(7, 10)
    cavity = radius_mm * taper * (1 - rng.uniform(0.2, 0.4) * contraction)
    outer = np.sqrt(
        cavity**2 + (radius_mm * taper + wall_mm) ** 2 - (radius_mm * taper) ** 2
    )  # muscle keeps its volume
    right = taper * (1 - 0.2 * contraction)
    label = np.zeros(SHAPE, dtype=np.uint8)
    label[((along - 0.9 * outer) / (28 * right)) ** 2 + (across / (38 * right)) ** 2 < 1] = RV
    label[np.hypot(along, across) < outer] = MYO
    label[np.hypot(along, across) < cavity] = LV

    tissue = ndimage.gaussian_filter(rng.normal(size=SHAPE), (5, 5, 1))
    image = body * np.clip(0.38 + 0.14 * tissue / tissue.std(), 0.05, 1)
    for value, brightness in ((RV, 0.8), (MYO, 0.2), (LV, 0.9)):
        image[label == value] = brightness + rng.uniform(-0.05, 0.05)
    image = ndimage.gaussian_filter(image, (0.7, 0.7, 0)) * np.exp(rng.uniform(-0.3, 0.3) * x / x.max())
    image = (np.abs(image + rng.normal(0, 0.025, SHAPE)) * 400).astype(np.int16)
    LABELS[int(image.sum())] = label.copy()
    return image, label


def write_phantoms(folder: str | Path, labeled: int = 5, unlabeled: int = 5) -> Path:
    """Write patients in ACDC's layout, each with a diastolic and a systolic frame."""
    affine = np.diag([*SPACING_MM, 1.0])
    for number in range(1, labeled + unlabeled + 1):
        patient = Path(folder) / f"phantom{number:03}"
        patient.mkdir(parents=True, exist_ok=True)
        (patient / "Info.cfg").write_text("ED: 1\nES: 8\n")
        for frame, contraction in ((1, 0.0), (8, 1.0)):
            image, label = phantom(number, contraction)
            nib.save(nib.Nifti1Image(image, affine), patient / f"{patient.name}_frame{frame:02}.nii.gz")
            if number <= labeled:
                nib.save(nib.Nifti1Image(label, affine), patient / f"{patient.name}_frame{frame:02}_gt.nii.gz")
    return Path(folder)
