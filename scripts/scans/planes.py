"""How the planes of two scans lie to each other."""

import numpy as np
from nibabel.affines import apply_affine

from .grid import Grid

SQUARE = 0.5  # the cosine between two normals, under which the planes are within 30 degrees of a right angle


def is_square_to(view: Grid, stack: Grid) -> bool:
    return bool(abs(view.normal @ stack.normal) < SQUARE)


def crosses(view: Grid, stack: Grid) -> bool:
    """Whether a view stands square to the stack's slices, and passes through them."""
    if not is_square_to(view, stack):
        return False
    last = np.array(stack.shape[1:]) - 1
    corners = np.array(np.meshgrid(*zip(0 * last, last, strict=True))).reshape(3, -1).T
    to_view = np.linalg.pinv(view.stack_affine) @ stack.stack_affine
    places = apply_affine(to_view, corners)  # as the view's slices, rows and columns
    return bool((places.max(axis=0) >= 0).all() and (places.min(axis=0) <= np.array(view.shape[1:]) - 1).all())
