"""A rewritten file keeps its mode, and nothing is more open than what it came from."""

import os
import shutil
import stat

import pytest

from scripts.cli import main
from scripts.commands.correct import correct
from scripts.core.files import atomic_write, write_text
from scripts.core.modes import derived_from
from scripts.study import ResultFolder, commits
from scripts.study.editing import Editor

from ..helpers import refused, save, segment, table, train, voxels
from ..phantoms import phantom


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def modes(folder):
    return {path.relative_to(folder).as_posix(): mode(path) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("own", [0o600, 0o664, 0o440])
def test_a_file_is_private_while_it_is_written_and_then_has_its_old_mode(tmp_path, own):
    (path := tmp_path / "a").touch()
    path.chmod(own)
    os.utime(path, (0, 0))
    with atomic_write(path) as draft:
        draft.write_text("new")
        assert mode(draft) == 0o600
    assert (mode(path), path.read_text()) == (own, "new") and path.stat().st_mtime > 0


@pytest.mark.parametrize(
    "of_file, of_folder, expected",
    [
        (0o666, 0o755, (0o644, 0o755)),
        (0o444, 0o555, (0o644, 0o755)),
        (0o640, 0o755, (0o640, 0o750)),
        (0o400, 0o755, (0o600, 0o700)),
        (0o644, 0o710, (0o640, 0o750)),
        (0o644, 0o700, (0o600, 0o700)),
    ],
)
def test_a_new_file_is_closed_to_whoever_cannot_reach_its_source(tmp_path, of_file, of_folder, expected):
    write_text(source := tmp_path / "in" / "deep" / "a", "")
    source.chmod(of_file), (tmp_path / "in").chmod(of_folder)
    (link := tmp_path / "link").symlink_to(source)
    with derived_from([link], into=tmp_path / "out"):
        write_text(tmp_path / "out" / "b", "")
    assert (mode(tmp_path / "out" / "b"), mode(tmp_path / "out")) == expected


def test_one_groups_rights_do_not_pass_to_another(tmp_path):
    other = next(iter({*os.getgroups(), *([4242] if os.getuid() == 0 else [])} - {os.getgid()}), None)
    if other is None:
        pytest.skip("this user has only one group")
    (source := tmp_path / "a").touch(0o640)
    os.chown(source, -1, other)
    write_text(source, "again")
    with derived_from([source], into=tmp_path):
        write_text(tmp_path / "b", "")
    assert (source.stat().st_gid, mode(source), mode(tmp_path / "b")) == (other, 0o640, 0o600)


def test_a_correction_opens_nothing(results, monkeypatch):
    for name in modes(results):
        (results / name).chmod(0o600)
    (results / "volumes.csv").chmod(0o664)
    before, move, on_the_way = modes(results), commits._move, []
    monkeypatch.setattr(commits, "_move", lambda path, target: (on_the_way.append(mode(path)), move(path, target)))
    correct(results, "pair", remove="RV", slice=2)
    correct(results, "cine", accept=True)
    after = modes(results)
    assert after.keys() > before.keys() - {name for name in before if name.startswith("report/")}
    assert {name for name, own in after.items() if own != 0o600} == {"volumes.csv"}
    assert after["volumes.csv"] == 0o664 and set(on_the_way) == {0o600}


def test_a_private_scan_gives_private_results_and_closes_the_tables(trained, tmp_path):
    out = segment(save(tmp_path / "a.nii", phantom(31)[0]), tmp_path / "out", trained)
    before = modes(out)
    assert set(before.values()) == {0o644}
    save(tmp_path / "b.nii", phantom(32)[0]).chmod(0o600)
    after = modes(segment(tmp_path / "b.nii", out, trained))
    assert {after[name] for name in (*after.keys() - before.keys(), "report.html", "measurements.csv")} == {0o600}
    assert after["a_seg.nii.gz"] == 0o644


def test_a_private_mask_gives_private_measurements(tmp_path):
    save(tmp_path / "in" / "p_seg.nii", phantom(31)[1]).chmod(0o600)
    main(["measure", str(tmp_path / "in"), "--output_dir", str(tmp_path / "out")])
    assert {own for name, own in modes(tmp_path / "out").items() if name != ".lock"} == {0o600}


def test_a_read_only_folder_is_read_and_says_why_it_cannot_be_changed(results, trained, monkeypatch):
    path = results / "cine" / "cine_seg.nii.gz"
    save(path, voxels(path) * (voxels(path) != 1))
    before = {path: path.read_bytes() for path in results.rglob("*") if path.is_file()}
    monkeypatch.setattr(os, "access", lambda path, wanted: wanted != os.W_OK)  # no mode stops root
    folder = ResultFolder(results)
    with folder.locked():
        Editor(folder, "cine")
    assert "RV" in folder.subjects().by_name["cine"].row["edited"][0]
    with refused(str(results), "read-only"):
        correct(results, "pair", remove="RV", slice=2)
    with refused(str(results), "read-only"):
        segment(save(results.parent / "a.nii", phantom(31)[0]), results, trained)
    assert {path: path.read_bytes() for path in results.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("junk", ["", '{"format_version": 1}', '{"format_version": 1, "faults": [3]}'])
def test_a_damaged_record_or_list_is_named_and_stops_nothing(results, junk):
    for name in ("unread.json", "cine/cine_record.json"):
        (results / name).write_text(junk)
    correct(results, "pair", accept=True)
    assert table(results)["pair"]["accepted"] and "cine_record.json" in table(results)["cine"]["flags"]
    assert "unread.json" in (results / "report.html").read_text()


def test_a_run_on_a_private_scan_is_private(pair, tmp_path):
    scans = shutil.copytree(pair, tmp_path / "scans")
    scans.chmod(0o755), (scans / "b.nii").chmod(0o600)
    found = modes(run := train(scans, tmp_path / "run", epochs=1))
    assert {found[name] for name in ("model.pt", "checkpoint.pt", "config.json", "log.txt")} == {0o600}
    assert mode(run) == 0o700
