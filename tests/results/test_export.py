import gzip
import shutil

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code

from scripts.cli import main
from scripts.results.dicom import codes
from scripts.scans import LoadScand
from scripts.scans.layouts import survey

from ..helpers import DATA, needs_data, refused, rows, segment, shell, table, voxels
from ..scans.dicoms import beating, cine, enhanced, write

PERSON = {"PatientName": "Müller^Jörg", "PatientID": "ID7781", "StudyDate": "20240229", "PatientBirthDate": "19510607"}
TAGS = PERSON | {"SpecificCharacterSet": "ISO_IR 100", "FrameOfReferenceUID": "1.2.4", "SeriesDescription": "SA cine"}
needs_validator = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")


def errors(path):
    return [line for line in shell(["dciodvfy", path], errors="replace").stderr.splitlines() if "Error" in line]


@pytest.fixture(scope="module")
def exported(trained, phantoms, tmp_path_factory):
    """`ann` has a series for each slice and a corrected mask, `bob` an enhanced file, and `carl` is NIfTI."""
    root = tmp_path_factory.mktemp("export")
    write(root / "scans" / "ann", cine(beating(), one_series=False, **TAGS))
    whole = enhanced(cine(beating(32)))
    whole.StudyInstanceUID = "1.2.9"
    write(root / "scans" / "bob", [whole])
    shutil.copy(phantoms / "phantom006" / "phantom006_frame01.nii.gz", root / "scans" / "carl.nii.gz")
    segment(root / "scans", root / "out", trained)
    main(["correct", str(root / "out"), "ann", "--remove", "RV", "--slice", "2"])
    main(["export", str(root / "out"), "--output_dir", str(root / "dicom")])
    return root


def test_a_row_says_whose_it_is_and_the_files_have_the_time_step(exported):
    row = table(exported / "out")["ann"]
    assert (row["patient_id"], row["study_date"], row["model"][:7]) == ("ID7781", "2024-02-29", "sha256:")
    assert row["series"].startswith("5 SA cine; 6 SA cine")
    for kind in ("seg", "image", "uncertainty"):
        header = nib.load(exported / "out" / f"ann_{kind}.nii.gz").header
        assert (header.get_zooms()[3], header.get_xyzt_units()) == (42.5, ("mm", "msec"))


@needs_validator
def test_only_dicom_results_are_written_and_they_are_valid(exported):
    files = sorted((exported / "dicom").iterdir())
    assert [x.name for x in files] == [f"{a}_{b}.dcm" for a in ("ann", "bob") for b in ("report", "seg_ed", "seg_es")]
    assert [line for path in files for line in errors(path)] == []


@pytest.mark.parametrize("phase", ["ed", "es"])
def test_each_corrected_pixel_lies_on_its_own_image(exported, phase):
    drawn, frame = hd.seg.segread(exported / "dicom" / f"ann_seg_{phase}.dcm"), table(exported / "out")["ann"]
    frame = int(frame[f"{phase}_frame"]) - 1
    images = [pydicom.dcmread(path) for path in (exported / "scans" / "ann").iterdir()]
    uids = [next(x for x in images if np.array_equal(x.pixel_array, own)).SOPInstanceUID for own in beating()[frame]]
    theirs = drawn.get_pixels_by_source_instance(uids, combine_segments=True, assert_missing_frames_are_empty=True)
    np.testing.assert_array_equal(theirs, voxels(exported / "out" / "ann_seg.nii.gz")[..., frame].T)
    assert (theirs[2] == 1).any() and not (theirs[1] == 1).any()
    assert (drawn.PatientName, drawn.StudyInstanceUID, drawn.ContentQualification) == (
        "Müller^Jörg",
        "1.2.3",
        "RESEARCH",
    )
    assert drawn.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"


def test_the_report_has_the_tables_numbers(exported):
    report, row = hd.sr.srread(exported / "dicom" / "ann_report.dcm"), table(exported / "out")["ann"]
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    found = [m for group in report.content.get_image_measurement_groups() for m in group.get_measurements()]
    values = {m.name.value: (m.value, m.unit.value) for m in found}
    for code, column, unit in (("8821-1", "lv_edv_ml", "ml"), ("8811-2", "lv_ef_percent", "%")):
        assert values[code] == (float(row[column]), unit)
    walls = {m.finding_sites[0].value.meaning: m.value for m in reversed(found) if m.finding_sites}
    second = next(x for x in rows(exported / "out" / "segments.csv") if (x["subject"], x["segment"]) == ("ann", "2"))
    assert walls["left ventricle basal anteroseptal segment"] == float(second["thickness_ed_mm"])
    texts = [str(element.value) for element in report.iterall() if element.VR != "SQ"]
    assert {"Edited: RV in slice 2 of frame 1-6", "For Research"} <= set(texts)


def test_the_codes_are_the_standards():
    schemes = {name: getattr(standard, name) for name in ("SCT", "LN", "DCM")}
    known = {(x.value, x.scheme_designator): x for own in schemes.values() for x in own.concepts.values()}
    for code in (*codes.MEASUREMENTS.values(), *codes.STRUCTURES.values(), *codes.PHASES.values()):
        assert isinstance(known[code.value, code.scheme_designator], Code)
    assert [known[x.value, "SCT"].meaning.lower() for x in codes.SEGMENTS] == [x.meaning for x in codes.SEGMENTS]


@pytest.mark.parametrize("name", ["ann", "bob"])
def test_a_segmentation_in_a_study_is_its_cines_label(exported, tmp_path, name):
    study = shutil.copytree(exported / "scans" / name, tmp_path / name)
    for path in (exported / "dicom").glob(f"{name}_*"):
        shutil.copy(path, study)
    [entry] = survey(study).entries
    scan, row = LoadScand("RV,MYO,LV").read(entry), table(exported / "out")[name]
    assert scan.frames == tuple(sorted(int(row[f"{phase}_frame"]) - 1 for phase in ("ed", "es")))
    stored = scan.grid.to_stack(voxels(exported / "out" / f"{name}_seg.nii.gz"))
    np.testing.assert_array_equal(scan.label.values, stored[list(scan.frames)])


def test_another_tools_segmentation_is_a_label_too(tmp_path):
    images = cine(
        beating(), **TAGS, PatientSex="", AccessionNumber="", StudyID="", StudyTime="", ReferringPhysicianName=""
    )
    mask = np.zeros((6, 112, 128), np.uint8)
    mask[:, 30:50, 40:70], mask[:, 35:45, 50:60] = 1, 2
    kinds = {"Segment_1": Code("49848007", "SCT", "Myocardium"), "LV": codes.STRUCTURES["LV"]}
    segments = [hd.seg.SegmentDescription(n, x, codes.TISSUE, kinds[x], "MANUAL") for n, x in enumerate(kinds, 1)]
    for image in images:
        image.file_meta.MediaStorageSOPClassUID = image.SOPClassUID
    other = hd.seg.Segmentation(images[2::6], mask, "FRACTIONAL", segments, "1.7", 7, "1.8", 1, "A", "B", "1", "1")
    other.save_as(write(tmp_path, images) / "drawn")
    scan = LoadScand("MYO,LV").read(survey(tmp_path).entries[0])
    assert scan.frames == (2,)
    np.testing.assert_array_equal(scan.grid.one_frame().to_file(scan.label.values).T, mask)


def test_images_that_changed_are_not_exported_on(exported, trained, tmp_path):
    segment(write(tmp_path / "ann", cine(beating())), tmp_path / "out", trained)
    shutil.rmtree(tmp_path / "ann")
    write(tmp_path / "ann", cine(beating(33)))
    with refused("ann", "have changed"):
        main(["export", str(tmp_path / "out")])


def test_a_frame_from_another_file_is_not_exported_as_the_cines(phantoms, trained, tmp_path):
    scans = write(tmp_path / "scans" / "ann", cine(beating()))
    shutil.copy(phantoms / "phantom006" / "phantom006_frame08.nii.gz", scans / "ann_ES.nii.gz")
    assert set(table(segment(scans.parent, tmp_path / "out", trained))) == {"ann", "ann_2"}
    main(["export", str(tmp_path / "out")])
    assert len(list((tmp_path / "out" / "dicom").iterdir())) == 3


def test_nothing_anonymous_says_whose_it_is(exported, trained, tmp_path):
    scans = shutil.copytree(exported / "scans" / "ann", tmp_path / "Zwerg" / "Rumpel")
    (scans.parent / "Rumpel2.nii").write_text("?")
    with refused("Rumpel2.nii"):
        segment(scans.parent, tmp_path / "out", trained, anonymous=True)
    main(["export", str(exported / "out"), "--output_dir", str(tmp_path / "out" / "dicom"), "--anonymous"])
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert len(table(tmp_path / "out")) == 2 and len(files) > 15
    for path in files:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for word in ("Zwerg", "Rumpel", "ller^J", "ID7781", "20240229", "2024-02-29", "19510607"):
            assert word.encode() not in content + path.name.encode(), path


@needs_data
@needs_validator
@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_sunnybrooks_own_uids_are_kept(trained, tmp_path):
    main(["export", str(segment(DATA / "sunnybrook" / "SCD0000301", tmp_path, trained))])
    own = {pydicom.dcmread(path).SOPInstanceUID for path in (DATA / "sunnybrook" / "SCD0000301").iterdir()}
    [series] = pydicom.dcmread(tmp_path / "dicom" / "SCD0000301_seg_ed.dcm").ReferencedSeriesSequence
    assert own > {item.ReferencedSOPInstanceUID for item in series.ReferencedInstanceSequence} > set()
    found = [line for path in (tmp_path / "dicom").iterdir() for line in errors(path)]
    assert [line for line in found if "<2.16.124.113543" not in line and "contains invalid data" not in line] == []
