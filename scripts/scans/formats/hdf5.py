"""SSL4MIS's HDF5 files: datasets `image` and `label`, as a volume or one file a slice, with no voxel size."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from ...core.faults import InputError
from .opened import Opened, make_header

SUFFIXES = (".h5", ".hdf5")
_SLICE = re.compile(r"(.+)_slice_?(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Hdf5Stack:
    files: tuple[Path, ...]  # one volume, or its slices in order

    def has_label(self) -> bool:
        try:
            with h5py.File(self.files[0]) as file:
                return "label" in file
        except OSError:
            return False  # reading the image will name the fault

    def open(self, key: str = "image") -> Opened:
        shapes = set()
        for path in self.files:
            try:
                with h5py.File(path) as file:
                    shapes.add(file[key].shape)
            except OSError as error:
                raise InputError(f"{path.name} is not an HDF5 file, or cut short") from error
            except (KeyError, AttributeError) as error:
                raise InputError(f"{path.name} has no dataset named {key}") from error
        if len(shapes) > 1:
            raise InputError(f"its slices have different shapes: {sorted(shapes)}")
        shape = shapes.pop() if len(self.files) == 1 else (len(self.files), *shapes.pop())
        if len(shape) not in (2, 3):
            raise InputError(f"its {key} has shape {shape}; SSL4MIS keeps a slice or a stack of slices")

        def read() -> np.ndarray:
            parts = []
            for path in self.files:
                with h5py.File(path) as file:
                    parts.append(file[key][()])
            return np.reshape(parts, shape)

        return Opened(make_header(shape, np.float32), read)


def stack_slices(files: Sequence[Path]) -> dict[Path, Hdf5Stack]:
    """Each volume under its own path, or one made from its slices' name. Slices of a volume that is here are copies."""
    stacks = {path: Hdf5Stack((path,)) for path in files if not _SLICE.fullmatch(path.stem)}
    whole = {path.stem for path in stacks}
    slices = defaultdict(list)
    for path in files:
        if (match := _SLICE.fullmatch(path.stem)) and match[1] not in whole:
            slices[path.with_stem(match[1])].append((int(match[2]), path))
    return stacks | {name: Hdf5Stack(tuple(path for _, path in sorted(parts))) for name, parts in slices.items()}
