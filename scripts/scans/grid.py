"""A file's voxel grid, and the reversible mapping from its axes to (frames, slices, rows, columns)."""

import math
from dataclasses import dataclass, replace
from typing import TypedDict

import nibabel as nib
import numpy as np

from ..core.faults import InputError

MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns; anything else is read as mm
MM = 2
MS_PER_UNIT = {8: 1000.0, 16: 1.0, 24: 0.001}  # its codes for seconds, milliseconds and microseconds
MS = 16
TIME_BITS = 56
BEAT_MS = (150.0, 3000.0)
SHORTEST_STEP_MS = 10.0  # less is a repetition time, which converters also write as the time step
TILTED = 10  # degrees from every axis of the body
THICK = 1.5  # an axis whose spacing is this many times the others' runs across the slices
USUAL_SLICE_MM = 10.0
# With no voxel size, a slice is taken to span a usual field of view, in pixels no coarser than usual.
USUAL_FIELD_MM = 370.0
COARSEST_PIXEL_MM = 1.8
MANY_SLICES = 32  # no stack of thick slices has as many
SAME_PLACE_MM = 2.0
SAME_DIRECTION = np.cos(np.radians(2))


class Signature(TypedDict):
    """One frame's grid as JSON, in the stack's order of axes. Compare two with `grid_difference`."""

    shape: list[int]  # slices, rows, columns
    spacing_mm: list[float] | None
    centre_mm: list[float] | None  # RAS; None if the affine is not in mm, as ACDC's is not
    directions: list[list[float]] | None  # of the three axes


def grid_difference(first: Signature, second: Signature) -> str | None:
    """`shape`, `voxel size`, `orientation` or `position`; None for one grid. What only one states is not compared."""
    if first["shape"] != second["shape"]:
        return "shape"
    sizes = first["spacing_mm"], second["spacing_mm"]
    if sizes[0] and sizes[1] and not np.allclose(sizes[0], sizes[1], rtol=0.01):
        return "voxel size"
    if not (first["centre_mm"] and second["centre_mm"] and first["directions"] and second["directions"]):
        return None
    if np.abs(np.multiply(first["directions"], second["directions"]).sum(axis=1)).min() < SAME_DIRECTION:
        return "orientation"
    if math.dist(first["centre_mm"], second["centre_mm"]) > SAME_PLACE_MM:
        return "position"
    return None


@dataclass(frozen=True)
class Grid:
    header: nib.Nifti1Header  # results are saved with this geometry, untouched
    axes: tuple[int, int, int]  # the file's axes that hold slices, rows and columns
    flipped: tuple[int, ...]  # the file's axes that are read backwards
    # Between slices, rows and columns, at right angles, so that their product is a voxel's volume. None if unknown.
    spacing_mm: tuple[float, float, float] | None
    over_time: bool = False  # the axis across the slices is really time, through a single slice

    @property
    def file_shape(self) -> tuple[int, ...]:
        return tuple(self.header.get_data_shape())

    @property
    def _order(self) -> tuple[int, ...]:
        return (self.axes[0], 3, *self.axes[1:]) if self.over_time else (3, *self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        """(frames, slices, rows, columns)"""
        extent = _as_4d(self.file_shape)
        return tuple(extent[axis] for axis in self._order)

    @property
    def slice_mm(self) -> float:
        """From one slice to the next; the usual distance where the file states none."""
        return self.spacing_mm[0] if self.spacing_mm else USUAL_SLICE_MM

    @property
    def pixel_mm(self) -> tuple[float, float]:
        """Between rows and between columns; a usual size where the file states none."""
        guess = min(USUAL_FIELD_MM / max(self.shape[2:]), COARSEST_PIXEL_MM)
        return self.spacing_mm[1:] if self.spacing_mm else (guess, guess)

    def to_stack(self, array: np.ndarray) -> np.ndarray:
        array = np.flip(array.reshape(_as_4d(self.file_shape)), self.flipped)
        return np.array(array.transpose(self._order), order="C")

    def to_file(self, stack: np.ndarray) -> np.ndarray:
        array = np.flip(stack.transpose(np.argsort(self._order)), self.flipped)
        return np.array(array, order="F").reshape(self.file_shape, order="F")  # as NIfTI stores it, so a plain copy

    def corners(self) -> np.ndarray:
        """World positions (4, 3) of the stack's first voxel, and of the last along each of its three axes."""
        last = np.array(_as_4d(self.file_shape)[:3]) - 1
        indices = np.vstack([np.zeros(3), np.diag(last)[list(self.axes)]])
        for axis in self.flipped:
            indices[:, axis] = last[axis] - indices[:, axis]
        return nib.affines.apply_affine(self.header.get_best_affine(), indices)

    def numbered(self, stack: np.ndarray, axis: int = -3) -> np.ndarray:
        """A view of `stack` with its slices, along `axis`, in the file's own order, as a viewer numbers them."""
        return np.flip(stack, axis) if self.axes[0] in self.flipped else stack

    def one_frame(self) -> "Grid":
        header = self.header.copy()
        header.set_data_shape(
            [1 if self.over_time and n == self.axes[0] else size for n, size in enumerate(self.file_shape[:3])]
        )
        return replace(self, header=header, over_time=False)

    def as_frames(self) -> "Grid":
        flipped = tuple(axis for axis in self.flipped if axis != self.axes[0])
        return replace(self, over_time=True, flipped=flipped)

    @property
    def affine_mm(self) -> np.ndarray:
        """The header's affine, scaled to the true voxel size where only `pixdim` has that."""
        affine = self.header.get_best_affine()
        if self.spacing_mm is not None:
            affine[:3, :3] *= _edges_mm(self.header, sized=True) / nib.affines.voxel_sizes(affine)
        return affine

    def _from_stack(self, affine: np.ndarray) -> np.ndarray:
        to_file, extent = np.eye(4)[:, [*self.axes, 3]], _as_4d(self.file_shape)
        for axis in set(self.flipped) & set(self.axes[1:]):
            to_file[axis] *= -1
            to_file[axis, 3] = extent[axis] - 1
        affine[:3, 3] *= mm_per_unit(self.header)
        return affine @ to_file

    @property
    def stack_affine(self) -> np.ndarray:
        """From (slice, row, column) of a `numbered` stack to RAS mm, as the header's affine has them."""
        affine = self.header.get_best_affine()
        affine[:3, :3] *= mm_per_unit(self.header)
        return self._from_stack(affine)

    @property
    def true_stack_affine(self) -> np.ndarray:
        """The same by `affine_mm`, for measuring lengths and angles."""
        return self._from_stack(self.affine_mm)

    @property
    def normal(self) -> np.ndarray:
        """Of the slices, in RAS, towards the file's last."""
        gradient = np.linalg.pinv(self.true_stack_affine[:3, :3])[0]
        return gradient / np.linalg.norm(gradient)

    @property
    def signature(self) -> Signature:
        """The same for all frames of one acquisition, whatever saved them, and in whatever orientation."""
        spacing_mm = [round(mm, 3) for mm in self.spacing_mm] if self.spacing_mm else None
        signature = Signature(shape=list(self.shape[1:]), spacing_mm=spacing_mm, centre_mm=None, directions=None)
        affine = self.header.get_best_affine()
        affine[:3] *= mm_per_unit(self.header)
        has_form = self.header["sform_code"] or self.header["qform_code"]
        if spacing_mm and has_form and np.allclose(affine[:3, :3], self.affine_mm[:3, :3], rtol=0.02):
            middle = (np.array(_as_4d(self.file_shape)[:3]) - 1) / 2
            directions = affine[:3, :3] / nib.affines.voxel_sizes(affine)
            directions[:, list(self.flipped)] *= -1
            signature["centre_mm"] = nib.affines.apply_affine(affine, middle).round(1).tolist()
            signature["directions"] = directions.T[list(self.axes)].round(4).tolist()
        return signature

    def same_as(self, other: "Grid") -> bool:
        """Whether a frame of each lies on the same voxels, within the tolerances of `grid_difference`."""
        return grid_difference(self.signature, other.signature) is None

    @property
    def superior(self) -> float | None:
        """The way to the head within a slice, as the angle of column + i row.

        None unless the slices are tilted, as a scanner's are across a heart: other headers were made up by software.
        """
        affine = self.header.get_best_affine()[:3, :3]
        ways = affine / nib.affines.voxel_sizes(self.header.get_best_affine())
        ways[:, list(self.flipped)] *= -1
        down, right = ways.T[list(self.axes[1:])]
        across = np.cross(down, right)  # the slices' normal, whatever way a sheared stack leans
        return float(np.arctan2(down[2], right[2])) if np.abs(across).max() < np.cos(np.radians(TILTED)) else None

    @property
    def frame_ms(self) -> float | None:
        """The time step, if the header names its unit and the frames then come to a heartbeat or a part of one."""
        step = float(self.header["pixdim"][4]) * MS_PER_UNIT.get(int(self.header["xyzt_units"]) & TIME_BITS, 0.0)
        stated = len(self.file_shape) == 4 and self.shape[0] > 1 and self.header["pixdim"][4] != 1
        span_ms = step * self.shape[0]
        long_enough = step >= SHORTEST_STEP_MS or span_ms >= BEAT_MS[0]
        return step if stated and long_enough and span_ms <= BEAT_MS[1] else None

    def timed(self, frame_ms: float) -> "Grid":
        """With that time step in its header, if time is its fourth axis."""
        if len(self.file_shape) != 4:
            return self
        header = self.header.copy()
        header["pixdim"][4], header["xyzt_units"] = frame_ms, int(header["xyzt_units"]) & ~TIME_BITS | MS
        return replace(self, header=header)

    @property
    def placed(self) -> bool:
        """Whether the header says where the scan lies. A bare array is saved with a diagonal affine at the origin."""
        affine = self.header.get_best_affine()[:3]
        has_form = bool(self.header["sform_code"] or self.header["qform_code"])
        return has_form and not np.allclose(affine, np.eye(3, 4) * affine)


def _as_4d(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Three spatial axes and time. ITK keeps a series of frames along the fifth axis."""
    return (*(*shape, 1, 1)[:3], int(np.prod(shape[3:])))


def mm_per_unit(header: nib.Nifti1Header) -> float:
    return MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)


def _is_thin_sliced(header: nib.Nifti1Header) -> bool:
    """Whether the header names its unit, and the scan has slices enough for them to be 1 mm apart."""
    extent = _as_4d(header.get_data_shape())[:3]
    return header["xyzt_units"] % 8 == MM and min(extent) >= min(MANY_SLICES, max(extent) / 3)


def _is_size_of(size: np.ndarray, edges: np.ndarray, rtol: float) -> bool:
    """Whether `size` is the lengths of a voxel's `edges` (3, axes), or of a sheared one the sides of an equal box."""
    lengths = np.linalg.norm(edges, axis=0)
    volume = np.sqrt(abs(np.linalg.det(edges.T @ edges)))
    is_equal_box = (size <= lengths * (1 + rtol)).all() and np.isclose(size.prod(), volume, rtol=rtol, atol=0)
    return bool(is_equal_box or np.allclose(size, lengths, rtol=rtol))


def _edges_mm(header: nib.Nifti1Header, sized: bool) -> np.ndarray | None:
    """The lengths of a voxel's edges along the file's axes.

    A header states them twice, and a size of exactly 1 x 1 x 1 is what software writes when it knows none. ACDC, for
    one, has a unit affine and the true size in `pixdim` alone.
    """
    spatial = min(3, len(header.get_data_shape()))
    pixdim = np.abs(np.array(header["pixdim"][1:4], dtype=float))
    pixdim[spatial:] = 1.0
    affine = header.get_best_affine()
    edges, lengths = affine[:3, :spatial], nib.affines.voxel_sizes(affine)
    if not all(np.isfinite(size).all() and (size > 0).all() for size in (pixdim, lengths[:spatial])):
        raise InputError("its header gives a voxel size of zero or NaN")
    agree = _is_size_of(pixdim[:spatial], edges, rtol=0.01)
    unit_affine = _is_size_of(np.ones(spatial), edges, rtol=1e-4)
    unit_pixdim = np.allclose(pixdim, 1.0, atol=1e-4)
    if unit_affine and (unit_pixdim or _is_size_of(pixdim[:spatial], edges, rtol=1e-4)):
        return lengths.round(4) if sized or _is_thin_sliced(header) else None
    if unit_affine:
        return pixdim * np.where(lengths > 0, lengths.round(4), 1.0) * mm_per_unit(header)
    if not agree and not unit_pixdim:
        sizes = (" x ".join(f"{value:.3g}" for value in size) for size in (pixdim, lengths))
        raise InputError("its header gives two voxel sizes, {} in pixdim and {} in the affine".format(*sizes))
    sheared = not np.allclose((edges / lengths[:spatial]).T @ (edges / lengths[:spatial]), np.eye(spatial), atol=1e-3)
    return (lengths if sheared or unit_pixdim else pixdim) * mm_per_unit(header)


def _spacing_mm(
    header: nib.Nifti1Header, edges_mm: np.ndarray, axes: tuple[int, int, int]
) -> tuple[float, float, float]:
    """Slices are measured along their normal, and a pixel's longer edge at right angles to its shorter."""
    affine = header.get_best_affine()
    shorter, longer = sorted(axes[1:], key=lambda axis: edges_mm[axis])
    order = [shorter, longer, axes[0]]
    directions = affine[:3, order] / np.maximum(nib.affines.voxel_sizes(affine)[order], 1e-12)
    # The diagonal of R is how much of each direction is at right angles to those before it.
    shares = np.abs(np.linalg.qr(directions).R.diagonal()).round(6)
    if len(header.get_data_shape()) == 2:
        shares[2] = 1.0
    spacing_mm = dict(zip(order, (edges_mm[order] * shares).tolist(), strict=True))
    if not shares.all():
        raise InputError("its header gives a voxel size of zero: two axes of its affine are parallel")
    return spacing_mm[axes[0]], spacing_mm[axes[1]], spacing_mm[axes[2]]


def _slice_axis(extent: tuple[int, ...], size_mm: np.ndarray | None, world_axis: np.ndarray) -> int:
    if size_mm is not None and min(extent) > 1 and size_mm.max() >= THICK * np.median(size_mm):
        return int(size_mm.argmax())
    if size_mm is not None and min(extent) > np.median(extent) / 2:  # a block: its shortest side is a matter of chance
        return int(world_axis.argmax())
    return 2 - int(np.argmin(extent[::-1]))  # the shortest axis, and the last of equals


def grid_of(header: nib.Nifti1Header, sized: bool = False) -> Grid:
    """Rows and columns are ordered by the affine, so that one scan gives one stack however it was saved."""
    shape = tuple(header.get_data_shape())
    if len(shape) < 2 or sum(extent > 1 for extent in shape[3:]) > 1:
        raise InputError(f"its shape is {shape}; a scan has two or three spatial axes, and at most one of time")
    size_mm = _edges_mm(header, sized)
    world_axis, direction = nib.io_orientation(header.get_best_affine()).T
    across = _slice_axis(_as_4d(shape)[:3], size_mm, world_axis)
    columns, rows = sorted((axis for axis in range(3) if axis != across), key=lambda axis: world_axis[axis])
    axes = (across, rows, columns)
    flipped = tuple(axis for axis in range(3) if direction[axis] > 0)
    return Grid(header, axes, flipped, None if size_mm is None else _spacing_mm(header, size_mm, axes))
