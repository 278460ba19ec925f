import json
import shutil
import sysconfig
import time
from dataclasses import replace
from pathlib import Path

import highdicom as hd
import nibabel as nib
import nrrd
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code

from scripts.cli import main
from scripts.commands.export import export
from scripts.core.colours import COLOURS
from scripts.core.flags import Flag, Kind
from scripts.export.dicom import codes
from scripts.export.dicom.anonymous import anonymous_images
from scripts.export.dicom.comments import comments
from scripts.export.dicom.sources import source_image
from scripts.export.keys import Key, key_of
from scripts.scans import LoadScand
from scripts.scans.layouts import survey
from scripts.study import Study

from ..fixed import segment_fixed
from ..helpers import DATA, needs_data, refused, rows, segment, shell, table, voxels
from ..scans.dicoms import beating, cine, enhanced, item, write

PERSON = {"PatientName": "Müller^Jörg", "PatientID": "ID7781", "StudyDate": "20240229", "PatientBirthDate": "19510607"}
PERSON |= {"IssuerOfPatientID": "Spital Zürich", "StudyDescription": "Herz", "ClinicalTrialSubjectReadingID": "R-17"}
PERSON |= {"PatientSex": "F", "PatientAge": "072Y", "PatientSize": 1.6, "PatientWeight": 81}
PERSON |= dict.fromkeys(("ClinicalTrialSponsorName", "ClinicalTrialProtocolID", "ClinicalTrialProtocolName"), "Trial 9")
PERSON |= dict.fromkeys(("ClinicalTrialSiteID", "ClinicalTrialSiteName"), "Site 4")
KINDS = ("report", "seg_ed", "seg_es")
PROGRAMS = Path(sysconfig.get_path("scripts"))
TAGS = PERSON | {"SpecificCharacterSet": "ISO_IR 100", "FrameOfReferenceUID": "1.2.4", "SeriesDescription": "SA cine"}
TAGS["OtherPatientIDsSequence"] = [item(PatientID="ID55", IssuerOfPatientID="Klinik Süd", TypeOfPatientID="TEXT")]
needs_dcmqi = pytest.mark.skipif(not (PROGRAMS / "tid1500reader").exists(), reason="dcmqi is not installed")
needs_validator = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")


def errors(path):
    return [line for line in shell(["dciodvfy", path], errors="replace").stderr.splitlines() if "Error" in line]


def dcmqi(program, *arguments):
    shell([PROGRAMS / program, *arguments], check=True)


def read_by_dcmqi(report, folder):
    dcmqi("tid1500reader", "--inputDICOM", report, "--outputMetadata", folder / "read.json")
    return {x["TrackingIdentifier"]: x for x in json.loads((folder / "read.json").read_text())["Measurements"]}


def texts(dataset):
    return {str(element.value) for element in dataset.iterall() if element.VR != "SQ"}


@pytest.fixture(scope="module")
def exported(phantoms, tmp_path_factory):
    """`ann` has a series for each slice and a corrected mask, `bob` an enhanced file, and `carl` is NIfTI."""
    root = tmp_path_factory.mktemp("export")
    write(root / "scans" / "ann", cine(beating(), one_series=False, **TAGS))
    whole = enhanced(cine(beating(32)))
    with pydicom.config.disable_value_validation():
        whole.update(
            {"StudyInstanceUID": "1.2.9", "PatientSex": "U", "PatientBirthDate": "00000000", "StudyTime": "10:20:30"}
        )
    write(root / "scans" / "bob", [whole])
    shutil.copy(phantoms / "phantom006" / "phantom006_frame01.nii.gz", root / "scans" / "carl.nii.gz")
    segment_fixed(root / "scans", root / "out")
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


@needs_dcmqi
def test_dcmqi_reads_the_tables_numbers_with_their_intervals_and_sites(exported, tmp_path):
    groups, row = read_by_dcmqi(exported / "dicom" / "ann_report.dcm", tmp_path), table(exported / "out")["ann"]
    found = {x["quantity"]["CodeValue"]: x for group in groups.values() for x in group["measurementItems"]}
    for code, column, unit in (
        ("8821-1", "lv_edv_ml", "ml"),
        ("8811-2", "lv_ef_percent", "%"),
        ("277381004", "lv_sv_ml_m2", "ml/m2"),
        ("429619008", "rv_sv_ml_m2", "ml/m2"),
        ("8277-6", "bsa_m2", "m2"),
    ):
        assert (float(found[code]["value"]), found[code]["units"]["CodeValue"]) == (float(row[column]), unit)
    walls = [x for x in rows(exported / "out" / "segments.csv") if x["subject"] == "ann"]
    for phase in ("ED", "ES"):
        own = [groups[f"Wall {phase}, segment {x['segment']}"] for x in walls]
        assert [float(x["measurementItems"][0]["value"]) for x in own] == [
            float(x[f"thickness_{phase.lower()}_mm"]) for x in walls
        ]
        assert own[1]["FindingSite"]["CodeMeaning"] == "left ventricle basal anteroseptal segment"
    groups, row = read_by_dcmqi(exported / "dicom" / "bob_report.dcm", tmp_path), table(exported / "out")["bob"]
    properties = groups["LV function"]["measurementItems"][0]["measurementNumProperties"]
    value, low, high = (float(row[f"lv_edv_ml{end}"]) for end in ("", "_low", "_high"))
    assert [float(x["numPropertyValue"]) for x in properties] == pytest.approx([value - low, high - value, low, high])


@needs_dcmqi
def test_dcmqi_reads_the_segments_with_their_colours(exported, tmp_path):
    dcmqi("segimage2itkimage", "--inputDICOM", exported / "dicom" / "ann_seg_ed.dcm", "--outputDirectory", tmp_path)
    segments = [x for [x] in json.loads((tmp_path / "meta.json").read_text())["segmentAttributes"]]
    mask = voxels(exported / "out" / "ann_seg.nii.gz")[..., int(table(exported / "out")["ann"]["ed_frame"]) - 1]
    assert [x["SegmentLabel"] for x in segments] == ["RV", "MYO", "LV"]
    for value, own in enumerate(segments, 1):
        assert own["recommendedDisplayRGBValue"] == pytest.approx(COLOURS[own["SegmentLabel"]], abs=1)
        assert np.count_nonzero(nrrd.read(str(tmp_path / f"{value}.nrrd"))[0]) == (mask == value).sum()


def test_the_report_says_what_was_edited(exported):
    report = pydicom.dcmread(exported / "dicom" / "ann_report.dcm")
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    assert {"Edited: RV in slice 2 of frame 1-6", "For Research"} <= texts(report)
    assert "corrected" in report.SeriesDescription
    assert "automatic" in pydicom.dcmread(exported / "dicom" / "bob_report.dcm").SeriesDescription


def test_the_whole_identity_is_carried_over_but_for_values_that_cannot_be(exported):
    for kind in KINDS:
        ann, bob = (pydicom.dcmread(exported / "dicom" / f"{name}_{kind}.dcm") for name in ("ann", "bob"))
        assert {key: ann.get(key) for key in PERSON} == PERSON
        assert ann.OtherPatientIDsSequence[0].IssuerOfPatientID == "Klinik Süd"
        assert (bob.PatientSex, bob.PatientBirthDate, bob.StudyTime) == ("", "", "102030")


def test_exports_follow_a_valve_a_corrected_name_and_an_exclusion(trained, tmp_path):
    scans = write(tmp_path / "bob", [whole := enhanced(cine(beating()))])
    out = segment(scans, tmp_path / "out", trained)

    def written():
        return list(map(pydicom.dcmread, export(out)))

    def changed(first, second):
        return [a.SOPInstanceUID != b.SOPInstanceUID for a, b in zip(first, second, strict=True)]

    first = written()
    mask = nib.load(out / "bob_seg.nii.gz")
    x, y = np.argwhere(mask.get_fdata()[:, :, 1, int(table(out)["bob"]["es_frame"]) - 1] == 3).mean(axis=0)
    points = nib.affines.apply_affine(mask.affine, [(x - 4, y, 1.5), (x + 4, y, 1.5), (x, y + 4, 1.5)])
    valve = ["--valve", "LV", "--frame", "ES", "--points", ";".join(",".join(map(str, point)) for point in points)]
    main(["correct", str(out), "bob", *valve, "--reader", "Dr Öz"])
    second = written()
    assert {"Reader: Dr Öz", "Edited: LV valve of frame 4"} <= texts(second[2])
    ml = [hd.seg.Segmentation.from_dataset(own[1]).get_volume().array[..., 2].sum() * 0.036 for own in (first, second)]
    assert ml[0] * 0.8 > ml[1] == pytest.approx(float(table(out)["bob"]["lv_esv_ml"]), rel=0.05)
    assert changed(first, second) == [False, True, True] and written() == second
    assert (second[1].SeriesDate, second[1].SeriesTime) > (first[1].SeriesDate, first[1].SeriesTime)
    [series] = second[2].PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first[2].SOPInstanceUID
    whole.PatientName = "Right^Name"
    whole.save_as(scans / "IM0", enforce_file_format=True)
    assert changed(second, written()) == [True] * 3
    main(["correct", str(out), "bob", "--exclude", "motion"])
    assert written() == list((out / "dicom").iterdir()) == []


def test_an_export_replaces_and_deletes_only_its_own_files(exported, tmp_path):
    out, target = shutil.copytree(exported / "out", tmp_path / "out"), tmp_path / "dicom"
    target.mkdir()
    shutil.copy(exported / "dicom" / "ann_report.dcm", target / "bob_report.dcm")  # another study's bob
    (target / "ann_seg_ed.dcm").write_text("saved by a viewer")
    before = {path: path.read_bytes() for path in target.iterdir()}
    shutil.copy(exported / "dicom" / "bob_seg_ed.dcm", target)
    with refused("bob_report.dcm is no export of this study"):
        export(out, target)
    main(["correct", str(out), "bob", "--exclude", "motion"])
    (out / "ann_record.json").write_text("{")
    with refused("ann_record.json"):
        export(out, target)
    assert {path: path.read_bytes() for path in target.iterdir()} == before


def test_one_subject_never_stops_the_rest(exported, tmp_path, monkeypatch):
    def odd(frame):
        return 1 / 0 if "ann" in Path(frame.path).parts else source_image(frame)

    monkeypatch.setattr("scripts.export.dicom.export.source_image", odd)
    with refused("ann: cannot be written as DICOM"):
        export(exported / "out", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"bob_{kind}.dcm" for kind in KINDS]
    for path in tmp_path.iterdir():  # the same results have the same UIDs in any folder
        assert pydicom.dcmread(path).SOPInstanceUID == pydicom.dcmread(exported / "dicom" / path.name).SOPInstanceUID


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


@pytest.fixture(scope="module")
def anonymous(exported):
    """Each subject's files, by its name."""
    files = export(exported / "out", exported / "anonymous", anonymous=True)
    key = key_of(Study(exported / "out"))
    return {name: [x for x in files if x.name.startswith(key.pseudonym(name))] for name in ("ann", "bob")}


@pytest.mark.parametrize("name", ["ann", "bob"])
def test_an_anonymous_export_has_no_text_date_or_uid_of_its_images(exported, anonymous, name):
    elements = (x for path in (exported / "scans" / name).iterdir() for x in pydicom.dcmread(path).iterall())
    secrets = {str(x.value) for x in elements if x.VR in ("PN", "LO", "SH", "DA", "TM", "UI") and x.value}
    secrets = {text for text in secrets if not text.startswith("1.2.840.10008")} | {time.strftime("%Y%m%d")}
    assert len(anonymous[name]) == 36 + 3
    for path in anonymous[name]:
        dataset = pydicom.dcmread(path)
        assert dataset.PatientIdentityRemoved == "YES"
        assert dataset.LongitudinalTemporalInformationModified == "REMOVED"
        # The basic profile, clean descriptors, clean structured content, and the patient's characteristics.
        methods = [code.CodeValue for code in dataset.DeidentificationMethodCodeSequence]
        assert methods == ["113100", "113105", "113104", "113108"]
        words = [text for text in texts(dataset) if not text.startswith(("2.25.", "1.2.840.10008", "b'", 'b"'))]
        assert [text for text in words if any(secret in text for secret in secrets)] == []


@pytest.mark.parametrize("name", ["ann", "bob"])
def test_an_anonymous_export_is_a_labelled_cine_by_itself(exported, anonymous, tmp_path, name):
    datasets = [pydicom.dcmread(shutil.copy(path, tmp_path)) for path in anonymous[name]]
    referred = {x.value for own in datasets for x in own.iterall() if x.keyword == "ReferencedSOPInstanceUID"}
    assert len(referred) > 12 and referred < {own.SOPInstanceUID for own in datasets}
    assert len({(own.PatientID, own.StudyInstanceUID) for own in datasets}) == 1
    scan = LoadScand("RV,MYO,LV").read(survey(tmp_path).entries[0])
    for kind, own in (("image", scan.voxels), ("seg", scan.label.values)):
        path = exported / "out" / f"{name}_{kind}.nii.gz"
        np.testing.assert_array_equal(own, scan.grid.to_stack(voxels(path))[list(scan.frames)])
    np.testing.assert_allclose(scan.grid.header.get_best_affine(), nib.load(path).affine, atol=1e-3)


@needs_validator
def test_an_anonymous_export_is_valid(anonymous):
    assert [line for files in anonymous.values() for path in files[-4:] for line in errors(path)] == []


def test_anonymous_uids_are_the_same_only_with_the_same_key(exported, anonymous, tmp_path):
    def uids(files):
        elements = (x for path in files[-4:] for x in pydicom.dcmread(path).iterall())
        return {x.value for x in elements if x.VR == "UI" and x.value.startswith("2.25.")}

    out = shutil.copytree(exported / "out", tmp_path / "out", ignore=shutil.ignore_patterns("ann_*"))
    images = anonymous_images(survey(exported / "scans" / "bob").entries[0]["source"], key_of(Study(out)))
    assert [*images.values()][-1].SOPInstanceUID in uids(anonymous["bob"])
    (out / ".key").unlink()
    assert len(uids(export(out, tmp_path / "other", anonymous=True)) & uids(anonymous["bob"])) == 1  # uavit's own


def test_an_anonymous_report_has_no_users_words(exported):
    subject = Study(exported / "out").subjects().by_name["bob"]
    flag = Flag(Kind.RENAMED, values={"name": "Smith"})
    cells = {"flags": [str(flag)], "reader": "Dr Öz", "accepted": "2024-03-01", "calibration": "site Bern: 9"}
    subject = replace(subject, records=[replace(subject.records[0], flags=(flag,))], row=subject.row | cells)
    named, bare = (" ".join(comments(subject, anonymous)) for anonymous in (False, True))
    assert all(word in named and word not in bare for word in ("Smith", "Öz", "2024", "Bern"))
    assert "which has a result too" in bare


def test_anonymous_files_never_share_a_folder_with_others(exported, anonymous):
    for folder, asked in (("dicom", True), ("anonymous", False)):
        with refused("choose another --output_dir"):
            export(exported / "out", exported / folder, anonymous=asked)


def test_a_sex_of_several_values_is_left_blank(tmp_path):
    [entry] = survey(write(tmp_path, cine(beating(), PatientSex=["M", "F"]))).entries
    assert not source_image(entry["source"].slices[0].frames[0]).PatientSex


def test_burnt_in_text_is_not_called_anonymous(tmp_path):
    write(tmp_path, cine(beating()[..., :16, :16], BurnedInAnnotation="YES"))
    with refused("burnt"):
        anonymous_images(survey(tmp_path).entries[0]["source"], Key(b""))


@needs_data
@needs_dcmqi
@needs_validator
@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_sunnybrooks_own_uids_are_kept(trained, tmp_path):
    main(["export", str(segment(DATA / "sunnybrook" / "SCD0000301", tmp_path, trained))])
    own = {pydicom.dcmread(path).SOPInstanceUID for path in (DATA / "sunnybrook" / "SCD0000301").iterdir()}
    [series] = pydicom.dcmread(tmp_path / "dicom" / "SCD0000301_seg_ed.dcm").ReferencedSeriesSequence
    assert own > {item.ReferencedSOPInstanceUID for item in series.ReferencedInstanceSequence} > set()
    found = [line for path in (tmp_path / "dicom").iterdir() for line in errors(path)]
    assert [line for line in found if "<2.16.124.113543" not in line and "contains invalid data" not in line] == []
    assert "LV function" in read_by_dcmqi(tmp_path / "dicom" / "SCD0000301_report.dcm", tmp_path)
