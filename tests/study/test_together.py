"""Two commands on one folder lose nothing, and a killed one leaves nothing in the way."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scripts.cli import main
from scripts.commands.correct import correct
from scripts.review import writer
from scripts.scans import find_scans
from scripts.study import Plan, Study, commits

from ..fixed import segment_fixed
from ..helpers import refused, save, table, voxels
from ..phantoms import phantom
from ..review.serving import review_client


def pair(folder, seed=31):
    for number, contraction in ((1, 0), (8, 1)):
        save(folder / f"{folder.name}_frame0{number}.nii", phantom(seed, contraction)[0])
    return folder


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def before_saving(monkeypatch, other_command, call=1):
    """Runs the other command in a thread, after the masks are made and before they are committed."""
    real, calls = writer.save_subject, []

    def save(*arguments):
        calls.append(None)
        if len(calls) == call:
            with ThreadPoolExecutor(1) as other:
                other.submit(other_command).result(timeout=60)
        return real(*arguments)

    monkeypatch.setattr(writer, "save_subject", save)


def test_two_runs_that_planned_one_name_keep_both_results(tmp_path, monkeypatch):
    first, second, out = pair(tmp_path / "siteA" / "p01"), pair(tmp_path / "siteB" / "p01", 32), tmp_path / "out"
    before_saving(monkeypatch, lambda: segment_fixed(second, out))
    found = table(segment_fixed(first, out))
    assert sorted(found) == ["p01", "siteA/p01"]
    assert float(found["p01"]["lv_edv_ml"]) != float(found["siteA/p01"]["lv_edv_ml"])
    assert all(row["lv_ef_percent"] for row in found.values())
    assert table(segment_fixed(first, out)) == found


def test_a_correction_during_a_run_is_kept_in_every_frame(tmp_path, monkeypatch):
    out = segment_fixed(pair(tmp_path / "p"), tmp_path / "out")
    before_saving(monkeypatch, lambda: correct(out, "p", remove="RV", slice=2))
    row = table(segment_fixed(tmp_path / "p", out, settings="other"))["p"]
    assert row["edited"] == "RV in slice 2 of frame 1; RV in slice 2 of frame 8"
    assert [(voxels(path)[..., 1] == 1).any() for path in out.glob("*_seg.nii.gz")] == [False, False]


def test_a_finished_subject_is_reviewed_while_the_next_is_segmented(tmp_path, monkeypatch):
    out = tmp_path / "out"
    pair(tmp_path / "in" / "a"), pair(tmp_path / "in" / "b", 32)

    def review():
        client = review_client(out)
        subject = client.get("/subject?name=a").json
        assert {client.get(scan[kind]).status_code for scan in subject["scans"] for kind in ("images", "masks")} == {
            200
        }
        client.post("/edit", json={"subject": "a", "kind": "accept", "revision": subject["revision"]})

    before_saving(monkeypatch, review, call=2)
    found = table(segment_fixed(tmp_path / "in", out))
    assert {name: bool(row["accepted"]) for name, row in found.items()} == {"a": True, "b": False}


def test_corrections_from_two_threads_are_all_made(results):
    together = threading.Barrier(2)

    def remove(number):
        together.wait()
        correct(results, "pair", remove="RV", slice=number)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(remove, (2, 3)))
    assert table(results)["pair"]["edited"] == "RV in slice 2-3 of frame 1; RV in slice 2-3 of frame 8"


def test_masks_of_one_name_from_two_places_do_not_share_a_record(tmp_path):
    for seed, site in enumerate("ab"):
        save(tmp_path / site / "p_seg.nii", phantom(seed)[1])
    main(["measure", str(tmp_path / "a"), "--output_dir", str(tmp_path / "out")])
    before = table(tmp_path / "out")["p"]["lv_edv_ml"]
    with refused("a result of that name"):
        main(["measure", str(tmp_path / "b"), "--output_dir", str(tmp_path / "out")])
    assert table(tmp_path / "out")["p"]["lv_edv_ml"] == before


def test_planning_writes_nothing(tmp_path):
    out = segment_fixed(pair(tmp_path / "p"), tmp_path / "out")
    (tmp_path / "p" / "p_frame08.nii").rename(tmp_path / "p" / "p_frame09.nii")
    before = files(out)
    for folder in (out, tmp_path / "new"):
        assert len(Plan(Study(folder), find_scans(tmp_path / "p")).pending()) == 2
    assert files(out) == before and not (tmp_path / "new").exists()


@pytest.mark.parametrize("moves", [None, 0, 1, 2, 3])
def test_a_commit_that_is_killed_at_any_step_is_whole_or_not_there(tmp_path, monkeypatch, moves):
    """The folder is copied as a kill would leave it: while it is drafted, or after so many of its moves."""
    live, killed, real, done = tmp_path / "live", tmp_path / "killed", commits._move, []
    live.mkdir()
    for name in "ab":
        (live / name).write_text("old")

    def move(path, target):
        if len(done) == moves:
            shutil.copytree(live, killed)
        done.append(real(path, target))

    monkeypatch.setattr(commits, "_move", move)
    if moves is None:
        monkeypatch.setattr(commits, "write_json", lambda *_: shutil.copytree(live, killed))
    Study(live).commit(dict.fromkeys("abc", b"new"), ["a"])
    with Study(killed).locked():
        found = {name: content for name, content in files(killed).items() if name != ".lock"}
    aside = [found.pop(name) for name in list(found) if name.startswith(".replaced")]
    if moves is None:
        assert (found, aside) == (dict.fromkeys("ab", b"old"), [])
    else:
        assert (found, aside) == (dict.fromkeys("abc", b"new"), [b"old"])
