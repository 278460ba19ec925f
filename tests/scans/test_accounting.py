"""Every image is used or named, and none counts twice unflagged."""

import highdicom as hd
import numpy as np
import pytest
from pydicom.uid import generate_uid
from scipy import ndimage
from scipy.spatial.transform import Rotation

from scripts.scans.layouts import survey
from scripts.scans.reading import read_scan

from ..helpers import ACDC, needs_data, save, voxels
from .dicoms import ORIGIN, SHORT_AXIS, cine, image, position, write
from .test_dicom import VOXELS, read

LOST = "images are left out, so the measurements may be wrong"


@pytest.mark.parametrize("one_series", [True, False])
@pytest.mark.parametrize(
    ("z", "order"), [(4, [0, 1, 2, 2, 2, 0]), (0, [0, 1, 2, 2, 2, 0]), (2, [0, 1, 2, 2, 2, 0]), (4, [0] * 6)]
)
def test_a_slice_that_was_stopped_early_is_used_and_flagged(tmp_path, one_series, z, order):
    datasets = cine(VOXELS, one_series, CardiacNumberOfImages=6)
    for n, dataset in enumerate(datasets):
        dataset.TriggerTime = 140 * (n % 6) - n % 6 // 5  # no frame is midway between two others
    frames = max(order) + 1
    del datasets[6 * z + frames : 6 * z + 6]
    found, scan = read(write(tmp_path, datasets))
    np.testing.assert_array_equal(np.delete(found, z, 1), np.delete(VOXELS, z, 1))
    np.testing.assert_array_equal(found[[0, 1, 2, 3, 5], z], VOXELS[order, z][[0, 1, 2, 3, 5]])
    [flag] = map(str, scan.flags)
    assert f"slice {z + 1} has {frames}" in flag
    assert (scan.facts["frame_ms"], scan.source.left_out) == (pytest.approx(140, abs=1), ())


def test_a_slice_with_twice_the_frames_is_used_and_its_spare_frames_are_named(tmp_path):
    last = [image(VOXELS[t * 6 // 11, 4], position(4), 20 * t, 6) for t in range(11)]
    found, scan = read(write(tmp_path, cine(VOXELS[:, :4]) + last))
    np.testing.assert_array_equal(found, VOXELS)
    assert "slice 5 has 11" in str(scan.flags[0])
    assert scan.source.left_out[0].startswith("6 (5 images: another take or a spare frame")


TILTED = Rotation.from_rotvec(np.radians(6) * np.array(SHORT_AXIS[:3])).apply(np.reshape(SHORT_AXIS, (2, 3)))


@pytest.mark.parametrize(
    ("one_series", "tags"),
    [
        (True, {"SliceThickness": 8}),
        (False, {"SliceThickness": 8}),
        (False, {"ImageOrientationPatient": TILTED.ravel().round(6).tolist()}),
        (True, {"ImagePositionPatient": None}),
    ],
)
def test_a_slice_that_cannot_be_used_is_named_and_flagged(tmp_path, one_series, tags):
    datasets = cine(VOXELS, one_series)
    for dataset in datasets[24:]:
        dataset.update(tags)
    found, scan = read(write(tmp_path, datasets))
    np.testing.assert_array_equal(found, VOXELS[:, :4])
    series = 5 if one_series else 9
    assert [str(flag).partition(" (")[0] for flag in scan.flags] == [f"{LOST}: 6 images of series {series}"]
    assert scan.source.left_out[0].startswith(f"{series} (6 images: ")


def test_frames_that_cannot_be_ordered_are_flagged_and_logged(tmp_path, said):
    _, scan = read(write(tmp_path, [image(VOXELS[t, z], position(z), None) for t in range(3) for z in range(5)]))
    assert str(scan.flags[0]).startswith(f"{LOST}: 10 images of series 1")
    assert "5 of its study's 15 images" in said.text and "no time to order it by" in said.text


def test_a_study_with_no_placed_image_is_logged(tmp_path, said):
    write(tmp_path, [*cine(VOXELS), image(VOXELS[0, 0], ORIGIN, 0, study="1.9", PixelSpacing=None)])
    assert len(survey(tmp_path).entries) == 1
    assert "passed over, as is all of its study (1 files): no position" in said.text


@pytest.mark.filterwarnings("ignore")
def test_a_legacy_converted_cine_reads_as_its_classic_files(tmp_path):
    blank = dict.fromkeys(
        ("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "ReferringPhysicianName"), ""
    )
    dates = {"StudyDate": "20200102", "StudyTime": "100000", "AcquisitionDate": "20200102"}
    datasets = cine(VOXELS, FrameOfReferenceUID="1.2.4", Manufacturer="A", NominalInterval=252, **blank, **dates)
    classic = read(write(tmp_path / "classic", datasets))[1]
    converted = hd.legacy.LegacyConvertedEnhancedMRImage(datasets, generate_uid(), 5, generate_uid(), 1)
    found, scan = read(write(tmp_path / "converted", [converted]))
    np.testing.assert_array_equal(found, VOXELS)
    assert (scan.flags, scan.facts["beat_share"], scan.grid.signature) == ((), 1, classic.grid.signature)


def test_a_file_for_each_slice_with_a_frame_time(tmp_path):
    datasets = [image(VOXELS[:, z], position(z), None, NumberOfFrames=6, FrameTime=150) for z in range(5)]
    found, scan = read(write(tmp_path, datasets))
    np.testing.assert_array_equal(found, VOXELS)
    assert scan.facts["frame_ms"] == 150


def body(seed=0):
    """(columns, rows, slices, frames), in which neighbouring slices are much alike."""
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 40, 7, 3)), (2, 2, 1.5, 0))


def repeats(scan):
    return [str(flag).removeprefix("repeated slice: ").partition(",")[0] for flag in scan.flags]


@pytest.mark.parametrize("upwards", [1, -1])
@pytest.mark.parametrize(("original", "copy", "noise"), [(2, 3, 0), (2, 3, 0.05), (1, 6, 0), (0, 4, 0.05)])
def test_a_slice_that_is_there_twice_is_flagged(tmp_path, original, copy, noise, upwards):
    array = body(copy)
    array[:, :, copy] = 1.1 * array[:, :, original] + np.random.default_rng(0).normal(
        0, noise * array.std(), (40, 40, 3)
    )
    scan = read_scan(save(tmp_path / "a.nii", array, np.diag([2, 2, 10 * upwards, 1])))
    assert repeats(scan) == [f"slices {original + 1} and {copy + 1} are the same image"]


def test_repeated_frames_and_blank_slices_are_no_repeated_slices(tmp_path):
    array = body()[..., [0, 1, 1]]
    array[:, :, 5:] = 0
    assert read_scan(save(tmp_path / "a.nii", array)).flags == ()
    array[:, :, 1, 2] = array[:, :, 0, 2]
    assert repeats(read_scan(save(tmp_path / "a.nii", array))) == ["slices 1 and 2 are the same image in frame 3"]


def test_a_dicom_slice_that_is_there_twice_is_flagged_but_no_stand_in(tmp_path):
    datasets = cine(VOXELS[:, [0, 1, 2, 3, 3, 4]])
    del datasets[6:12]
    scan = read(write(tmp_path, datasets))[1]
    assert repeats(scan) == ["gap in the stack: slice 2 of 6 is missing", "slices 4 and 5 are the same image"]


@needs_data
def test_a_real_scan_is_flagged_only_with_a_slice_twice(tmp_path):
    paths = [ACDC / f"patient{n}" / f"patient{n}_frame01.nii.gz" for n in ("021", "061")]  # the first's are most alike
    assert [read_scan(path).flags for path in paths] == [(), ()]
    twice = np.insert(voxels(paths[1]), 4, voxels(paths[1])[..., 4], axis=2)
    assert repeats(read_scan(save(tmp_path / "a.nii", twice))) == ["slices 5 and 6 are the same image"]
