"""Masks whose walls are known."""

import numpy as np
from monai.bundle import run

from ..helpers import CONFIGS

# The middle of each AHA segment, in degrees from the middle of the septum by way of the anterior wall.
SEGMENT_ANGLES = dict(enumerate([90, 30, -30, -90, -150, 150] * 2 + [90, 0, -90, 180], 1))


def heart(radius_mm, wall_mm, pixel_mm=(1.5, 1.5), turn=0, taper=1.0, bulge=None, twist=0):
    """(9 slices from the base, rows, columns). With no `turn` the RV lies to the right, and anterior is down.

    The segment `bulge` is 5 mm thicker. At the base the RV reaches `twist` degrees further to the anterior side.
    """
    rows, columns = (np.arange(-80, 80, size) + 0.3 for size in pixel_mm)
    mask = np.zeros((9, len(rows), len(columns)), dtype=np.uint8)
    for number, piece in enumerate(mask):
        points = (columns + 1j * rows[:, None] + 0.37 * number * (1 + 0.6j)) * np.exp(-1j * np.radians(turn))

        def near(degrees, width, points=points):
            return np.abs(np.angle(points * np.exp(-1j * np.radians(degrees)), deg=True)) < width

        inner, distance = radius_mm - taper * number, np.abs(points)
        outer = (
            inner + wall_mm + (5 * near(SEGMENT_ANGLES[bulge], 22) if bulge and (bulge - 1) // 6 == number // 3 else 0)
        )
        piece[near(twist * (4 - number) / 8, 55) & (distance < inner + wall_mm + 22)] = 1
        piece[distance < outer] = 2
        piece[distance < inner] = 3
    return mask


def oblique():
    """An affine for `heart(...).T` under which its anterior wall points to the head, as nearly as its tilt allows."""
    affine = np.eye(4)
    affine[:3, :3] = np.array([[0.8, 0.6, 0], [-0.36, 0.48, 0.8], [0.48, -0.64, 0.6]]).T * [1.5, 1.5, 10]
    return affine


def measure(folder):
    run("measuring", config_file=str(CONFIGS / "measure.json"), dataset_dir=str(folder))
    return folder
