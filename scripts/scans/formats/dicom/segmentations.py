"""A cine's DICOM Segmentations as its label."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydicom import Dataset

from ....core.anatomy import Structures
from ....core.faults import InputError
from ..slicer import drawing_order, segment_value
from .cine import Cine, Frame, decoded, onto
from .images import Attributes, Plane, frames_of, lenient, read_file, referenced_uids

BACKGROUND = ("125040", "DCM")
SAME_DEPTH_MM = 1.0
PARALLEL = 0.999  # the cosine of 2.5 degrees

Region = tuple[int, int, int, np.ndarray]  # a value, a slice, a frame and the pixels (columns, rows)


def _value(segment: Dataset, dataset: Dataset, structures: Structures) -> int:
    """By its label, or else by the meaning of its code. A label map describes its background too, which is 0."""
    label, number = str(segment.get("SegmentLabel", "")), int(segment.SegmentNumber)
    types = segment.get("SegmentedPropertyTypeCodeSequence") or ()
    coded_so = any((code.get("CodeValue"), code.get("CodingSchemeDesignator")) == BACKGROUND for code in types)
    if coded_so or label.lower() == "background" or number == dataset.get("PixelPaddingValue"):
        return 0
    for name in (label, *(str(code.get("CodeMeaning", "")) for code in types)):
        with suppress(InputError):
            return segment_value(name, 0, structures)
    return segment_value(label, number, structures) if number else 0


def _drawn(dataset: Dataset, attributes: Attributes, pixels: np.ndarray) -> dict[int, np.ndarray]:
    """The pixels of each segment that one frame of the Segmentation has, by its number."""
    kind = dataset.get("SegmentationType")
    if kind == "LABELMAP":
        return {int(number): pixels == number for number in np.unique(pixels)}
    if kind not in ("BINARY", "FRACTIONAL"):
        raise InputError(f"its type is {kind}, and uavit reads BINARY, FRACTIONAL and LABELMAP")
    number = attributes.get("SegmentIdentificationSequence", "ReferencedSegmentNumber")
    if number is None:
        raise InputError("it does not say which segment a frame shows")
    region = pixels >= (dataset.MaximumFractionalValue / 2 if kind == "FRACTIONAL" else 1)
    return {int(number): region} if region.any() else {}


class _Places:
    """Finds the slices and frames of a cine on which a frame of a Segmentation is drawn."""

    def __init__(self, cine: Cine, dataset: Dataset) -> None:
        self.cine = cine
        self.by_uid = defaultdict[str, set[Frame]](set)
        for piece in cine.slices:
            for frame in piece.frames:
                self.by_uid[frame.uid].add(frame)
        self.listed = {frame for uid in referenced_uids(dataset) for frame in self.by_uid.get(uid, ())}

    def _sources(self, attributes: Attributes) -> set[Frame]:
        """The cine's images that the frame is derived from. If it names none, those that the whole file lists."""
        derivations = (item for group in attributes.groups for item in group.get("DerivationImageSequence") or ())
        items = [item for derivation in derivations for item in derivation.get("SourceImageSequence") or ()]
        if not items:
            return self.listed
        found = set()
        for item in items:
            numbers = np.ravel(item.get("ReferencedFrameNumber") or [])
            frames = self.by_uid.get(str(item.ReferencedSOPInstanceUID), ())
            found |= {frame for frame in frames if not numbers.size or frame.place + 1 in numbers}
        return found

    def find(self, attributes: Attributes, plane: Plane) -> list[tuple[int, int]]:
        """One image has several places where it stands in for missing ones."""
        sources, slices, normal = self._sources(attributes), self.cine.slices, self.cine.plane.normal
        if not sources:  # it is drawn on images that this cine does not use
            return []
        depths_mm = (normal @ np.subtract(piece.plane.origin, plane.origin) for piece in slices)
        here = [z for z, depth_mm in enumerate(depths_mm) if abs(depth_mm) < SAME_DEPTH_MM]
        if not here or abs(normal @ plane.normal) < PARALLEL:
            raise InputError("its frames do not lie on the cine's slices; save it on the images' own grid")
        places = [(z, t) for z in here for t, frame in enumerate(slices[z].frames) if frame in sources]
        if len({slices[z].frames[t] for z, t in places}) != 1:
            raise InputError("it does not say on which frame of the cine it is drawn")
        return places


def _regions(dataset: Dataset, path: Path, cine: Cine, structures: Structures) -> Iterator[Region]:
    segments, places = {int(item.SegmentNumber): item for item in dataset.SegmentSequence}, _Places(cine, dataset)
    for attributes, pixels in zip(frames_of(dataset), decoded(dataset, path), strict=True):
        plane = attributes.plane()
        if plane is None:
            raise InputError("it does not say where its frames lie")
        for number, region in _drawn(dataset, attributes, pixels).items():
            if number and number not in segments:
                raise InputError(f"it draws a segment {number} that it does not describe")
            if number in segments and (value := _value(segments[number], dataset, structures)):
                for z, t in places.find(attributes, plane):
                    yield value, z, t, onto(region.view(np.uint8), plane, cine.plane, 0) > 0


def read_segmentations(cine: Cine, structures: Structures) -> np.ndarray:
    """Values in the cine's shape. Of two that draw one structure in one frame, the later holds.

    One of uavit's replaces the whole of its earlier one of that phase: a correction may have moved or erased things.
    """
    files: dict[object, dict[tuple[int, int], list[tuple[int, np.ndarray]]]] = {}
    for path in cine.segmentations:
        drawing = defaultdict(list)
        try:
            with lenient():
                dataset = read_file(path, pixels=True)
                for value, z, t, region in _regions(dataset, path, cine, structures):
                    drawing[value, t].append((z, region))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = error if isinstance(error, InputError) else f"it is no whole Segmentation ({error})"
            is_named = path == cine.segmentations[-1]  # the label goes by its latest file
            raise InputError(str(cause) if is_named else f"{path.name}: {cause}") from error
        name = dataset.get("ContentLabel") if dataset.get("Manufacturer") == "uavit" else path
        files.pop(name, None)  # so that it comes last
        files[name] = drawing
    drawn = {key: regions for drawing in files.values() for key, regions in drawing.items()}
    values, upwards = np.zeros(cine.shape, dtype=np.uint8), drawing_order(structures)
    for value, t in sorted(drawn, key=lambda key: upwards.index(key[0])):
        for z, region in drawn[value, t]:
            values[:, :, z, t][region] = value
    return values
