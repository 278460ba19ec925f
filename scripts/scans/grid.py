"""A file's voxel grid, and the reversible mapping from its axes to (frames, slices, rows, columns)."""

from dataclasses import dataclass, replace

import nibabel as nib
import numpy as np

from ..faults import InputError

MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns; anything else is read as mm
MM = 2
MS_PER_UNIT = {8: 1000.0, 16: 1.0, 24: 0.001}  # its codes for seconds, milliseconds and microseconds
MS = 16
TIME_BITS = 56
BEAT_MS = (150.0, 3000.0)
TILTED = 10  # degrees from every axis of the body
THICK = 1.5  # an axis whose spacing is this many times the others' runs across the slices
USUAL_SLICE_MM = 10.0
# With no voxel size, a slice is taken to span a usual field of view, in pixels no coarser than usual.
USUAL_FIELD_MM = 370.0
COARSEST_PIXEL_MM = 1.8
MANY_SLICES = 32  # no stack of thick slices has as many


@dataclass(frozen=True)
class Grid:
    header: nib.Nifti1Header  # results are saved with this geometry, untouched
    axes: tuple[int, int, int]  # the file's axes that hold slices, rows and columns
    flipped: tuple[int, ...]  # the file's axes that are read backwards
    spacing_mm: tuple[float, float, float] | None  # between slices, rows and columns; None if unknown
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
            sizes = np.array(self.spacing_mm)[np.argsort(self.axes)]
            affine[:3, :3] *= sizes / nib.affines.voxel_sizes(affine)
        return affine

    @property
    def superior(self) -> float | None:
        """The way to the head within a slice, as the angle of column + i row.

        None unless the slices are tilted, as a scanner's are across a heart: other headers were made up by software.
        """
        affine = self.header.get_best_affine()[:3, :3]
        ways = affine / nib.affines.voxel_sizes(self.header.get_best_affine())
        ways[:, list(self.flipped)] *= -1
        across, down, right = ways.T[list(self.axes)]
        return float(np.arctan2(down[2], right[2])) if np.abs(across).max() < np.cos(np.radians(TILTED)) else None

    @property
    def frame_ms(self) -> float | None:
        """The time step, if the header names its unit and the frames then come to about a heartbeat."""
        step = float(self.header["pixdim"][4]) * MS_PER_UNIT.get(int(self.header["xyzt_units"]) & TIME_BITS, 0.0)
        stated = len(self.file_shape) == 4 and self.shape[0] > 1 and self.header["pixdim"][4] != 1
        return step if stated and BEAT_MS[0] <= step * self.shape[0] <= BEAT_MS[1] else None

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


def _voxel_size(header: nib.Nifti1Header, sized: bool) -> np.ndarray | None:
    """The voxel size in mm along the file's axes.

    A header states it twice, and a size of exactly 1 x 1 x 1 is what software writes when it knows none. ACDC, for
    one, has a unit affine and the true size in `pixdim` alone.
    """
    spatial = min(3, len(header.get_data_shape()))
    pixdim = np.abs(np.array(header["pixdim"][1:4], dtype=float))
    pixdim[spatial:] = 1.0
    in_affine = nib.affines.voxel_sizes(header.get_best_affine())
    stated = [size for size in (pixdim, in_affine) if not np.allclose(size[:spatial], 1.0, atol=1e-4)]
    if not stated:
        return pixdim if sized or _is_thin_sliced(header) else None
    if not all(np.isfinite(size).all() and (size > 0).all() for size in stated):
        raise InputError("its header gives a voxel size of zero or NaN")
    if not np.allclose(stated[0][:spatial], stated[-1][:spatial], rtol=0.01):
        sizes = (" x ".join(f"{value:.3g}" for value in size) for size in stated)
        raise InputError("its header gives two voxel sizes, {} in pixdim and {} in the affine".format(*sizes))
    return stated[0] * mm_per_unit(header)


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
    size_mm = _voxel_size(header, sized)
    world_axis, direction = nib.io_orientation(header.get_best_affine()).T
    across = _slice_axis(_as_4d(shape)[:3], size_mm, world_axis)
    columns, rows = sorted((axis for axis in range(3) if axis != across), key=lambda axis: world_axis[axis])
    axes = (across, rows, columns)
    flipped = tuple(axis for axis in range(3) if direction[axis] > 0)
    spacing_mm = None if size_mm is None else (float(size_mm[across]), float(size_mm[rows]), float(size_mm[columns]))
    return Grid(header, axes, flipped, spacing_mm)
