"""The study's own images, as new objects refer to them."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import highdicom as hd
from pydicom import DataElement, Dataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage
from pydicom.valuerep import DA, TM, DSfloat

from ... import __version__
from ...scans.formats.dicom.cine import Frame
from ...scans.formats.dicom.images import Plane, read_file

EQUIPMENT: dict[str, Any] = {
    "manufacturer": "uavit",
    "manufacturer_model_name": "uavit",
    "software_versions": __version__,
    "device_serial_number": "0",
}
_OF_PIXELS = ("NumberOfFrames", "LossyImageCompression")
_OF_IMAGE = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")


def uid_of(*parts: object) -> hd.UID:
    """The same for the same parts."""
    return hd.UID(f"2.25.{int(hashlib.sha256(ascii(parts).encode()).hexdigest()[:30], 16)}")


def fill(dataset: Dataset, values: Mapping[str, Any]) -> None:
    for keyword, value in values.items():
        setattr(dataset, keyword, value)


def blank_image() -> hd.SOPClass:
    """An MR image of nobody, with no pixels."""
    return hd.SOPClass(
        study_instance_uid=uid_of(),
        series_instance_uid=uid_of(),
        series_number=1,
        sop_instance_uid=uid_of(),
        sop_class_uid=MRImageStorage,
        instance_number=1,
        modality="MR",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        specific_character_set="ISO_IR 192",
    )


def plane_attributes(plane: Plane) -> dict[str, Any]:
    where = {
        "ImagePositionPatient": plane.origin,
        "ImageOrientationPatient": plane.orientation,
        "PixelSpacing": plane.spacing_mm,
    }
    return {keyword: [DSfloat(value, auto_format=True) for value in values] for keyword, values in where.items()}


def _mended(element: DataElement) -> Any:
    """Its value, or nothing for a date such as 00000000 or a sex of U. A name or an id stays, however it is written."""
    text = str(element.value)
    with suppress(ValueError):
        if element.keyword == "PatientSex":
            return hd.PatientSexValues(text.upper()).value
        if element.VR == "DA":
            return str(DA(re.sub(r"[-./]", "", text)))
        if element.VR == "TM":
            return str(TM(text.replace(":", "")))
        if element.VR == "DS":
            float(text)
        if element.VR != "AS" or re.fullmatch(r"\d{3}[DWMY]", text):
            return element.value
    return None


def source_image(frame: Frame) -> Dataset:
    """Whose an image is, by the standard's modules of the patient and the study, and which it is.

    Its UIDs are kept as they are, valid or not, or nothing would find it by them.
    """
    path = Path(frame.path)
    header, image = read_file(path, pixels=False), blank_image()
    own: dict[str, Any] = {key: str(header.get(key) or uid_of(key, path.parent)) for key in _OF_IMAGE}
    own |= {key: header[key].value for key in _OF_PIXELS if header.get(key)}
    fill(header, own | {"SOPClassUID": MRImageStorage})  # highdicom looks the modules up by a class that it knows
    image.copy_patient_and_study_information(header)
    for element in image.iterall():
        if element.VR != "SQ" and element.VM:
            element.value = _mended(element)
    fill(image, own)
    return image


def reference(image: Dataset) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = image.SOPClassUID, image.SOPInstanceUID
    return item


def by_series(images: Iterable[Dataset], keyword: str = "ReferencedInstanceSequence") -> list[Dataset]:
    """The items of a Referenced Series Sequence, each with its images under `keyword`."""
    series: dict[str, Dataset] = {}
    for image in {image.SOPInstanceUID: image for image in images}.values():
        item = series.setdefault(image.SeriesInstanceUID, Dataset())
        item.SeriesInstanceUID = image.SeriesInstanceUID
        item.setdefault(keyword, []).value.append(reference(image))
    return list(series.values())
