"""Reading MetaImage files, with ITK."""

import re
from pathlib import Path

import numpy as np

from ...core.faults import InputError
from .opened import LPS_TO_RAS, Opened, make_header

SUFFIXES = (".mha", ".mhd")
HEADER_BYTES = 2**16


def open_metaimage(path: Path) -> Opened:
    """Time is a fourth axis, or the values of a voxel."""
    import SimpleITK  # here, as it takes long to load

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except (RuntimeError, TypeError) as error:
        raise InputError("not a MetaImage, or cut short") from error
    axes, values = reader.GetDimension(), reader.GetNumberOfComponents()
    if values in (3, 4) and reader.GetPixelID() == SimpleITK.sitkVectorUInt8:
        raise InputError("it holds colours, not MR intensities")
    spatial, affine = min(axes, 3), np.eye(4)
    affine[:spatial, :spatial] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:3, :3]
    affine[:spatial, 3] = reader.GetOrigin()[:3]
    if not np.isfinite(affine).all() or not np.linalg.det(affine):
        raise InputError("its header gives a voxel size of zero")
    shape = reader.GetSize() if values == 1 else (*reader.GetSize(), *[1] * (3 - spatial), values)

    def read() -> np.ndarray:
        try:
            voxels = SimpleITK.GetArrayFromImage(reader.Execute())  # the last axis first, and then a voxel's values
        except RuntimeError as error:
            raise InputError("cut short or damaged: its voxels cannot be read") from error
        return voxels.T if values == 1 else np.moveaxis(voxels, -1, 0).T.reshape(shape)

    return Opened(make_header(shape, np.float32, LPS_TO_RAS @ affine), read)


def data_files(path: Path) -> list[Path]:
    """Where a detached header keeps its voxels."""
    if path.suffix.lower() != ".mhd" or not path.is_file():
        return []
    with path.open(errors="replace") as file:
        names = re.findall(r"^\s*ElementDataFile\s*=\s*(.*\S)", file.read(HEADER_BYTES), re.MULTILINE)
    return [path.parent / name for name in names]
