"""The study's own images, as new objects refer to them."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from highdicom import UID
from pydicom import Dataset
from pydicom.valuerep import DA, TM

from ... import __version__
from ...scans.formats.dicom.cine import Frame
from ...scans.formats.dicom.images import read_file

EQUIPMENT: dict[str, Any] = {
    "manufacturer": "uavit",
    "manufacturer_model_name": "uavit",
    "software_versions": __version__,
    "device_serial_number": "0",
}
_OF_PERSON = ("PatientID", "PatientName", "PatientSex", "StudyID", "AccessionNumber", "ReferringPhysicianName")
_OF_TIME: dict[str, Callable[[str], object]] = {"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM}
_OF_PIXELS = ("NumberOfFrames", "LossyImageCompression")
_OF_IMAGE = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")


def uid_of(*parts: object) -> UID:
    """The same for the same content, so that an archive takes a second export for the first."""
    return UID(f"2.25.{int(hashlib.sha256(ascii(parts).encode()).hexdigest()[:30], 16)}")


def _if_valid(value: object, parse: Callable[[str], object]) -> str:
    """Anonymisers leave dates such as 00000000."""
    try:
        parse(str(value or ""))
    except ValueError:
        return ""
    return str(value or "")


def source_image(frame: Frame, anonymous: bool) -> Dataset:
    """Who and what an image is. Its UIDs are kept as they are, valid or not, or nothing would find it by them."""
    header, image = read_file(Path(frame.path), pixels=False), Dataset()
    values: dict[str, Any] = {key: str(header.get(key) or uid_of(key, Path(frame.path).parent)) for key in _OF_IMAGE}
    values |= {key: "" if anonymous else str(header.get(key) or "") for key in _OF_PERSON}
    values |= {key: "" if anonymous else _if_valid(header.get(key), parse) for key, parse in _OF_TIME.items()}
    for key, value in (values | {key: header[key].value for key in _OF_PIXELS if header.get(key)}).items():
        setattr(image, key, value)
    image.SpecificCharacterSet, image.Modality = "ISO_IR 192", "MR"
    return image


def reference(image: Dataset) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = image.SOPClassUID, image.SOPInstanceUID
    return item


def by_series(images: Iterable[Dataset]) -> list[Dataset]:
    """The items of a Referenced Series Sequence."""
    series: dict[str, Dataset] = {}
    for image in {image.SOPInstanceUID: image for image in images}.values():
        if image.SeriesInstanceUID not in series:
            series[image.SeriesInstanceUID] = item = Dataset()
            item.SeriesInstanceUID, item.ReferencedInstanceSequence = image.SeriesInstanceUID, []
        series[image.SeriesInstanceUID].ReferencedInstanceSequence.append(reference(image))
    return list(series.values())
