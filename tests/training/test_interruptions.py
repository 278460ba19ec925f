"""Signals, full disks, divergence and several processes."""

import errno
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from ignite.engine import Events
from monai.bundle import run
from monai.engines import IterationEvents

from ..helpers import (
    CONFIGS,
    ROOT,
    bundle_command,
    config_files,
    flags,
    part,
    refused,
    same_weights,
    shell,
    tiny,
    torchrun,
    train,
    workflow,
)

LONG = {"epochs": 4, "steps_per_epoch": 3}


@pytest.fixture(scope="module")
def unbroken(small, tmp_path_factory):
    return train(small, tmp_path_factory.mktemp("unbroken"), **LONG)


def same_run(first, second):
    return same_weights(first, second) and (first / "history.csv").read_text() == (second / "history.csv").read_text()


def step_of(run):
    return torch.load(run / "checkpoint.pt", weights_only=True)["step"]


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None
        time.sleep(0.01)


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 2), (signal.SIGTERM, 6), (signal.SIGTERM, 7)])
def test_a_signal_saves_first(small, unbroken, tmp_path, number, step):
    before = signal.getsignal(number)
    flow = workflow(small, tmp_path, **LONG)
    trainer = part(flow, "train#trainer")
    trainer.add_event_handler(
        IterationEvents.LOSS_COMPLETED, lambda: trainer.state.iteration == step and signal.raise_signal(number)
    )
    with pytest.raises(SystemExit) as caught:
        flow.run()
    assert (caught.value.code, step_of(tmp_path), signal.getsignal(number)) == (128 + number, step, before)
    assert same_run(unbroken, train(small, tmp_path, resume=True, **LONG))


def test_a_killed_run_resumes_and_a_live_one_keeps_its_folder(small, unbroken, tmp_path):
    command = bundle_command("training", CONFIGS / "train.json", **tiny(dataset_dir=small, output_dir=tmp_path, **LONG))
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(tmp_path / "checkpoint.pt", process)
            process.send_signal(signal.SIGSTOP)
            with refused("another run is using"):
                train(small, tmp_path, resume=True, **LONG)
        finally:
            process.kill()
    assert step_of(tmp_path) < 12
    assert same_run(unbroken, train(small, tmp_path, resume=True, **LONG))


def test_a_full_disk_leaves_the_last_checkpoint(small, unbroken, tmp_path, monkeypatch):
    def fill(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    flow = workflow(small, tmp_path, **LONG)
    with monkeypatch.context() as patch, refused("checkpoint.pt", "No space left"):
        part(flow, "train#trainer").add_event_handler(
            Events.EPOCH_STARTED(once=3), lambda: patch.setattr(Path, "write_bytes", fill)
        )
        flow.run()
    assert (step_of(tmp_path), list(tmp_path.glob(".part*"))) == (6, [])
    assert same_run(unbroken, train(small, tmp_path, resume=True, **LONG))


def test_a_loss_that_is_not_finite_stops_the_run(pair, tmp_path):
    flow = workflow(pair, tmp_path, **LONG)
    trainer = part(flow, "train#trainer")
    trainer.add_event_handler(
        Events.ITERATION_STARTED(once=5), lambda: trainer.network.transformer.class_tokens.data.fill_(torch.inf)
    )
    with refused("supervised loss became nan at step 5"):
        flow.run()
    assert step_of(tmp_path) == 3
    assert not (tmp_path / "model.pt").exists()


def test_collapsed_weights_replace_none(phantoms, trained, tmp_path, capsys):
    def collapse(name, ckpt_dir):
        flow = workflow(phantoms, tmp_path / name, ckpt_dir=ckpt_dir)
        part(flow, "teacher").register_forward_hook(lambda *call: call[2].index_fill(1, torch.tensor([0]), 99))
        flow.run()

    models = shutil.copytree(trained, tmp_path / "models")
    with refused("is not replaced", "collapsed"):
        collapse("first", models)
    assert (models / "model.pt").read_bytes() == (trained / "model.pt").read_bytes()
    collapse("second", tmp_path / "empty")
    assert (tmp_path / "empty" / "model.pt").exists()
    assert "predicts only background" in capsys.readouterr().out


class Watch:
    """A handler for the two-process test: each process saves what it drew and its teacher, and one may ask to stop."""

    def __init__(self, teacher, folder):
        self.teacher, self.folder, self.stop_at = teacher, Path(folder), int(os.environ["STOP_AT"])

    def attach(self, trainer):
        @trainer.on(Events.ITERATION_COMPLETED)
        def save():
            labelled = [label["index"] for label in trainer.sampler.unlabeled.labels]
            seen = {"image": trainer.state.batch.image, "teacher": self.teacher.state_dict(), "labelled": labelled}
            torch.save(seen, self.folder / f"rank{trainer.state.rank}.pt")
            if trainer.state.rank == 1 and trainer.state.iteration == self.stop_at:
                signal.raise_signal(signal.SIGTERM)


def whole_and_broken(output_dir, **settings):
    """What each of two processes does, in one launch: starting them takes longer than these runs."""
    run("training", output_dir=f"{output_dir}/whole", **settings)
    settings["output_dir"] = f"{output_dir}/broken"
    os.environ["STOP_AT"] = "7"
    with pytest.raises(SystemExit, match=str(128 + signal.SIGTERM)):
        run("training", **settings)
    os.environ["STOP_AT"] = "0"
    run("training", resume=True, **settings)


def test_two_processes_over_gloo(small, tmp_path):
    watch = {"_target_": f"{__name__}.Watch", "teacher": "@teacher", "folder": str(tmp_path)}
    (tmp_path / "watch.json").write_text(json.dumps({"+train#handlers": [watch]}))
    configs = str([*config_files("multi_gpu_train.json"), str(tmp_path / "watch.json")])
    settings = flags(tiny(dataset_dir=small, output_dir=tmp_path, epochs=2, steps_per_epoch=5, config_file=configs))
    result = shell([*torchrun("fire", __name__), "whole_and_broken", *settings], env=os.environ | {"STOP_AT": "0"})
    assert result.returncode == 0, result.stderr
    before_the_stop = result.stdout.partition("Stopped and saved")[0]
    assert before_the_stop.count("Epoch: 2/2") == len(list((tmp_path / "whole").glob("events*"))) == 1
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert not torch.equal(first["image"], second["image"])
    assert first["labelled"] != second["labelled"]
    torch.testing.assert_close(first["teacher"], second["teacher"], rtol=0, atol=0)
    assert "step 7 of 10" in result.stdout, result.stderr
    assert same_run(tmp_path / "whole", tmp_path / "broken")
