"""Several subjects at once."""

import logging
import os
import shutil
from functools import partial

import pytest

from scripts.cli import main
from scripts.commands import segment
from scripts.core.workers import in_processes

from ..helpers import refused, table


def test_two_workers_give_what_one_does_and_a_bad_subject_stops_no_other(phantoms, trained, tmp_path):
    scans = tmp_path / "in"
    for name in ("phantom001", "phantom002", "phantom006"):
        shutil.copytree(phantoms / name, scans / name)
    cut = scans / "phantom002" / "phantom002_frame01.nii.gz"
    cut.write_bytes(cut.read_bytes()[:-2000])
    for workers in (1, 2):
        with refused(cut.name, "cut short"):
            main(
                [
                    "segment",
                    str(scans),
                    f"--output_dir={tmp_path}/{workers}",
                    f"--checkpoint={trained}",
                    f"--workers={workers}",
                ]
            )
    assert table(tmp_path / "2") == table(tmp_path / "1")
    files = [[path.read_bytes() for path in sorted((tmp_path / name).rglob("*.nii.gz"))] for name in "12"]
    assert len(files[0]) == 2 * 5
    assert files[0] == files[1]


def test_a_task_that_kills_its_process_stops_no_other(caplog):
    say = partial(logging.getLogger("uavit").warning, "from %s", "a worker")
    tasks = [partial(abs, -1), partial(os._exit, 1), say, partial(abs, -4)]
    assert list(in_processes(tasks, 2, 1)) == [1, None, None, 4]
    assert caplog.messages[-1] == "from a worker"


def test_ctrl_c_leaves_the_finished_subjects_in_the_table(phantoms, trained, tmp_path, monkeypatch):
    run = segment.Task.run

    def interrupted(task, *arguments):
        if task.entries[0]["subject"] == "phantom002":
            raise KeyboardInterrupt
        return run(task, *arguments)

    monkeypatch.setattr(segment.Task, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        segment.segment_study(phantoms, tmp_path, trained)
    assert {name: bool(row["lv_ef_percent"]) for name, row in table(tmp_path).items()} == {"phantom001": True}


@pytest.mark.parametrize(
    ("subjects", "cores", "fit", "on_gpu", "expected"),
    [
        (1, 16, 40, False, 1),
        (9, 16, 40, False, 4),
        (300, 16, 40, False, 16),
        (300, 16, 5, False, 5),
        (300, 16, 40, True, 4),
        (300, 2, 0, False, 1),
    ],
)
def test_the_default_number_of_workers(monkeypatch, subjects, cores, fit, on_gpu, expected):
    monkeypatch.setattr(segment, "fit_in_memory", lambda: fit)
    assert segment.count_workers(subjects, cores, on_gpu) == expected


@pytest.mark.parametrize("workers", [0, "two", 1.5])
def test_a_bad_number_of_workers_is_refused(tmp_path, workers):
    with refused("workers"):
        segment.segment_study(tmp_path, tmp_path, workers=workers)
