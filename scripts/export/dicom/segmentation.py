"""One frame's mask as a DICOM Segmentation."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import MRImageStorage
from pydicom.valuerep import DSfloat

from ... import __version__
from ...core.anatomy import HEART, Structures
from ...core.colours import colours
from ...scans.formats.dicom.cine import Cine, Frame, onto
from ...scans.formats.dicom.images import Plane
from .codes import ANATOMY, TISSUE, structure_code
from .sources import EQUIPMENT, by_series, fill, plane_attributes, uid_of

FIRST_SERIES = 9001


class Drawn(NamedTuple):
    dataset: Dataset
    names: list[str]  # of its segments 1, 2, ...
    images: list[Dataset]  # that it is drawn on


def _stand_in(image: Dataset, plane: Plane, spacing_mm: float, number: int) -> Dataset:
    """highdicom takes single frames of one series with valid UIDs, and a cine's images may be none of these."""
    own = copy.deepcopy(image)
    own.pop("NumberOfFrames", None)
    own.SOPClassUID, own.SOPInstanceUID, own.SeriesInstanceUID = MRImageStorage, uid_of(number), uid_of()
    own.Rows, own.Columns = plane.shape
    fill(own, plane_attributes(plane))
    own.SliceThickness = own.SpacingBetweenSlices = DSfloat(round(spacing_mm, 4), auto_format=True)
    return own


def _refer_to(dataset: Dataset, sources: dict[str, tuple[Dataset, Frame]], on_own_pixels: bool) -> None:
    """Put the images in the place of their stand-ins, by whose UIDs `sources` has them."""
    groups = (item for group in dataset.PerFrameFunctionalGroupsSequence for item in group.DerivationImageSequence)
    items = (item for owner in (dataset, *groups) for item in owner.get("SourceImageSequence", ()))
    for item in {id(item): item for item in items}.values():  # the frames of one slice share theirs
        image, frame = sources[item.ReferencedSOPInstanceUID]
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = image.SOPClassUID, image.SOPInstanceUID
        if "NumberOfFrames" in image:
            item.ReferencedFrameNumber = frame.place + 1
        if "SpatialLocationsPreserved" in item and not on_own_pixels:
            item.SpatialLocationsPreserved = "NO"
    dataset.ReferencedSeriesSequence = by_series(image for image, _ in sources.values())


def _segments(names: Sequence[str], structures: Structures, edited: bool) -> list[hd.seg.SegmentDescription]:
    algorithm = hd.AlgorithmIdentificationSequence("uavit", codes.DCM.ArtificialIntelligence, __version__)
    return [
        hd.seg.SegmentDescription(
            segment_number=number,
            segment_label=name[:64].replace("\\", "/"),
            segmented_property_category=ANATOMY if name in HEART else TISSUE,
            segmented_property_type=structure_code(name),
            algorithm_type="SEMIAUTOMATIC" if edited else "AUTOMATIC",
            algorithm_identification=algorithm,
            display_color=hd.color.CIELabColor.from_rgb(*colours(structures)[name]),
        )
        for number, name in enumerate(names, 1)
    ]


def make_segmentation(
    cine: Cine,
    image_of: Callable[[Frame], Dataset],
    frame: int,
    mask: np.ndarray,
    structures: Structures,
    phase: str,
    edited: bool,
) -> Drawn | None:
    """`mask` is (columns, rows, slices), as the cine's voxels are. None if it is empty. It is still to be sealed."""
    # A slice that stands in for a missing neighbour is drawn once, where it really lies.
    depths = cine.plane.normal @ cine.plane.origin + cine.spacing_mm * np.arange(len(cine.slices))
    places = sorted({int(np.abs(depths - cine.plane.normal @ piece.plane.origin).argmin()) for piece in cine.slices})
    pieces = [cine.slices[z] for z in places]
    like = all(x.plane.shape == cine.plane.shape and np.array_equal(x.plane.steps, cine.plane.steps) for x in pieces)
    planes = [piece.plane if like else cine.plane_of(z) for z, piece in zip(places, pieces, strict=True)]
    values = np.stack([onto(mask[..., z].T, cine.plane, own, 0).T for z, own in zip(places, planes, strict=True)])
    if not (names := [name for value, name in enumerate(structures, 1) if (values == value).any()]):
        return None
    frames = [piece.frames[frame] for piece in pieces]
    images = list(map(image_of, frames))
    stand_ins = [_stand_in(images[0], plane, cine.spacing_mm, n) for n, plane in enumerate(planes)]
    dataset = hd.seg.Segmentation(
        source_images=stand_ins,
        pixel_array=structures.values_in(Structures(names))[values],
        segmentation_type="BINARY",
        segment_descriptions=_segments(names, structures, edited),
        series_instance_uid=uid_of(),
        series_number=FIRST_SERIES + (phase == "ES"),
        sop_instance_uid=uid_of(),
        instance_number=1,
        content_label=phase or "MASK",
        content_description="For research only; not a medical device",
        series_description=f"uavit {phase or 'mask'}, {'corrected' if edited else 'automatic'} (research only)",
        content_qualification="RESEARCH",
        specific_character_set="ISO_IR 192",
        **EQUIPMENT,
    )
    dataset.ContentCreatorName = ""
    for item in (*dataset.DimensionOrganizationSequence, *dataset.DimensionIndexSequence):
        item.DimensionOrganizationUID = uid_of("dimensions", images[0].SOPInstanceUID)  # highdicom draws one by lot
    sources = {own.SOPInstanceUID: pair for own, *pair in zip(stand_ins, images, frames, strict=True)}
    _refer_to(dataset, sources, like)  # type: ignore[arg-type]
    return Drawn(dataset, names, images)
