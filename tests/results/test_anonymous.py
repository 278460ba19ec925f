"""An anonymous folder can be sent as it is, and its owner can run it again."""

import gzip
import hashlib
import json
import shutil

import nibabel as nib
import pytest

from scripts.cli import main
from scripts.commands.correct import correct
from scripts.export.keys import Key

from ..helpers import refused, save, segment, table
from ..phantoms import phantom


@pytest.fixture
def scans(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "own"))
    for number, contraction in ((1, 0), (8, 1)):
        save(tmp_path / "Zwerg" / f"Rumpel_frame0{number}.nii", phantom(31, contraction)[0])
    (tmp_path / "Zwerg" / "Info.cfg").write_text("Group: MYOCARDITIS\nHeight: 180\nWeight: 80")
    return tmp_path / "Zwerg"


def everything(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    contents = (gzip.decompress(x.read_bytes()) if x.suffix == ".gz" else x.read_bytes() for x in files)
    return b" ".join([*contents, *(str(path.relative_to(folder)).encode() for path in files)])


def test_a_key_is_its_owners_alone_and_is_never_made_twice(tmp_path):
    (tmp_path / "b").mkdir()
    first, again, other = (Key.inside(folder).pseudonym("ID7") for folder in (tmp_path, tmp_path, tmp_path / "b"))
    assert first == again != other and (tmp_path / ".key").stat().st_mode & 0o777 == 0o600
    (tmp_path / ".key").write_text("")
    with refused(".key", "not a whole key"):
        Key.inside(tmp_path)


def test_it_holds_no_key_path_or_diagnosis_and_takes_no_names(scans, trained, tmp_path):
    image = nib.load(scans / "Rumpel_frame01.nii", mmap=False)
    image.header["data_type"] = image.header["descrip"] = b"Rumpel"
    nib.save(image, scans / "Rumpel_frame01.nii")
    out = segment(scans, tmp_path / "out", trained, anonymous=True)
    with refused("anonymous results"):
        segment(scans, out, trained)
    with refused("anonymous results"):
        main(["measure", str(save(tmp_path / "m" / "Rumpel_seg.nii", phantom(1)[1]).parent), "--output_dir", str(out)])
    secret = (tmp_path / "own" / "uavit" / "key").read_text().strip()
    content = everything(out)
    assert [x for x in ("Zwerg", "Rumpel", "MYOCARDITIS", str(tmp_path.parent), secret) if x.encode() in content] == []
    assert not list(out.rglob("*key")) and all(row["lv_edv_ml_m2"] for row in table(out).values())


def test_a_rerun_finds_its_results_after_any_move_and_under_another_key(scans, trained, tmp_path, monkeypatch):
    [name] = table(out := segment(scans, tmp_path / "out", trained, anonymous=True))
    correct(out, name, remove="RV", slice=2)
    edited = table(out)[name]["edited"]
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "other"))
    scans, out = (shutil.move(folder, folder.with_suffix(".moved")) for folder in (scans, out))
    save(scans / "Rumpel_frame04.nii", phantom(31, 0.5)[0])
    found = table(segment(scans, out, trained, anonymous=True))
    assert {own: row["edited"] for own, row in found.items()} == {name: edited}
    assert len(list(out.rglob("*_record.json"))) == 3


def test_a_folder_of_release_0_3_keeps_its_names_and_edits(scans, trained, tmp_path, monkeypatch):
    name = "subject_" + hashlib.sha256(ascii((None, str(scans), "Rumpel")).encode()).hexdigest()[:10]
    with monkeypatch.context() as then:
        then.setattr(Key, "pseudonym", lambda *_: name)
        out = segment(scans, tmp_path / "out", trained, anonymous=True)
    correct(out, name, remove="RV", slice=2, accept=True)
    before = table(out)[name]
    for path in out.rglob("*_record.json"):
        record = json.loads(path.read_text())
        record["facts"]["group"] = "MYOCARDITIS"
        record["made"] |= {"weights": record["made"]["weights"].replace("(withheld)", "/Zwerg/m.pt"), "uavit": "0.3.0"}
        path.write_text(json.dumps(record | {"source": None, "fingerprint": "0"}))
    assert table(segment(scans, out, trained, anonymous=True)) == {name: before}
    assert b"MYOCARDITIS" not in everything(out) and b"Zwerg" not in everything(out)
