"""UIDs that follow the content: an archive takes a second export for the first, and a changed one for a new one."""

import hashlib
import io
from pathlib import Path

import pydicom
from pydicom import Dataset
from pydicom.uid import UID

from .sources import by_series, fill, uid_of

NO_TIME = {"ContentDate": "19000101", "ContentTime": "000000"}  # the two may not be empty


def encoded(dataset: Dataset) -> bytes:
    pydicom.dcmwrite(buffer := io.BytesIO(), dataset, enforce_file_format=True)
    return buffer.getvalue()


def digest_of(dataset: Dataset) -> str:
    return hashlib.sha256(encoded(dataset)).hexdigest()


def read_earlier(path: Path) -> Dataset | None:
    """What an earlier export wrote there."""
    try:
        earlier = pydicom.dcmread(path, stop_before_pixels=True)
        marks = (earlier.Manufacturer, str(earlier.get("DeidentificationMethod")))
        return earlier if any(mark.startswith("uavit") for mark in marks) else None
    except Exception:  # a damaged file can make pydicom raise nearly anything
        return None


def set_uid(dataset: Dataset, uid: UID) -> None:
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = uid


def seal(dataset: Dataset, earlier: Dataset | None, dated: bool) -> None:
    """Give a finished object its UIDs, a mark of its content in its description, and the time it was first written.

    A report names the `earlier` one that it replaces.
    """
    made = {keyword: dataset[keyword].value for keyword in NO_TIME}
    for keyword in ("InstanceCreationDate", "InstanceCreationTime", "ContributingEquipmentSequence"):
        dataset.pop(keyword, None)  # each holds the time of day
    fill(dataset, NO_TIME)
    digest = digest_of(dataset)
    dataset.SeriesInstanceUID, dataset.SeriesDescription = uid_of(digest), f"{dataset.SeriesDescription} {digest[:6]}"
    replaced = None
    if earlier and earlier.SeriesInstanceUID == dataset.SeriesInstanceUID:
        made = {keyword: earlier[keyword].value for keyword in NO_TIME}
        replaced = earlier.get("PredecessorDocumentsSequence")
    elif earlier and earlier.StudyInstanceUID == dataset.StudyInstanceUID and dataset.Modality == "SR":
        replaced = [Dataset()]
        replaced[0].StudyInstanceUID = earlier.StudyInstanceUID
        replaced[0].ReferencedSeriesSequence = by_series([earlier], "ReferencedSOPSequence")
    predecessor = ""
    if replaced:
        dataset.PredecessorDocumentsSequence = replaced
        predecessor = replaced[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
    set_uid(dataset, uid_of(digest, str(predecessor)))
    if dated:
        fill(dataset, made | {"SeriesDate": made["ContentDate"], "SeriesTime": made["ContentTime"]})
