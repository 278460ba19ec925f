"""Dictionary transforms between files, the scan's own grid and the network's pixels."""

import hashlib
import math
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from torch import Tensor
from torch.nn import functional as F

from ..faults import InputError
from ..structures import CLASSES, STRUCTURES, LabelOrder, class_of, parse_label_order
from .grid import Grid
from .labels import read_label
from .reading import MAX_VOXELS, read_scan
from .source import Case

# With no voxel size, a slice is taken to span a usual cardiac field of view, in pixels no coarser than usual.
USUAL_FIELD_MM = 370.0
COARSEST_PIXEL_MM = 1.8


class LoadScand(Transform):
    """Reads `image` and, if the case has one, `label` as (frames, slices, rows, columns), and adds their `grid`.

    A cine with a label keeps only the frames that are labelled. Of one with no label, `max_frames` keeps so many,
    evenly spread. `frames` lists those kept, `blank` marks their slices that show nothing, and the digests identify
    what was read. With no `label_order`, no label is read.
    """

    def __init__(self, label_order: LabelOrder | None = STRUCTURES, max_frames: int | None = None) -> None:
        self.label_order = None if label_order is None else parse_label_order(label_order)
        self.max_frames = max_frames

    def __call__(self, data: Case) -> Case:
        scan = read_scan(Path(data["image"]), data.get("source"))
        voxels, frames = scan.voxels, np.arange(len(scan.voxels))
        case = data | {"grid": scan.grid, "path": str(data["image"]), "facts": scan.facts, "flags": scan.flags}
        case["digest"] = hashlib.sha256(voxels.data).hexdigest()
        if self.label_order and data.get("label"):
            label, _ = read_label(Path(data["label"]), scan.grid, self.label_order, data.get("source"))
            case["label_digest"] = hashlib.sha256(label.data).hexdigest()
            if label.any():
                frames = frames[label.any(axis=(1, 2, 3))]
            case |= {"label": torch.from_numpy(label[frames]), "label_path": str(data["label"])}
        elif self.max_frames is not None and len(frames) > self.max_frames:
            frames = np.linspace(0, len(frames), self.max_frames, endpoint=False).astype(int)
        kept = voxels if len(frames) == len(voxels) else voxels[frames]
        case |= {"frames": frames.tolist(), "blank": np.ptp(kept, axis=(2, 3)) == 0}
        return case | {"image": torch.from_numpy(kept)}


def _resize(stack: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize the last two axes. Both grids span the same field, so the way back is the same call."""
    flat = stack.as_subclass(Tensor).flatten(0, -3)[:, None]
    shrinks = size[0] < flat.shape[-2] or size[1] < flat.shape[-1]
    return F.interpolate(flat, size, mode="bilinear", antialias=shrinks).reshape(*stack.shape[:-2], *size)


class ResampleSlicesd(Transform):
    """Resamples `image` within its slices: to pixels of `pixel_mm`, or else to `resize` pixels a side.

    With `label`, the label follows, one-hot. Without, it stays on the scan's own grid for scoring.
    """

    def __init__(self, pixel_mm: float | None, resize: int | None = None, label: bool = False) -> None:
        self.pixel_mm = pixel_mm
        self.resize = resize
        self.label = label

    def _size(self, grid: Grid) -> tuple[int, ...]:
        if self.resize or not self.pixel_mm:
            return (self.resize, self.resize) if self.resize else grid.shape[2:]
        guess = min(USUAL_FIELD_MM / max(grid.shape[2:]), COARSEST_PIXEL_MM)
        spacing_mm = grid.spacing_mm[1:] if grid.spacing_mm else (guess, guess)
        return tuple(round(n * mm / self.pixel_mm) for n, mm in zip(grid.shape[2:], spacing_mm, strict=True))

    def __call__(self, data: Case) -> Case:
        size = self._size(data["grid"])
        if (count := data["image"].shape[:2].numel() * math.prod(size)) > MAX_VOXELS:
            raise InputError(
                f"{data['path']}: oversize: resampled, it has {count:,} voxels; the limit is {MAX_VOXELS:,}"
            )
        places_mm = data["grid"].slice_mm * np.arange(data["image"].shape[1])
        meta = {"positions_mm": np.where(data["blank"], np.nan, places_mm)}
        case = data | {"image": MetaTensor(_resize(data["image"], size), meta=meta)}
        if self.label and "label" in data:
            shares = torch.stack([_resize((data["label"] == value).float(), size) for value in range(CLASSES)])
            case["label"] = shares.max(0).indices.to(torch.uint8)
        return case


def with_evidence(case: Case) -> Case:
    """The case with the `evidence` on its slices that the inferer sent along with `pred`, if it did."""
    sent = getattr(case["pred"], "meta", {}).get("evidence")
    return case | {"evidence": sent[0]} if sent else case


class RestoreSlicesd(Transform):
    """Brings the probabilities in `pred` (classes, frames, slices, h, w) back to the scan's own pixels."""

    def __call__(self, data: Case) -> Case:
        return with_evidence(data) | {"pred": _resize(data["pred"], data["grid"].shape[2:]).cpu()}


class ToFileOrderd(Transform):
    """Sets `pred` to `mask` as the user's file holds it: its axes, and the values of `label_order`.

    With `probabilities` it is those instead, which MONAI Label's uncertainty scoring needs.
    """

    def __init__(self, label_order: LabelOrder = STRUCTURES, probabilities: bool = False) -> None:
        self.probabilities = probabilities
        self.values = np.zeros(CLASSES, dtype=np.uint8)
        for value, structure in enumerate(parse_label_order(label_order), start=1):
            self.values[class_of(structure)] = value

    def __call__(self, data: Case) -> Case:
        grid: Grid = data["grid"]
        meta = {"affine": grid.affine_mm, "original_affine": grid.affine_mm}  # MONAI Label saves its result with these
        if isinstance(data.get("image"), MetaTensor):  # or it would take this one's, which are not the file's
            data = data | {"image": data["image"].as_tensor()}
        if self.probabilities:
            classes = np.stack([grid.to_file(stack) for stack in data["probabilities"].numpy()])
            return data | {"pred": MetaTensor(classes), "image_meta_dict": meta}
        return data | {"pred": grid.to_file(self.values[data["mask"]])[None], "image_meta_dict": meta}
