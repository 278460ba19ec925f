"""Reading and writing NIfTI files."""

import gzip
import io
import zlib
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from ...core.faults import InputError
from ...core.files import write_bytes
from ..grid import Grid, mm_per_unit
from .opened import LPS_TO_RAS, Opened

SUFFIXES = (".nii.gz", ".nii")


def open_nifti(path: Path) -> Opened:
    try:
        with ImageOpener(str(path)) as file:
            start = file.read(nib.Nifti2Header.sizeof_hdr)
        kind = nib.Nifti2Image if nib.Nifti2Header.may_contain_header(start) else nib.Nifti1Image
        # As stored: on loading, nibabel turns a voxel size of 0 into 1. Its `load` fails on a suffix in mixed case.
        stored = kind.header_class(start[: kind.header_class.sizeof_hdr], check=False)
        if not kind.header_class.may_contain_header(start):
            raise HeaderDataError
        image = kind.from_file_map({"image": nib.FileHolder(str(path))}, mmap=False)
    except (WrapStructError, HeaderDataError, EOFError, ValueError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError("not a NIfTI image, or cut short") from error
    if any(size == 0 and extent > 1 for size, extent in zip(stored["pixdim"][1:4], image.shape, strict=False)):
        raise InputError("its header gives a voxel size of zero")

    def read() -> np.ndarray:
        try:
            return np.asanyarray(image.dataobj)
        except (EOFError, OSError, zlib.error) as error:
            raise InputError("cut short or damaged: its voxels cannot be read") from error

    return Opened(image.header, read)


def nifti_bytes(array: np.ndarray, grid: Grid) -> bytes:
    """A `.nii.gz` of `array`, in the file's axis order, with the sform, qform and `pixdim` of its scan."""
    header = grid.header.copy()
    header.set_data_dtype(array.dtype)
    header.set_slope_inter(1, 0)
    header["cal_min"] = header["cal_max"] = 0  # the scan's display range would hide a mask
    header.extensions.clear()
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    image = kind(array, None, header)  # given an affine, nibabel would rewrite the header from it
    with gzip.GzipFile(fileobj=(packed := io.BytesIO()), mode="wb", compresslevel=1, mtime=0) as stream:
        image.to_stream(stream)  # frame by frame, so a cine is not held twice
    return packed.getvalue()


def save_nifti(path: Path, array: np.ndarray, grid: Grid) -> None:
    write_bytes(path, nifti_bytes(array, grid))


def itk_affine(header: nib.Nifti1Header) -> np.ndarray:
    """Where ITK, and so 3D Slicer, puts a scan, as an affine to RAS in mm. nibabel takes any sform before the qform."""
    sform, qform = header.get_sform(coded=True)[0], header.get_qform(coded=True)[0]
    if sform is not None and qform is not None:
        ways = sform[:3, :3] / nib.affines.voxel_sizes(sform)
        is_scanners = header["sform_code"] == 1 and np.allclose(ways.T @ ways, np.eye(3), atol=1e-4)
        sform = sform if is_scanners else None
    form = next(form for form in (sform, qform, LPS_TO_RAS) if form is not None)
    sizes = np.ones(3)
    sizes[: len(header.get_zooms())] = header.get_zooms()[:3]
    to_mm = mm_per_unit(header)
    return nib.affines.from_matvec(form[:3, :3] / nib.affines.voxel_sizes(form) * sizes * to_mm, form[:3, 3] * to_mm)
