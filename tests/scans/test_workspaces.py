"""cvi42's contours as labels."""

import zipfile

import numpy as np
import pydicom
import pytest
from matplotlib.path import Path as Outline

from scripts.commands.measure import measure_masks
from scripts.core.anatomy import LV, MYO, RV
from scripts.core.flags import Kind
from scripts.measures.cardiac.shapes import ring_flags
from scripts.scans import check_scans, split_scans
from scripts.scans.entries import EntryReader
from scripts.scans.formats import cvi42
from scripts.scans.layouts import find_scans, survey
from scripts.scans.masks import find_masks, read_mask
from scripts.scans.workspaces import filled

from ..helpers import DATA, needs_data, refused, table
from .dicoms import cine, enhanced, write
from .workspaces import sunnybrook_contours, workspace

FRAMES, SIZE = 6, (24, 20)  # columns, rows
VOXELS = np.random.default_rng(0).integers(0, 999, (FRAMES, 3, *SIZE[::-1]))


def box(left, top, right, bottom):
    """Around these pixels, the last ones included."""
    return [(left - 0.5, top - 0.5), (right + 0.5, top - 0.5), (right + 0.5, bottom + 0.5), (left - 0.5, bottom + 0.5)]


ED = {
    "saendocardialContour": box(12, 6, 16, 9),
    "saepicardialContour": box(10, 4, 18, 11),
    "sarvendocardialContour": box(3, 5, 11, 8),
}
ES = {"saendocardialOpenContour": box(13, 7, 15, 8)}
EXPECTED = np.zeros(VOXELS.shape, np.uint8)
EXPECTED[0, :, 5:9, 3:12], EXPECTED[0, :, 4:12, 10:19], EXPECTED[0, :, 6:10, 12:17] = RV, MYO, LV
EXPECTED[3, :, 7:9, 13:16] = LV


def drawn(images):
    return {x.SOPInstanceUID: contours for t, contours in ((0, ED), (3, ES)) for x in images[t::FRAMES]}


@pytest.fixture
def images(tmp_path):
    write(tmp_path / "ann", images := cine(VOXELS))
    return images


def measured(folder, order="RV,MYO,LV"):
    [entry], faults = find_masks(folder)
    assert not faults
    scan, mask = read_mask(entry, order)
    return scan, scan.grid.to_file(mask).T


@pytest.mark.parametrize(("name", "subpixels"), [("ann/a.cvi42wsx", 4), ("read/by/bob.CVI42WSX", 2), ("a.xml", 4)])
def test_a_workspace_anywhere_labels_the_images_that_it_names(images, tmp_path, name, subpixels):
    workspace(tmp_path / name, drawn(images), size=SIZE, subpixels=subpixels)
    scan, mask = measured(tmp_path)
    assert (scan.subject, scan.flags) == ("ann", ())
    np.testing.assert_array_equal(mask, EXPECTED)
    np.testing.assert_array_equal(measured(tmp_path, "Myocardium")[1], EXPECTED == MYO)


def test_what_measure_writes_beside_the_images_is_no_scan_and_no_label(images, tmp_path):
    study = drawn(images) | {x.SOPInstanceUID: {"saendocardialContour": box(9, 5, 14, 10)} for x in images[3::FRAMES]}
    workspace(tmp_path / "a.cvi42wsx", study, size=SIZE)
    measure_masks(tmp_path)
    [row] = table(tmp_path).values()
    voxel_ml = 2.0 * 1.8 * 10 / 1000
    assert float(row["lv_edv_ml"]) == pytest.approx(3 * 36 * voxel_ml, abs=0.01)
    split = split_scans(tmp_path)
    assert (len(split.labeled), split.unlabeled, split.faults) == (1, [], [])


def test_cavities_with_no_wall_may_be_a_short_axis_heart():
    cavity = filled(np.array(box(5, 5, 14, 14)), (20, 20))
    assert ring_flags(np.stack([cavity * LV] * 3), (10, 2, 2)) == []


def test_frames_of_one_file_in_a_zip(tmp_path):
    write(tmp_path / "ann", [whole := enhanced(cine(VOXELS))])
    study = {f"{whole.SOPInstanceUID}multi{FRAMES * z + t}": own for z in range(3) for t, own in ((0, ED), (3, ES))}
    workspace(tmp_path / "ann" / "a.cvi42wsx", study, size=SIZE)
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for path in (tmp_path / "ann").iterdir():
            archive.write(path, path.name)
    np.testing.assert_array_equal(measured(tmp_path / "export.zip")[1], EXPECTED)


def test_a_frame_with_no_epicardium_says_nothing_of_the_wall(images, tmp_path, said):
    study = drawn(images) | {x.SOPInstanceUID: {"saendocardialContour": box(5, 5, 16, 12)} for x in images[3::FRAMES]}
    workspace(tmp_path / "a.cvi42wsx", study, size=SIZE)
    check_scans(tmp_path)
    assert "surround" not in said.text
    scan = EntryReader().read(split_scans(tmp_path).labeled[0])
    assert scan.frames == (0, 3)
    assert [scan.label.labelled_in(frame) for frame in (0, 1)] == [("RV", "MYO", "LV"), ("LV",)]
    assert "label_source" not in split_scans(tmp_path, labeled_patients=0).unlabeled[0]


def test_each_study_of_a_workspace_finds_its_cine_or_is_named(images, tmp_path):
    write(tmp_path / "bob", others := cine(VOXELS + 1, study="1.2.9"))
    path = workspace(tmp_path / "all.cvi42wsx", drawn(images), drawn(others), {"1.2.99": ED}, size=SIZE)
    entries, [fault] = find_masks(tmp_path)
    assert [(entry["subject"], read_mask(entry)[0].flags) for entry in entries] == [("ann", ()), ("bob", ())]
    assert fault.path == str(path) and "3 on images that are missing" in fault.cause


def test_contours_that_are_not_used_are_named(images, tmp_path, said):
    study = drawn(images) | {"1.2.99": ES}
    more = dict.fromkeys(("sapapilMuscContour", "sapapilMuscContour0001", "laendocardialContour"), box(13, 7, 14, 8))
    study[images[0].SOPInstanceUID] = ED | more | {"saendocardialOpenContour": box(1, 1, 2, 2)}
    workspace(tmp_path / "a.cvi42wsx", study, size=SIZE)
    scan, mask = measured(tmp_path)
    np.testing.assert_array_equal(mask, EXPECTED)
    assert "2 sapapilMuscContour, 1 laendocardialContour, 1 saendocardialOpenContour" in said.text
    assert [flag.kind for flag in scan.flags] == [Kind.LABEL_IN_DOUBT] and "1 on images that" in str(scan.flags[0])
    assert "Hidden" not in said.text


def test_contours_on_another_series_cast_no_doubt_on_the_cines(images, tmp_path, said):
    late = cine(VOXELS[:1], SeriesNumber=9, SeriesInstanceUID="1.2.3.9", InversionTime=300)
    write(tmp_path / "ann", late)
    workspace(tmp_path / "a.cvi42wsx", drawn(images) | {late[0].SOPInstanceUID: ED}, size=SIZE)
    assert measured(tmp_path)[0].flags == () and "not used: 3 on series 9" in said.text


def test_a_second_workspace_is_a_copy_or_a_fault(images, tmp_path):
    for name in "ab":
        workspace(tmp_path / f"{name}.cvi42wsx", drawn(images), size=SIZE)
    assert not split_scans(tmp_path).faults
    workspace(tmp_path / "b.cvi42wsx", {images[0].SOPInstanceUID: ES}, size=SIZE)
    assert "two labels" in split_scans(tmp_path).faults[0].cause


LAUGHS = '<!DOCTYPE Workspace [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;">]>'
DAMAGE = {
    "cut short": lambda text: text[:-40],
    "damaged or": lambda text: "",
    "XML entities": lambda text: text.replace("<!DOCTYPE Workspace>", LAUGHS),
    "valid numbers": lambda text: text.replace("<Point:x>46<", "<Point:x>nan<"),
    "lacks valid": lambda text: text.replace('"SubpixelResolution">4', '"SubpixelResolution">0'),
    "no workspace": lambda text: text.replace("StudyMapStates", "Other"),
    "oversize": lambda text: text + " " * 2**20,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_bad_workspace_is_named_and_stops_no_segmenting(images, tmp_path, monkeypatch, cause):
    monkeypatch.setattr(cvi42, "MOST_BYTES", 2**20)
    path = workspace(tmp_path / "a.cvi42wsx", drawn(images), size=SIZE)
    path.write_text(DAMAGE[cause](path.read_text()))
    [fault] = split_scans(tmp_path).faults
    assert fault.path == str(path) and cause in fault.cause
    assert [entry["subject"] for entry in find_scans(tmp_path)] == ["ann"]


def test_images_of_another_size_are_refused(images, tmp_path):
    workspace(tmp_path / "a.cvi42wsx", drawn(images), size=SIZE[::-1])
    with refused("a.cvi42wsx", "20 x 24", "24 x 20"):
        measured(tmp_path)


def test_formats_that_are_not_read_are_named_as_contours(images, tmp_path, said):
    (tmp_path / "a.cvi42ws").write_bytes(b"\0\1")
    other = pydicom.Dataset()
    other.update({"SOPClassUID": pydicom.uid.RTStructureSetStorage, "SOPInstanceUID": "1.2.8", "Modality": "RTSTRUCT"})
    other.StudyInstanceUID, other.ROIContourSequence = "1.2.3", []
    other.save_as(tmp_path / "rs.dcm", implicit_vr=True, little_endian=True, enforce_file_format=True)
    survey(tmp_path)
    assert "a.cvi42ws: the contours" in said.text and "rs.dcm: contours in an RT Structure Set" in said.text


@pytest.mark.parametrize("seed", range(5))
def test_a_filled_polygon_has_its_area_and_the_pixels_within_it(seed):
    rng = np.random.default_rng(seed)
    angles, radii = np.linspace(0, 2 * np.pi, 12, endpoint=False), rng.uniform(8, 14, 12)
    points = rng.uniform(16, 22, 2) + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    region = filled(points, (40, 44))
    assert region.sum() == round((radii * np.roll(radii, 1)).sum() * np.sin(angles[1]) / 2)
    within = Outline(points).contains_points(np.indices((40, 44))[::-1].reshape(2, -1).T).reshape(40, 44)
    assert (region ^ within).sum() < 0.03 * within.sum()


@needs_data
def test_sunnybrooks_volumes_are_the_polygons_own(tmp_path):
    folder = DATA / "sunnybrook" / "SCD0000301"
    (tmp_path / "ann").symlink_to(folder)
    with pydicom.config.disable_value_validation():
        study = {
            pydicom.dcmread(folder / f"{number}.dcm", stop_before_pixels=True).SOPInstanceUID: contours
            for number, contours in sunnybrook_contours(folder).items()
        }
    workspace(tmp_path / "a.cvi42wsx", study, size=(256, 256))
    scan, mask = measured(tmp_path)
    volumes_ml = (mask == LV).sum(axis=(1, 2, 3)) * np.prod(scan.grid.spacing_mm) / 1000
    assert volumes_ml[[19, 6]] == pytest.approx([229.7, 179.6], rel=0.005)
