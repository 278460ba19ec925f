"""Which of a study's images are its cine."""

import numpy as np
import pytest
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from scripts.scans.layouts import survey

from ..helpers import refused
from .dicoms import cine, image, position, write
from .test_dicom import VOXELS, read

CINE = {"FlipAngle": 55, "RepetitionTime": 3.1, "HeartRate": 240}


def later(times=range(0, 240, 40), slices=5, series=20, **tags):
    """A stack of other pixels on the cine's own planes. A tag may be a function of the frame."""

    def own(t):
        return CINE | {key: value(t) if callable(value) else value for key, value in tags.items()}

    return [
        image(VOXELS[t % 6, z % 5] // 2, position(z), time, series, **own(t))
        for z in range(slices)
        for t, time in enumerate(times)
    ]


OTHERS = {
    "T1 map": lambda: later(np.arange(8) * 2.5 + 200, InversionTime=lambda t: 100 + 500 * t),
    "T1 map of three slices": lambda: later(np.arange(8) * 2.5 + 200, 3, ScanningSequence=["GR", "IR"]),
    "TI scout": lambda: later(range(0, 240, 30), 7, ScanningSequence=["GR", "IR"]),
    "real time": lambda: later(range(0, 1200, 150), 7),
    "4D flow": lambda: later(slices=8, FlipAngle=8, SliceThickness=2.5),
    "flow by its name": lambda: later(slices=9, PulseSequenceName="fl3d1_v150"),
    "perfusion": lambda: later([200] * 8, 7, AcquisitionTime=lambda t: f"1030{t:02}"),
    "one stated phase": lambda: later(slices=7, CardiacNumberOfImages=1),
    "CT": lambda: later(slices=9, Modality="CT"),
    "real": lambda: later(series=5, ImageType=["ORIGINAL", "PRIMARY", "R"]),
    "imaginary": lambda: later(series=5, ImageType=["ORIGINAL", "PRIMARY", "IMAGINARY"]),
    "second echo": lambda: later(series=5, EchoNumbers=2),
    "secondary capture": lambda: later(slices=7, SOPClassUID=SecondaryCaptureImageStorage),
}


@pytest.mark.parametrize("other", OTHERS)
def test_nothing_later_or_larger_takes_the_cines_place(tmp_path, other):
    voxels, scan = read(write(tmp_path, cine(VOXELS, **CINE) + OTHERS[other]()))
    np.testing.assert_array_equal(voxels, VOXELS)
    assert scan.flags == ()


@pytest.mark.parametrize(("other", "words"), [("CT", "not MR"), ("perfusion", "no cine"), ("T1 map", "inversion")])
def test_what_is_no_cine_is_refused(tmp_path, other, words):
    with refused(words):
        survey(write(tmp_path, OTHERS[other]()))


@pytest.mark.parametrize("mess", ["series for each phase", "series for each image", "study for each image"])
def test_a_cine_in_pieces_is_one(tmp_path, mess):
    datasets = cine(VOXELS)
    for n, dataset in enumerate(datasets):
        if mess == "series for each phase":
            dataset.SeriesNumber, dataset.SeriesInstanceUID = 5 + n % 6, f"1.2.3.{5 + n % 6}"
        else:
            dataset.SeriesInstanceUID = generate_uid()
            dataset.StudyInstanceUID = generate_uid() if mess.startswith("study") else "1.2.3"
    np.testing.assert_array_equal(read(write(tmp_path, datasets))[0], VOXELS)


@pytest.mark.parametrize(("times", "slices"), [(range(0, 240, 40), 5), (range(0, 144, 24), 4)])
def test_rest_and_stress_are_two_results_and_series_decides(tmp_path, times, slices):
    write(tmp_path / "ann", cine(VOXELS, **CINE) + later(times, slices))
    rest, stress = survey(tmp_path).entries
    assert [(x["subject"], x["source"].numbers) for x in (rest, stress)] == [("ann", (5,)), ("ann_series20", (20,))]
    assert rest["patient"] == stress["patient"]
    assert "series 20 is a result too" in str(rest["source"].flags[0])
    [chosen] = survey(tmp_path, series="20").entries
    assert (chosen["source"].numbers, chosen["source"].flags) == ((20,), ())
    with refused("no series 21"):
        survey(tmp_path, series="20,21")


def test_a_slice_at_another_heart_rate_replaces_none(tmp_path):
    voxels, scan = read(write(tmp_path, cine(VOXELS, **CINE) + later(range(0, 144, 24), 1)))
    np.testing.assert_array_equal(voxels, VOXELS)
    assert "slice 1 was scanned 2 times, in series 5,20; take 1 is used" in map(str, scan.flags)
