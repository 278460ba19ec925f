import re
import shutil
from pathlib import Path

import gdcm
import numpy as np
import pytest

from scripts.scans.layouts import survey
from scripts.scans.reading import read_scan

from ..helpers import DATA, needs_data, refused
from .dicoms import LONG_AXIS, ORIGIN, SHORT_AXIS, cine, enhanced, image, position, write

VOXELS = np.random.default_rng(0).integers(0, 4000, (6, 5, 20, 24))


def read(folder):
    """The one cine's voxels in DICOM's own order, and its scan."""
    found = survey(folder)
    [case] = found.entries
    assert not found.bad_files
    scan = read_scan(Path(case["image"]), case["source"])
    return scan.grid.to_file(scan.voxels).T, scan


def other_series(rng):
    def noise():
        return rng.integers(0, 99, (20, 24))

    long_axis = [
        image(noise(), position(z, LONG_AXIS), 30 * t, 2, orientation=LONG_AXIS) for z in range(7) for t in range(6)
    ]
    localiser = [image(noise(), position(z + 0.5), None, 1) for z in range(9)]
    late = [image(noise(), position(z), 600, 40, SequenceName="tfl2d") for z in range(5)]
    phase = [
        image(noise(), position(z), 40 * t, 41, ImageType=["ORIGINAL", "PRIMARY", "P"])
        for z in range(5)
        for t in range(6)
    ]
    return [long_axis, localiser, late, phase]


@pytest.mark.parametrize("seed", range(16))
def test_sorting_finds_the_cine_in_any_mess(tmp_path, seed):
    rng = np.random.default_rng(seed)
    one_series = bool(seed % 2)
    datasets = cine(VOXELS, one_series)
    z = int(rng.integers(5))
    if seed % 4 < 2:  # an earlier, spoilt take of one slice
        tags = {"series": 5 if one_series else 3, "AcquisitionTime": "090000"}
        datasets += [image(VOXELS[t, z] // 2, position(z), 37 * t + 1, **tags) for t in range(6)]
    for extra in other_series(rng):
        datasets += extra if rng.random() < 0.6 else []
    for part, chosen in enumerate(np.array_split(rng.permutation(len(datasets)), rng.integers(1, 4))):
        write(tmp_path / str(part), [datasets[index] for index in chosen], seed)
    if rng.random() < 0.5:
        shutil.copytree(tmp_path / "0", tmp_path / "copy")
    (tmp_path / "notes.txt").write_text("not an image")
    voxels, scan = read(tmp_path)
    np.testing.assert_array_equal(voxels, VOXELS)
    rescanned = [f"slice {z + 1} was scanned 2 times"] if seed % 4 < 2 else []
    assert [str(flag).partition(",")[0] for flag in scan.flags] == rescanned
    left_out = sum(int(count) for count in re.findall(r"\((\d+) images?:", " ".join(scan.source.left_out)))
    assert VOXELS[..., 0, 0].size + left_out == len(list(tmp_path.rglob("IM*")))
    assert sorted(scan.grid.spacing_mm) == pytest.approx([1.8, 2.0, 10.0], abs=1e-3)  # not the thickness, 6


def test_the_affine_is_the_scanners(tmp_path):
    affine = read(write(tmp_path, cine(VOXELS)))[1].grid.header.get_best_affine()
    lps = position(3) + 7 * 1.8 * np.array(SHORT_AXIS[:3]) + 11 * 2.0 * np.array(SHORT_AXIS[3:])
    assert (affine @ [7, 11, 3, 1])[:3] == pytest.approx(lps * [-1, -1, 1], abs=0.01)


def test_enhanced_multi_frame(tmp_path):
    datasets = cine(VOXELS)
    shuffled = [datasets[index] for index in np.random.default_rng(0).permutation(len(datasets))]
    np.testing.assert_array_equal(read(write(tmp_path, [enhanced(shuffled)]))[0], VOXELS)


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"])
def test_compressed_files(tmp_path, syntax):
    smooth = VOXELS // 400 + np.arange(24) * 50
    for path in write(tmp_path, cine(smooth)).iterdir():
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
    np.testing.assert_array_equal(read(tmp_path)[0], smooth)


def test_a_missing_slice_or_frame_is_flagged_and_keeps_the_geometry(tmp_path):
    datasets = cine(VOXELS)
    del datasets[27], datasets[12:18]
    voxels, scan = read(write(tmp_path, datasets))
    np.testing.assert_array_equal(voxels[:, [0, 1, 3]], VOXELS[:, [0, 1, 3]])
    np.testing.assert_array_equal(voxels[[0, 1, 2, 4, 5], 4], VOXELS[[0, 1, 2, 4, 5], 4])
    assert "slice 3 of 5 is missing" in str(scan.flags[0])
    assert "usual 6 frames" in str(scan.flags[1])


def test_a_slice_with_a_shifted_field_is_put_in_its_place(tmp_path):
    datasets = cine(VOXELS, one_series=False)
    for dataset in datasets[:6]:
        dataset.ImagePositionPatient = [round(v, 4) for v in ORIGIN + 3 * 1.8 * np.array(SHORT_AXIS[:3])]
    voxels = read(write(tmp_path, datasets))[0]
    np.testing.assert_allclose(voxels[:, 0, 1:-1, 4:], VOXELS[:, 0, 1:-1, 1:-3], atol=2)
    np.testing.assert_array_equal(voxels[:, 1:], VOXELS[:, 1:])


def test_sheared_positions_keep_the_volume(tmp_path):
    block = np.pad(np.full((6, 5, 6, 6), 1000), [(0, 0), (0, 0), (7, 7), (9, 9)])
    datasets = cine(block)
    for n, dataset in enumerate(datasets):
        along_a_row = n // 6 * 10 * np.tan(np.radians(30)) * np.array(SHORT_AXIS[:3])
        dataset.ImagePositionPatient = (position(n // 6) + along_a_row).round(4).tolist()
    voxels, scan = read(write(tmp_path, datasets))
    assert voxels[0].sum() / 1000 * np.prod(scan.grid.spacing_mm) == pytest.approx(5 * 6 * 6 * 10 * 2 * 1.8, rel=1e-3)


def test_rescaling_and_the_patients_facts(tmp_path):
    tags = {"RescaleSlope": 2, "RescaleIntercept": -5, "PatientSize": 1.8, "PatientWeight": 0, "NominalInterval": 800}
    voxels, scan = read(write(tmp_path, cine(VOXELS, **tags)))
    np.testing.assert_array_equal(voxels, 2 * VOXELS - 5)
    timing = {"heart_rate_bpm": 75, "rr_interval_ms": 800, "frame_ms": 42, "beat_share": 6 * 42 / 800}
    assert scan.facts == timing | {"height_cm": 180, "patient_id": "1.2.3", "series": "5"}


@pytest.mark.parametrize(
    ("tags", "sex", "age"),
    [
        ({"PatientSex": "F", "PatientAge": "054Y", "PatientBirthDate": "19500101"}, "F", 54),
        ({"PatientSex": "M", "PatientAge": "006M"}, "M", 0.5),
        ({"PatientSex": "O", "PatientBirthDate": "19700311"}, "O", 49),
        ({"PatientAge": "000Y", "PatientBirthDate": "19700310"}, None, 50),
        ({"PatientBirthDate": "20191228"}, None, 0.2),
        ({"PatientSex": "", "PatientBirthDate": "19000101"}, None, None),
        ({"PatientBirthDate": "20200310"}, None, None),
        ({"PatientBirthDate": "20210310"}, None, None),
    ],
    ids=str,
)
def test_sex_and_age(tmp_path, tags, sex, age):
    facts = read(write(tmp_path, cine(VOXELS[:1], StudyDate="20200310", **tags)))[1].facts
    assert (facts.get("sex"), facts.get("age_years")) == (sex, age)


@pytest.mark.parametrize(
    ("tags", "info", "used", "typed"),
    [
        ({"NominalInterval": 750, "HeartRate": 60}, "", 80, 60),
        ({"NominalInterval": 750}, "HeartRate: 60", 80, 60),
        ({"HeartRate": 72}, "HeartRate: 80", 80, 80),
    ],
    ids=str,
)
def test_a_typed_heart_rate_gives_way_to_a_measured_one(tmp_path, tags, info, used, typed):
    write(tmp_path, [image(VOXELS[t, 0], ORIGIN, 125 * t, **tags) for t in range(6)])
    (tmp_path / "Info.cfg").write_text(info)
    facts = read(tmp_path)[1].facts
    assert (facts["heart_rate_bpm"], facts["typed_heart_rate_bpm"]) == (used, typed)


@pytest.mark.parametrize(
    "tags", [{"NominalInterval": 900, "HeartRate": 50}, {"HeartRate": 67}, {"CardiacNumberOfImages": 20}], ids=str
)
@pytest.mark.parametrize(
    ("phases", "step_ms", "share"),
    [(range(3, 8), 45, 0.25), ((0, 1, 2, 18, 19), 45, 0.25), (range(0, 20, 4), 180, 1), (range(18), 45, 0.9)],
)
def test_a_cine_says_how_much_of_its_beat_it_holds(tmp_path, tags, phases, step_ms, share):
    facts = read(write(tmp_path, [image(VOXELS[t % 6, 0], ORIGIN, 45 * t, **tags) for t in phases]))[1].facts
    assert (facts["frame_ms"], facts["beat_share"]) == pytest.approx((step_ms, share), abs=0.01)


def test_patients_are_named_after_their_folders_and_series_are_accounted_for(tmp_path):
    write(tmp_path / "export" / "ann" / "sa_7", cine(VOXELS, study="1.1"))
    write(tmp_path / "export" / "bob" / "cine", cine(VOXELS, SeriesDescription="SA"))
    write(tmp_path / "export" / "bob" / "scout", other_series(np.random.default_rng(0))[1])
    write(tmp_path / "export" / "both", cine(VOXELS, study="1.4") + cine(VOXELS, study="1.5"))
    cases = {case["subject"]: case["source"] for case in survey(tmp_path).entries}
    assert sorted(cases) == ["ann", "bob", "both_study1", "both_study2"]
    assert cases["bob"].used == ("5 SA",)
    assert cases["bob"].left_out == ("1 (9 images: one frame, no heartbeat of five frames)",)


def test_bad_files_are_named(tmp_path):
    first, second, *_ = sorted(write(tmp_path / "cut", cine(VOXELS)).iterdir())
    first.write_bytes(first.read_bytes()[:-100])
    with refused(str(first), "cut short"):
        read(tmp_path / "cut")
    second.write_bytes(second.read_bytes()[:420])
    assert str(second) == survey(tmp_path / "cut").bad_files[0].path
    untimed = [image(VOXELS[t, z], position(z), None) for t in range(6) for z in range(5)]
    with refused("no trigger times"):
        read(write(tmp_path / "untimed", untimed))


@needs_data
def test_sunnybrook():
    voxels, scan = read(DATA / "sunnybrook" / "SCD0000301")
    assert voxels.shape == (20, 10, 256, 256)
    assert scan.grid.spacing_mm == pytest.approx((8, 1.2891, 1.2891), abs=0.01)
    assert (scan.flags, scan.facts["heart_rate_bpm"], scan.facts["patient_id"]) == ((), 65, "SCD0000301")
    assert scan.facts["frame_ms"] == pytest.approx(60_000 / 65 / 20, rel=0.01)
