"""DICOM files as scanners write them, made from phantoms."""

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from ..phantoms import phantom

SHORT_AXIS = (0.712221, 0.701112, -0.0343949, -0.307716, 0.267798, -0.913015)
LONG_AXIS = (0.712221, 0.701112, -0.0343949, -0.630916, 0.660852, 0.406475)
ORIGIN = np.array([-30.0, -200.0, 110.0])
SPACING = (2.0, 1.8)  # between rows, then columns


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def position(index, orientation=SHORT_AXIS, gap=10.0):
    return ORIGIN + index * gap * np.cross(orientation[:3], orientation[3:])


def image(pixels, place, time, series=1, study="1.2.3", orientation=SHORT_AXIS, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = pydicom.uid.MRImageStorage, generate_uid()
    dataset.PatientName, dataset.PatientID, dataset.Modality = "Hidden^Name", study, "MR"
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.SeriesNumber = study, f"{study}.{series}", series
    dataset.ImageType, dataset.AcquisitionTime = ["ORIGINAL", "PRIMARY", "M"], f"10{series:02}00"
    dataset.ImagePositionPatient = [round(float(value), 4) for value in place]
    dataset.ImageOrientationPatient, dataset.PixelSpacing, dataset.SliceThickness = list(orientation), list(SPACING), 6
    dataset.TriggerTime = time
    dataset.Rows, dataset.Columns = pixels.shape[-2:]
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 16, 16, 15, 0
    dataset.PixelData = pixels.astype("<u2").tobytes()
    dataset.update(tags)
    return dataset


def cine(voxels, one_series=True, **tags):
    """`voxels` are (frames, slices, rows, columns). Trigger times differ from slice to slice, as they do."""
    return [
        image(voxels[t, z], position(z), round(t * (40 + z) + z / 3, 2), series=5 if one_series else 5 + z, **tags)
        for z in range(voxels.shape[1])
        for t in range(len(voxels))
    ]


def beating(seed=31):
    """A phantom's voxels for `cine`: six frames, with end-systole in the fourth."""
    return np.stack([phantom(seed, np.sin(np.pi * n / 6) ** 2)[0].T for n in range(6)])


def enhanced(datasets):
    def group(**macros):
        return item(**{macro: [item(**tags)] for macro, tags in macros.items()})

    whole = image(np.stack([d.pixel_array for d in datasets]), ORIGIN, 0, NumberOfFrames=len(datasets))
    whole.SOPClassUID = pydicom.uid.EnhancedMRImageStorage
    whole.SharedFunctionalGroupsSequence = [
        group(
            PixelMeasuresSequence={"PixelSpacing": list(SPACING), "SliceThickness": 6},
            PlaneOrientationSequence={"ImageOrientationPatient": list(SHORT_AXIS)},
        )
    ]
    whole.PerFrameFunctionalGroupsSequence = [
        group(
            PlanePositionSequence={"ImagePositionPatient": d.ImagePositionPatient},
            CardiacSynchronizationSequence={"NominalCardiacTriggerDelayTime": float(d.TriggerTime)},
        )
        for d in datasets
    ]
    del whole.ImagePositionPatient, whole.ImageOrientationPatient, whole.PixelSpacing, whole.TriggerTime
    return whole


def write(folder, datasets, seed=0):
    """File names and instance numbers say nothing of the order."""
    folder.mkdir(parents=True, exist_ok=True)
    start = len(list(folder.iterdir()))
    for number, dataset in zip(np.random.default_rng(seed).permutation(len(datasets)), datasets, strict=True):
        dataset.InstanceNumber = int(number)
        dataset.save_as(folder / f"IM{start + number}", enforce_file_format=True)
    return folder
