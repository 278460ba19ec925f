"""A cine's DICOM Segmentations as its label."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset

from ....anatomy import Structures
from ....faults import InputError
from ..slicer import drawing_order, segment_value
from .cine import Cine, decoded, onto
from .images import Attributes, frames_of, lenient, read_file, referenced_uids


def _value(segment: Dataset, structures: Structures) -> int:
    """By its label, or else by the meaning of its code."""
    try:
        return segment_value(str(segment.get("SegmentLabel", "")), 0, structures)
    except InputError:
        for code in segment.get("SegmentedPropertyTypeCodeSequence") or ():
            try:
                return segment_value(str(code.get("CodeMeaning", "")), 0, structures)
            except InputError:
                pass
        return segment_value(str(segment.get("SegmentLabel", "")), int(segment.SegmentNumber), structures)


def _placer(cine: Cine, dataset: Dataset) -> Callable[[Attributes], list[tuple[int, int]]]:
    """Gives the slices and frames of the cine on which a frame of the Segmentation is drawn."""
    places = defaultdict(list)
    for z, piece in enumerate(cine.slices):
        for t, frame in enumerate(piece.frames):
            places[frame.uid].append((z, t, frame.place + 1))
    listed = [place for uid in referenced_uids(dataset) for place in places.get(uid, ())]

    def find(attributes: Attributes) -> list[tuple[int, int]]:
        if sources := attributes.get("DerivationImageSequence", "SourceImageSequence"):
            numbers = np.ravel(sources[0].get("ReferencedFrameNumber") or [])
            own = places.get(str(sources[0].ReferencedSOPInstanceUID), [])
            found = [(z, t) for z, t, number in own if not numbers.size or number in numbers]
        else:
            found = [(z, t) for z, t, _ in listed]
        depth = cine.plane.normal @ attributes.plane().origin  # type: ignore[union-attr]
        here = [(z, t) for z, t in found if abs(cine.plane.normal @ cine.slices[z].plane.origin - depth) < 1]
        if len({t for _, t in here}) > 2:
            raise InputError("it does not say on which frame of the cine it is drawn")
        return here

    return find


def _regions(path: Path, cine: Cine, structures: Structures) -> Iterator[tuple[int, int, int, np.ndarray]]:
    """The value, the slice, the frame and the pixels (columns, rows) of each thing that is drawn."""
    dataset = read_file(path, pixels=True)
    values = {int(segment.SegmentNumber): segment for segment in dataset.SegmentSequence if segment.SegmentNumber}
    find, least = _placer(cine, dataset), (dataset.get("MaximumFractionalValue") or 1) / 2
    for attributes, pixels in zip(frames_of(dataset), decoded(dataset, path), strict=True):
        number, plane = attributes.get("SegmentIdentificationSequence", "ReferencedSegmentNumber"), attributes.plane()
        if plane is None:
            raise InputError("it does not say where its frames lie")
        regions = {int(number): pixels >= least} if number else {own: pixels == own for own in values}  # a label map
        for z, t in find(attributes):
            for own, region in regions.items():
                if region.any():
                    yield _value(values[own], structures), z, t, onto(region.view(np.uint8), plane, cine.plane, 0) > 0


def read_segmentations(cine: Cine, structures: Structures) -> np.ndarray:
    """Values in the cine's shape. Of two that draw one structure in one frame, the later holds."""
    drawn: dict[tuple[int, int], list[tuple[int, np.ndarray]]] = {}
    for path in cine.segmentations:
        own = defaultdict(list)
        try:
            with lenient():
                for value, z, t, region in _regions(path, cine, structures):
                    own[value, t].append((z, region))
        except (AttributeError, KeyError, ValueError) as error:
            cause = error if isinstance(error, InputError) else f"it is no whole Segmentation ({error})"
            raise InputError(f"{path.name}: {cause}") from error
        drawn |= own
    values, upwards = np.zeros(cine.shape, dtype=np.uint8), drawing_order(structures)
    for value, t in sorted(drawn, key=lambda key: upwards.index(key[0])):
        for z, region in drawn[value, t]:
            values[:, :, z, t][region] = value
    return values
