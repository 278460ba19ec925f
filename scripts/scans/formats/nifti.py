"""Reading and writing NIfTI files."""

import zlib
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError

from ...faults import InputError
from ...files import atomic_write
from ..grid import Grid
from .opened import Opened

SUFFIXES = (".nii.gz", ".nii")


def open_nifti(path: Path) -> Opened:
    try:
        image = nib.load(path, mmap=False)
        if not isinstance(image, nib.Nifti1Image):
            raise ImageFileError(type(image).__name__)
        with ImageOpener(str(path)) as file:  # as stored: on loading, nibabel turns a voxel size of 0 into 1
            stored = image.header_class.from_fileobj(file, check=False)
    except (ImageFileError, HeaderDataError, EOFError, ValueError, zlib.error) as error:
        raise InputError("not a NIfTI image, or cut short") from error
    if any(size == 0 and extent > 1 for size, extent in zip(stored["pixdim"][1:4], image.shape, strict=False)):
        raise InputError("its header gives a voxel size of zero")

    def read() -> np.ndarray:
        try:
            return np.asanyarray(image.dataobj)
        except (EOFError, OSError, zlib.error) as error:
            raise InputError("cut short or damaged: its voxels cannot be read") from error

    return Opened(image.header, read)


def save_nifti(path: Path, array: np.ndarray, grid: Grid) -> None:
    """Save `array`, in the file's own axis order, with the sform, qform and `pixdim` of the scan that it lies on."""
    header = grid.header.copy()
    header.set_data_dtype(array.dtype)
    header.set_slope_inter(1, 0)
    header["cal_min"] = header["cal_max"] = 0  # the scan's display range would hide a mask
    header.extensions.clear()
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    with atomic_write(path) as draft:
        nib.save(kind(array, None, header), draft)  # given an affine, nibabel would rewrite the header from it
