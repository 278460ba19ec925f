"""A heart of known volumes, in any pose, and results of it that need no network.

Each ventricle is half an ellipsoid that goes on as a tube, so a plane through the tube leaves the same volume at any
tilt. In the heart's own mm, z runs from the epicardium's apex to the base, and the RV lies towards x.
"""

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from scripts.core.anatomy import LV, MYO, RV
from scripts.study import Study

from ..fixed import predicted, segment_fixed
from ..helpers import save

WALL, TUBE, RV_X = 8, 48, 56  # the tubes start at z = TUBE
STACK = from_matvec(np.diag([1.5, 1.5, 8.0]), (-40.2, -41.3, -4))  # from a file's indices to the heart's mm
SHAPE = (80, 56, 13)


def radii(squeeze):
    """Of the LV and the RV, from ED at 0 to ES at 1."""
    return 26 - 8 * squeeze, 20 - 5 * squeeze


def bullet_ml(radius, apex, valve):
    return np.pi * radius**2 * (2 / 3 * (TUBE - apex) + valve - TUBE) / 1000


def labels(affine, shape, squeeze, top=96):
    x, y, z = apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)).transpose(3, 0, 1, 2)

    def bullet(centre, radius, apex):
        return (((x - centre) ** 2 + y**2) / radius**2 + (np.minimum(z - TUBE, 0) / (TUBE - apex)) ** 2 < 1) & (z < top)

    lv, rv = radii(squeeze)
    return np.select([bullet(0, lv, WALL), bullet(0, lv + WALL, 0), bullet(RV_X, rv, 16)], [LV, MYO, RV])


def image(affine, shape, squeezes, **options):
    """Hundreds are the label."""
    frames = np.stack([labels(affine, shape, squeeze, **options) for squeeze in squeezes], axis=-1)
    noisy = (100 * frames + np.random.default_rng(0).integers(0, 70, frames.shape)).astype(np.int16)
    return noisy if len(squeezes) > 1 else noisy[..., 0]


def beat(frames):
    return np.sin(np.pi * np.arange(frames) / frames) ** 2


def pose(seed):
    rng = np.random.default_rng(seed)
    return from_matvec(Rotation.random(rng=rng).as_matrix(), rng.uniform(-100, 100, 3))


def view_affine(degrees, off_mm=0):
    """A plane along the long axis, turned from the RV towards the inferior wall. It has 64 x 48 pixels."""
    along = np.array([np.cos(np.radians(degrees)), -np.sin(np.radians(degrees)), 0])
    normal = np.cross(along, (0, 0, 1))
    return from_matvec(np.column_stack([2.5 * along, (0, 0, 2.5), 6 * normal]), -80 * along + off_mm * normal)


def write_stack(path, placed, squeezes, seed=0, **options):
    """With its axes in an order, and in directions, that `seed` draws."""
    rng = np.random.default_rng(seed)
    stack = nib.Nifti1Image(image(STACK, SHAPE, squeezes, **options), placed @ STACK)
    stack = stack.as_reoriented(np.column_stack([rng.permutation(3), rng.choice([-1, 1], 3)]))
    return save(path, np.asarray(stack.dataobj), stack.affine)


def write_view(path, placed, squeezes, degrees, off_mm=0):
    affine = view_affine(degrees, off_mm)
    return save(path, image(affine, (64, 48, 1), squeezes), placed @ affine)


def segmented(scans, out):
    """As `uavit segment`, with the labels that the images hold. Returns the folder, and how many scans were done."""
    done = []

    def predict(scan):
        done.append(scan.name)
        return predicted(scan, (scan.voxels // 100).clip(0, 3).astype(np.uint8))

    return Study(segment_fixed(scans, out, predict=predict)), len(done)
