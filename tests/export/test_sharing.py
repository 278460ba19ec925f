"""A shared copy is a results folder with the same numbers, and no byte of it says whose they are."""

import base64
import gzip
import hashlib
import io
import json
import re
import shutil
import time
import zipfile
from dataclasses import fields

import nibabel as nib
import numpy as np
import pytest

from scripts.cli import main
from scripts.commands.correct import correct
from scripts.export.anonymous import OPEN_DECISIONS, OPEN_FIELDS, OPEN_OF_A_STEP
from scripts.export.keys import Key
from scripts.measures.record import Record
from scripts.study import Study
from scripts.study.log import Decisions, Step

from ..fixed import segment_fixed
from ..helpers import ROOT, refused, rows, save, table, voxels
from ..phantoms import phantom
from ..review.serving import review_client
from ..scans.dicoms import LONG_AXIS, SHORT_AXIS, beating, cine, image, position, write

UID = "1.2.826.1709164800"
SECRETS = ("Zwerg", "Rumpel", "Hidden^", "ID7781", "20240229", "2024-02-29", "1709164800", "MYOCARDITIS", "Gothel")
OF_A_PERSON = {"subject", "patient_id", "study_date", "series", "accepted", "reader", "excluded", "calibration"}
OF_A_PERSON |= {"patient", "group", "sex", "age_years"}


def _write_scans(scans):
    tags = {"PatientID": "ID7781", "StudyDate": "20240229", "SeriesDescription": "Rumpel sax", "study": UID}
    frames = beating()
    corner = position(2) + frames.shape[2] * np.subtract(SHORT_AXIS[3:], LONG_AXIS[3:])  # so that their middles meet
    view = [image(frame[2], corner, 40 * n, 7, orientation=LONG_AXIS, **tags) for n, frame in enumerate(frames)]
    lost = image(frames[0, 0], position(0), 0, 5, **tags)
    del lost.ImagePositionPatient  # its flag names the series
    write(scans / "Zwerg", [*cine(frames, **tags), *view, lost])
    (scans / "Rumpel").mkdir()
    (scans / "Rumpel" / "Info.cfg").write_text("Group: MYOCARDITIS\nHeight: 180\nWeight: 80")
    for number, contraction in ((1, 0), (8, 1)):
        scan = nib.Nifti1Image(phantom(32, contraction)[0], np.diag([2.0, 2.0, 10.0, 1.0]))
        for field in ("descrip", "aux_file", "db_name", "data_type", "intent_name"):
            scan.header[field] = b"Rumpel"
        scan.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"ID7781"))
        nib.save(scan, scans / "Rumpel" / f"Rumpel_frame0{number}.nii")
    for name in ("Gothel.nii", "Hansel.nii"):
        (scans / name).write_text("?")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Holds `out`, in which an identifier lies wherever one can, and its `copy`."""
    root = tmp_path_factory.mktemp("Zwerg")
    _write_scans(root / "scans")
    with refused("Gothel.nii"):
        segment_fixed(root / "scans", out := root / "out")
    errors = {"lv_edv_ml": {"patients": 12, "bias": 0.5, "half_width": 2.0}}
    site = {"name": "St Gothel", "reference": "labels", "patients": 12, "errors": errors, "largest_doubt": 0.9}
    calibration = {"coverage": 0.9, "patients": 10, "widths": {}, "high_doubt": 0.9, "site": site}
    for result in Study(out).results():
        Study(out).update(result.with_record(calibration=calibration))
    mask = voxels(out / "Zwerg_seg.nii.gz")[..., 0]
    to_mm = nib.load(out / "Zwerg_seg.nii.gz").affine
    middle = np.argwhere(mask[..., 1] == 3).mean(axis=0)
    ring = nib.affines.apply_affine(to_mm, [[*middle + step, 1.2] for step in ((8, 0), (0, 8), (-8, 0))])
    correct(out, "Zwerg", valve="LV", frame=1, points=ring.tolist(), reader="Dr Gothel")
    correct(out, "Zwerg", remove="RV", slice=2, accept=True, reader="Dr Gothel")
    correct(out, "Rumpel", remove="RV", slice=2, exclude="Rumpel has MYOCARDITIS")
    correct(out, "Rumpel", remove="RV", slice=3)
    correct(out, "Rumpel", undo=True)
    correct(out, "Zwerg", accept=True, read="Gothel's own")
    [path] = out.rglob("Rumpel_frame01_seg.nii.gz")
    edited = nib.Nifti1Image(
        voxels(path) * (np.arange(nib.load(path).shape[2]) != 4).astype("u1"), nib.load(path).affine
    )
    edited.header["descrip"] = b"Gothel"
    with gzip.GzipFile(path.with_name("Gothel.nii.gz"), "wb") as file:  # which names itself in its header
        file.write(edited.to_bytes())
    path.with_name("Gothel.nii.gz").rename(path)
    (out / "notes.txt").write_text("Rumpel")
    main(["share", str(out), "--output_dir", str(root / "copy")])
    main(["measure", str(out)])
    return root


def _layers(content):
    """It, and all that is packed or encoded in it."""
    yield content
    if content.startswith(b"\x1f\x8b"):
        yield gzip.decompress(content)
    elif content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            assert {member.date_time[0] for member in archive.infolist()} == {1980}
            yield from map(archive.read, archive.namelist())
    else:
        yield from map(base64.b64decode, re.findall(rb"base64,([\w+/=]+)", content))


def _found(folder, words):
    files = [path for path in folder.rglob("*") if path.is_file()]
    layers = [layer for path in files for layer in _layers(path.read_bytes())]
    content = b" ".join([*layers, *(bytes(path.relative_to(folder)) for path in files)]).lower()
    return {word for word in words if word.lower().encode() in content}


def _numbers(folder, names=None):
    tables = (rows(folder / name) for name in ("measurements.csv", "segments.csv", "volumes.csv"))
    kept = [row for own in tables for row in own if "not read" not in row.get("flags", "")]
    return sorted(
        json.dumps(
            [(names or {}).get(row["subject"], row["subject"]), {k: row[k] for k in row if k not in OF_A_PERSON}]
        ).replace("5 Rumpel sax", "5")
        for row in kept
    )


def _names(root):
    return {row["subject"]: row["shared_as"] for row in rows(root / "out" / "shared_as.csv")}


def test_no_byte_of_the_copy_holds_an_identifier_or_a_digest_of_one(shared):
    out = shared / "out"
    digests = [own for x in Study(out).results() for own in (x.source.cine, x.fingerprint, x.source.stamp) if own]
    digests += [path.stem for path in (*out.glob("review/*"), *out.glob("report/*"))]
    own = {*SECRETS, *digests, str(shared.parent), time.strftime("%Y-%m-%d"), (out / ".key").read_text().strip()}
    assert own - _found(out, own) == {"Hidden^", "20240229", "1709164800"}  # the search finds what is there
    assert {path.read_bytes()[3:8] for path in shared.glob("copy/**/*.gz")} == {bytes(5)}  # no name, comment or time
    texts = (form(word).encode() for word in (*SECRETS, UID) for form in (str, lambda word: ascii((word,))))
    assert _found(shared / "copy", {*own, *(hashlib.sha256(text).hexdigest()[:10] for text in texts)}) == set()


def test_the_copy_has_the_same_numbers_and_can_be_worked_on(shared, tmp_path):
    names, copy = _names(shared), shutil.copytree(shared / "copy", tmp_path / "sent")
    assert _numbers(copy) == _numbers(shared / "out", names)
    main(["measure", str(copy)])
    assert "Of 4 subjects, 2 were measured" in (copy / "methods.md").read_text() and names["Gothel"] in table(copy)
    assert _numbers(copy) == _numbers(shared / "out", names)
    first, second = (table(copy)[names[name]] for name in ("Zwerg", "Rumpel"))
    assert (first["accepted"], first["reader"][:7], second["excluded"]) == ("yes", "reader_", "(withheld)")
    assert "(withheld)" in first["calibration"]
    assert first["long_axis_views"] and "valve" in first["edited"] and "slice 5" in second["edited"]
    client = review_client(copy)
    for name in (names["Zwerg"], names["Rumpel"]):
        for scan in client.get(f"/subject?name={name}").json["scans"]:
            assert {client.get(scan[kind]).status_code for kind in scan.keys() & {"images", "masks", "axes"}} == {200}
    for _ in range(3):
        correct(copy, names["Zwerg"], undo=True)
    assert table(copy)[names["Zwerg"]]["edited"] == ""


def test_pseudonyms_are_the_same_under_one_key_only(shared, tmp_path):
    out = shutil.copytree(shared / "out", tmp_path / "moved")
    (out / "Zwerg_seg.nii.gz").write_text("?")
    for folder in ("again", "other"):
        with refused("Zwerg is not in the copy", "Zwerg_seg.nii.gz", "delete it"):
            main(["share", str(out), "--output_dir", str(tmp_path / folder)])
        (out / ".key").unlink()
    assert set(table(tmp_path / "again")) == set(_names(shared).values())
    assert not table(tmp_path / "again")[_names(shared)["Zwerg"]]["lv_edv_ml"]
    assert not table(tmp_path / "again").keys() & table(tmp_path / "other").keys()
    assert (out / "shared_as.csv").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("place, cause", [("copy", "not an empty folder"), ("out/copy", "within the results")])
def test_the_copy_needs_a_folder_of_its_own(shared, place, cause):
    with refused(cause):
        main(["share", str(shared / "out"), "--output_dir", str(shared / place)])


@pytest.mark.parametrize("version", ["version1", "version3"])
def test_results_of_earlier_releases_are_shared(version, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / "stored" / version, tmp_path / "then"))
    main(["share", "masks", "--output_dir", str(tmp_path / "copy")])
    main(["measure", "masks"])
    [name] = table(tmp_path / "copy")
    assert _numbers(tmp_path / "copy") == _numbers(tmp_path / "then" / "masks", {"phantom001": name})
    assert _found(tmp_path / "copy", ["phantom001", "model.pt"]) == set()


def test_each_field_of_a_record_is_known_to_be_open_or_private():
    """One that is forgotten would be lost from anonymous results."""
    reworded, derived = {"name", "subject", "facts", "flags", "calibration"}, {"automatic_frames", "valves"}
    assert {field.name for field in fields(Record)} == {*OPEN_FIELDS, *reworded, *derived}
    assert {field.name for field in fields(Step)} == {*OPEN_OF_A_STEP, "read", "reader", "decides", "time", "id"}
    assert {field.name for field in fields(Decisions)} == {*OPEN_DECISIONS, "acceptance", "excluded"}


def test_a_key_is_its_owners_alone_and_is_never_made_twice(tmp_path):
    (tmp_path / "b").mkdir()
    first, again, other = (Key.inside(folder).pseudonym("ID7") for folder in (tmp_path, tmp_path, tmp_path / "b"))
    assert first == again != other and (tmp_path / ".key").stat().st_mode & 0o777 == 0o600
    (tmp_path / ".key").write_text("")
    with refused(".key", "not a whole key"):
        Key.inside(tmp_path)


def test_the_copy_takes_no_names_and_keeps_no_key(shared, tmp_path):
    copy = shutil.copytree(shared / "copy", tmp_path / "sent")
    with refused("anonymous results"):
        segment_fixed(shared / "scans" / "Rumpel", copy)
    with refused("anonymous results"):
        main(["measure", str(save(tmp_path / "m" / "Rumpel_seg.nii", phantom(1)[1]).parent), "--output_dir", str(copy)])
    main(["share", str(copy), "--output_dir", str(tmp_path / "again")])
    assert _found(copy, SECRETS) == set() and not list(copy.rglob("*key"))


def test_segment_points_to_share():
    with refused("uavit share"):
        main(["segment", ".", "--anonymous"])
