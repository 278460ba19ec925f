import shutil
import sys

import numpy as np
import pytest
import torch

from .fixed import segment_fixed
from .helpers import MARKUP, refused, save, train
from .phantoms import phantom, write_phantoms

torch.set_num_threads(1)  # the tests' tensors are small, and two threads crawl when another job has a core


@pytest.fixture(autouse=True, scope="session")
def _own_key(tmp_path_factory):
    """An anonymous run keeps its key among the user's settings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("settings")))
        yield


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Five labelled patients and two unlabelled."""
    return write_phantoms(tmp_path_factory.mktemp("phantoms"), labeled=5, unlabeled=2)


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """One labelled scan and one unlabelled, of three slices each: for runs that need no validation."""
    folder = tmp_path_factory.mktemp("pair")
    for name, seed, kind in (("a", 1, 0), ("a_gt", 1, 1), ("b", 6, 0)):
        save(folder / f"{name}.nii", phantom(seed)[kind][24:-24, 16:-16, :3])
    return folder


@pytest.fixture(scope="session")
def trained(phantoms, tmp_path_factory):
    """The folder of a tiny run that has learnt to segment phantoms."""
    return train(phantoms, tmp_path_factory.mktemp("trained"), epochs=2, steps_per_epoch=150, teacher_interval=20)


@pytest.fixture(scope="session")
def study(phantoms, tmp_path_factory):
    """Fixed masks of a cine of 12 frames with ES at 7, a pair of frames, noise named like markup, and a bad file."""
    scans = tmp_path_factory.mktemp("study") / "scans"
    shutil.copytree(phantoms / "phantom006", scans / "pair", ignore=shutil.ignore_patterns("*.cfg"))
    frames = [phantom(31, np.sin(np.pi * n / 12) ** 2)[0] for n in range(12)]
    save(scans / "cine" / "cine.nii.gz", np.stack(frames, axis=-1))
    (scans / "cine" / "Info.cfg").write_text("HeartRate: 60")
    save(scans / f"{MARKUP}.nii", np.random.default_rng(0).random((128, 112, 20)))
    (scans / "broken.nii").write_text("?")
    with refused("broken.nii"):
        segment_fixed(scans, scans.parent / "out")
    return scans.parent


@pytest.fixture
def results(study, tmp_path):
    return shutil.copytree(study / "out", tmp_path / "out")
