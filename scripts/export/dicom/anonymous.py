"""A cine as new MR images that say nothing of whose it is, after the basic profile of DICOM PS3.15, annex E.

No header is copied and then cleaned. Each image is built from its pixels, some numbers and the standard's own terms.
"""

from functools import lru_cache
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.valuerep import DSfloat

from ...core.faults import InputError
from ...scans.formats.dicom.cine import Cine, Frame
from ...scans.formats.dicom.images import Attributes, Image, frames_of, read_file, read_images
from ..keys import Key
from .sources import blank_image, fill, plane_attributes, source_image, uid_of
from .versions import digest_of, set_uid

METHOD = "uavit: built from a list of what may leave"
# The descriptions and the report's content are uavit's own. Of the patient's characteristics, the report keeps the body
# surface area, which anyone could work out from the indexed volumes.
_PROFILE = (
    codes.DCM.BasicApplicationConfidentialityProfile,
    codes.DCM.CleanDescriptorsOption,
    codes.DCM.CleanStructuredContentOption,
    codes.DCM.RetainPatientCharacteristicsOption,
)
_TERMS = {  # those that may leave, and what stands for none of them
    "ScanningSequence": ({"SE", "GR", "EP"}, "RM"),
    "SequenceVariant": ({"SK", "MTC", "SS", "TRSS", "SP", "MP", "OSP"}, "NONE"),
    "MRAcquisitionType": ({"2D", "3D"}, ""),
    "PatientPosition": ({"HFS", "HFP", "HFDR", "HFDL", "FFS", "FFP", "FFDR", "FFDL"}, ""),
}
_MAY_BE_EMPTY = (
    "PositionReferenceIndicator",
    "Laterality",
    "SliceThickness",
    "RepetitionTime",
    "EchoTime",
    "EchoTrainLength",
)


def _numbers(image: Image, attributes: Attributes) -> dict[str, Any]:
    decimals = {
        "SliceThickness": image.thickness_mm,
        "SpacingBetweenSlices": image.spacing_mm,
        "TriggerTime": image.times.trigger_ms,
        "RepetitionTime": image.repetition_ms,
        "EchoTime": attributes.number("MREchoSequence", "EffectiveEchoTime", "EchoTime"),
        "FlipAngle": image.flip_degrees,
        "MagneticFieldStrength": attributes.number("", "MagneticFieldStrength"),
    }
    window = {key: attributes.number("FrameVOILUTSequence", key) for key in ("WindowCenter", "WindowWidth")}
    if all(window.values()):
        decimals |= window
    if image.rescale != (1, 0):
        decimals["RescaleSlope"], decimals["RescaleIntercept"] = image.rescale
    counts = {
        "CardiacNumberOfImages": image.stated_phases,
        "HeartRate": image.facts.get("heart_rate_bpm"),
        "NominalInterval": image.interval_ms,
    }
    numbers = {key: DSfloat(value, auto_format=True) for key, value in decimals.items() if value is not None}
    return numbers | {key: round(value) for key, value in counts.items() if value}


def _terms(image: Image, header: Dataset) -> dict[str, Any]:
    terms: dict[str, Any] = {
        key: sorted(allowed.intersection(np.ravel(header.get(key) or []).tolist())) or otherwise
        for key, (allowed, otherwise) in _TERMS.items()
    }
    if header.get("LossyImageCompression") == "01":
        terms["LossyImageCompression"] = "01"
    return terms | {
        "ImageType": ["DERIVED" if image.derived else "ORIGINAL", "PRIMARY", "OTHER"],
        "ScanOptions": "" if image.times.trigger_ms is None else "CG",
    }


def _identity(cine: Cine, key: Key) -> dict[str, Any]:
    """A patient has one pseudonym in all of their studies."""
    first = source_image(cine.slices[0].frames[0])
    known_by = (first.PatientID, first.get("IssuerOfPatientID") or "") if first.PatientID else (first.StudyInstanceUID,)
    patient = f"patient_{key.digest('patient', *map(str, known_by))[:10]}"
    originals = {
        "StudyInstanceUID": str(first.StudyInstanceUID),
        "FrameOfReferenceUID": str(first.FrameOfReferenceUID),
        "SeriesInstanceUID": [(frame.uid, frame.place) for piece in cine.slices for frame in piece.frames],
    }
    return {keyword: uid_of(key.digest(keyword, patient, old)) for keyword, old in originals.items()} | {
        "PatientID": patient,
        "PatientName": f"{patient}^",
        "PatientIdentityRemoved": "YES",
        "DeidentificationMethod": METHOD,
        "DeidentificationMethodCodeSequence": [hd.sr.CodedConcept.from_code(code) for code in _PROFILE],
    }


def mark_undated(dataset: Dataset) -> None:
    """PS3.15 E.2 asks this of every object. It is no part of the patient's module, so none inherits it."""
    dataset.LongitudinalTemporalInformationModified = "REMOVED"


def anonymous_images(cine: Cine, key: Key) -> dict[Frame, Dataset]:
    """One series of single frames, slice by slice and in time, whatever the cine's own files are."""

    @lru_cache(maxsize=8)  # one file may hold many frames
    def opened(path: str) -> tuple[Dataset, list[Attributes], Any]:
        header = read_file(Path(path), pixels=True)
        if header.get("BurnedInAnnotation") == "YES":
            raise InputError("its images say that text is burnt into them, so they cannot be made anonymous")
        if header.pixel_array.itemsize > 2:
            raise InputError("its pixels have more than the 16 bits of an MR image")
        return header, frames_of(header), read_images(Path(path))

    identity, images = _identity(cine, key), dict[Frame, Dataset]()
    for piece in cine.slices:
        for number, frame in enumerate(piece.frames, 1):
            if frame in images:  # it stands in for a missing one
                continue
            header, attributes, described = opened(frame.path)
            images[frame] = image = blank_image()
            del image.InstanceCreationDate, image.InstanceCreationTime
            del image.ContentDate, image.ContentTime
            mark_undated(image)
            fill(image, dict.fromkeys(_MAY_BE_EMPTY) | identity | plane_attributes(piece.plane))
            fill(image, _numbers(described[frame.place], attributes[frame.place]))
            fill(image, _terms(described[frame.place], header))
            image.InstanceNumber, image.TemporalPositionIdentifier = len(images), number
            pixels = header.pixel_array.reshape(-1, *piece.plane.shape)[frame.place]
            shade = "MONOCHROME1" if header.get("PhotometricInterpretation") == "MONOCHROME1" else "MONOCHROME2"
            image.set_pixel_data(pixels.astype(f"<{pixels.dtype.kind}2"), shade, 16, generate_instance_uid=False)
            set_uid(image, uid_of(digest_of(image)))  # keyed, as its series' UID is
    return images
