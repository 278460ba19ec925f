import sys

import pytest
import torch

from scripts.scans.phantoms import write_phantoms

from .helpers import train

torch.set_num_threads(1)  # the tests' tensors are small, and two threads crawl when another job has a core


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
def trained(phantoms, tmp_path_factory):
    """The folder of a tiny run that has learnt to segment phantoms."""
    return train(phantoms, tmp_path_factory.mktemp("trained"), epochs=2, steps_per_epoch=150, teacher_interval=20)
