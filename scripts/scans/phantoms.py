"""Generated short-axis cines, for trying the bundle out. They say nothing about accuracy."""

import atexit
import logging
import shutil
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from ..core.anatomy import LV, MYO, RV
from ..core.faults import InputError
from .phantom_shapes import END_SYSTOLE, Heart, Points, Ventricles, ejected, ellipse

log = logging.getLogger("uavit")

SPACING_MM = (1.5, 1.5, 10.0)
LABELED, UNLABELED = 5, 2
SLICES, SAMPLES = 10, 3  # a slice is the mean of some samples through its thickness, which gives partial volume
THICKNESS_MM, FIRST_SLICE_MM = 6, -3.5  # the stack starts in the atria
# Signals in bSSFP. Fat is out of phase with water, which draws a dark line where they share a voxel.
BLOOD, MUSCLE, LUNG, FAT = 0.65, 0.2, 0.04, -0.9
BANNER = """
==============================================================================
  PHANTOMS: no dataset_dir was given, so these are generated hearts, not scans.
  Scores on them say nothing about real MRI. For your own scans, add
      --dataset_dir FOLDER
=============================================================================="""


def _paint(signal: np.ndarray, *layers: tuple[np.ndarray, np.ndarray | float]) -> np.ndarray:
    """Lay each shape's tissue over the last. A pixel on an outline gets its share of both."""
    for shape, tissue in layers:
        signal = signal + np.clip(0.5 - shape / SPACING_MM[0], 0, 1) * (tissue - signal)
    return signal


def _texture(rng: np.random.Generator, shape: tuple[int, ...], sigma_pixels: float) -> np.ndarray:
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), (2, sigma_pixels, sigma_pixels))
    return field / field.std()


def _torso(points: Points, radius_mm: float, coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
    x, y, z = points
    chest = ellipse(x - 35 - 0.3 * z, y - 45, 85 + 1.3 * radius_mm, 165 - 0.3 * z)
    abdomen = np.maximum(ellipse(x - 20, y - radius_mm - 85 + 0.002 * z**2, 130, 72), chest)
    fat = FAT * (1 + 0.04 * coarse + 0.05 * fine)
    return _paint(
        np.zeros_like(x),
        (chest - 24, fat),
        (chest - 13, MUSCLE + 0.03 * fine),
        (np.maximum(np.abs(chest - 4) - 3, 8 * np.cos(y / 6)), FAT / 2),  # ribs
        (chest, LUNG + 0.4 * np.maximum(fine - 1.8, 0)),  # with its vessels
        (np.maximum(ellipse(x + 55 - 0.2 * z, y - 10 - 0.15 * z, 42, 55 - 0.35 * z), chest), fat),  # behind the sternum
        (abdomen, FAT * np.clip(0.5 + 0.25 * coarse + 0.15 * fine, 0, 1)),  # bowel in fat
        (np.maximum(ellipse(x + 30, y - 105, 70 - 0.2 * z, 90), abdomen), 0.23 + 0.02 * fine),  # liver
        (np.maximum(ellipse(x - 62, y - 75, 30, 24), abdomen), 0.33 + 0.06 * coarse + 0.06 * fine),  # stomach
    )


def _atria(torso: np.ndarray, x: np.ndarray, y: np.ndarray, blood: np.ndarray) -> np.ndarray:
    """Above the base: both atria, the pulmonary trunk and the aortic root, each in a thin wall of its own, in fat."""
    veins = np.minimum(ellipse(x - 18, y - 26, 16, 6), ellipse(x - 20, y + 8, 15, 6))
    left = np.minimum(ellipse(x - 8 + 0.2 * y, y - 10, 17, 30), veins)
    right, trunk, aorta = (
        ellipse(x + 36, y - 24, 25, 22),
        ellipse(x + 30 - 0.3 * (y + 36), y + 36, 19, 13),
        ellipse(x + 22, y + 8, 15, 15),
    )
    pools = (left, right, trunk, aorta)
    layers = (layer for pool in pools for layer in ((pool - 1.5, MUSCLE), (pool, blood)))
    return _paint(torso, (np.min(pools, axis=0) - 6, FAT), *layers)


def _ventricles(torso: np.ndarray, shapes: Ventricles, blood: np.ndarray, trabeculae_mm: np.ndarray) -> np.ndarray:
    outline = np.minimum(shapes.epicardium, shapes.rv - 2)  # the RV's free wall is thin
    fat = np.minimum(shapes.epicardium - 2, shapes.rv - 6)
    pools = np.maximum(np.minimum(shapes.lv, shapes.rv) + trabeculae_mm, -shapes.papillary)
    return _paint(torso, (fat, FAT), (outline, MUSCLE), (pools, blood))


def phantom(seed: int, frames: int = 14, size: tuple[int, int] = (176, 160)) -> tuple[np.ndarray, np.ndarray]:
    """One beat of the heart numbered `seed`, from end-diastole: image and label, each (x, y, slice, frame)."""
    rng = np.random.default_rng(seed)
    shape = (SLICES * SAMPLES, *size)
    z, u, v = np.ogrid[: shape[0], : size[0], : size[1]]
    z = FIRST_SLICE_MM + z // SAMPLES * SPACING_MM[2] + (z % SAMPLES - SAMPLES // 2) * THICKNESS_MM / SAMPLES
    turned = ((u - size[0] / 2) + 1j * (v - size[1] / 2)) * SPACING_MM[0] * np.exp(1j * rng.uniform(-0.5, 0.2))
    coarse, fine = _texture(rng, shape, 8), _texture(rng, shape, 1.2)
    x, y = turned.real - 15 + 0.6 * coarse, turned.imag * 0.96  # no ventricle is quite round
    x, y, z = (axis.astype(np.float32) for axis in (x, y, z))
    heart = Heart(
        radius_mm=rng.uniform(23, 29),
        length_mm=rng.uniform(72, 82),
        wall_mm=rng.uniform(6.5, 9.5),
        ejection_fraction=rng.uniform(0.55, 0.7),
    )
    uneven = (x + 2 * coarse, y + 2 * coarse[:, ::-1], z)  # organs are no ellipses
    torso = _torso(uneven, heart.radius_mm, coarse, fine)

    # Only the 150 mm around the heart move, so only they are painted for each frame.
    near = np.s_[..., size[0] // 2 - 50 : size[0] // 2 + 50, size[1] // 2 - 50 : size[1] // 2 + 50]
    points = (x[near], y[near], z)
    middles = np.s_[SAMPLES // 2 :: SAMPLES]
    heart = heart.balanced((x[near][middles], y[near], z[middles]))
    blood = BLOOD + 0.03 * coarse[near] + 0.02 * fine[near]
    trabeculae_mm = np.maximum(fine[near], 0) * (0.3 + z / 35)
    atria = _atria(torso[near], uneven[0][near], uneven[1][near], blood)
    signal = np.tile(torso.reshape(SLICES, SAMPLES, *size).mean(axis=1), (frames, 1, 1, 1))
    label = np.zeros(signal.shape, np.uint8)
    for frame in range(frames):
        shapes = heart.ventricles(points, float(ejected(frame / frames)))
        samples = _paint(atria, (-shapes.below_base_mm, _ventricles(torso[near], shapes, blood, trabeculae_mm)))
        signal[frame][near] = samples.reshape(SLICES, SAMPLES, *samples.shape[1:]).mean(axis=1)
        label[frame][near] = np.select([mask[middles] for mask in shapes.masks()], [RV, MYO, LV])

    coil = np.exp(-x[middles] / 350)  # brighter towards the chest wall
    image = 400 * np.abs(signal * coil + 0.015 * rng.standard_normal(signal.shape, np.float32))
    return image.astype(np.int16).transpose(2, 3, 1, 0), label.transpose(2, 3, 1, 0)


def write_phantoms(folder: Path) -> Path:
    """Write a cine for each patient. As in M&Ms, a label has end-diastole and end-systole alone."""
    affine = np.diag([*SPACING_MM, 1.0])
    for number in range(1, LABELED + UNLABELED + 1):
        patient = folder / f"phantom{number:03}"
        patient.mkdir(parents=True, exist_ok=True)
        image, label = phantom(number)
        (patient / "Info.cfg").write_text(f"HeartRate: {np.random.default_rng(number).integers(55, 85)}\n")
        nib.save(nib.Nifti1Image(image, affine), patient / f"{patient.name}.nii")
        if number <= LABELED:
            frames = np.arange(label.shape[-1])
            label[..., ~np.isin(frames, [0, round(END_SYSTOLE * len(frames))])] = 0
            nib.save(nib.Nifti1Image(label, affine), patient / f"{patient.name}_gt.nii")
    return folder


def scans_or_phantoms(dataset_dir: str | Path | None, datalist: str | Path | None = None) -> str | Path:
    """`dataset_dir` if it is given, whatever it holds; otherwise a temporary folder of phantoms."""
    if dataset_dir is not None:
        return dataset_dir
    if datalist is not None:
        raise InputError("a datalist needs --dataset_dir, the folder that holds its scans", datalist)
    log.warning(BANNER)
    folder = tempfile.mkdtemp(prefix="uavit-phantoms-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return write_phantoms(Path(folder))
