"""A rewritten file keeps its mode, and nothing is more open than what it came from."""

import os
import shutil
import stat

import pytest

from scripts.cli import main
from scripts.commands.correct import correct
from scripts.core.files import atomic_write, write_text
from scripts.core.modes import protect
from scripts.study import Study

from ..fixed import segment_fixed
from ..helpers import refused, save, table, train, voxels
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
        (0o666, 0o755, 0o755),
        (0o444, 0o555, 0o755),
        (0o640, 0o755, 0o750),
        (0o400, 0o755, 0o700),
        (0o644, 0o710, 0o750),
        (0o644, 0o700, 0o700),
    ],
)
def test_a_folder_is_closed_to_whoever_cannot_reach_its_source(tmp_path, of_file, of_folder, expected):
    write_text(source := tmp_path / "in" / "deep" / "a", "")
    source.chmod(of_file), (tmp_path / "in").chmod(of_folder)
    (link := tmp_path / "link").symlink_to(source)
    protect(tmp_path / "out", [link])
    assert mode(tmp_path / "out") == expected


def test_a_folder_that_is_everyones_is_refused_and_not_closed(tmp_path):
    (source := tmp_path / "a").touch(0o600)
    (common := tmp_path / "common").mkdir()
    common.chmod(0o1777)
    with refused("more open than the scans"):
        protect(common, [source])
    assert mode(common) == 0o1777


def test_one_groups_rights_do_not_pass_to_another(tmp_path):
    other = next(iter({*os.getgroups(), *([4242] if os.getuid() == 0 else [])} - {os.getgid()}), None)
    if other is None:
        pytest.skip("this user has only one group")
    (source := tmp_path / "a").touch(0o640)
    os.chown(source, -1, other)
    write_text(source, "again")
    protect(tmp_path / "out", [source])
    assert (source.stat().st_gid, mode(source), mode(tmp_path / "out")) == (other, 0o640, 0o700)


def test_a_correction_keeps_every_files_mode(results):
    for name in modes(results).keys() - {".lock"}:
        (results / name).chmod(0o664 if name == "volumes.csv" else 0o600)
    before = modes(results)
    correct(results, "pair", remove="RV", slice=2)
    after = modes(results)
    assert {name: after[name] for name in before.keys() & after.keys()}.items() <= before.items()
    assert {"volumes.csv", "pair/phantom006_frame01_seg.nii.gz"} < after.keys()


def test_a_private_scan_closes_the_results_and_their_copies(tmp_path):
    out = segment_fixed(save(tmp_path / "a.nii", phantom(31)[0]), tmp_path / "out")
    assert mode(out) == 0o755
    save(tmp_path / "b.nii", phantom(32)[0]).chmod(0o600)
    assert mode(segment_fixed(tmp_path / "b.nii", out)) == 0o700
    for command in ("share", "measure"):
        main([command, str(out), "--output_dir", str(tmp_path / command)])
        assert mode(tmp_path / command) == 0o700


def test_a_private_mask_gives_private_measurements(tmp_path):
    save(tmp_path / "in" / "p_seg.nii", phantom(31)[1]).chmod(0o600)
    main(["measure", str(tmp_path / "in"), "--output_dir", str(tmp_path / "out")])
    assert mode(tmp_path / "out") == 0o700


def test_a_read_only_folder_is_read_and_says_why_it_cannot_be_changed(results, monkeypatch):
    path = results / "cine" / "cine_seg.nii.gz"
    save(path, voxels(path) * (voxels(path) != 1))
    before = {path: path.read_bytes() for path in results.rglob("*") if path.is_file()}
    monkeypatch.setattr(os, "access", lambda path, wanted: wanted != os.W_OK)  # no mode stops root
    assert "RV" in Study(results).subjects().by_name["cine"].row["edited"][0]
    with refused(str(results), "read-only"):
        correct(results, "pair", remove="RV", slice=2)
    with refused(str(results), "read-only"):
        segment_fixed(save(results.parent / "a.nii", phantom(31)[0]), results)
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
    assert mode(train(scans, tmp_path / "run", epochs=1, ckpt_dir=tmp_path / "second")) == 0o700
    assert mode(tmp_path / "second") == 0o700
