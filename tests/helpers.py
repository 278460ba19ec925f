"""Ways of running the bundle as a user does, at a size that takes seconds."""

import csv
import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow, run

from scripts.core.anatomy import HEART, Anatomy
from scripts.core.faults import input_fault

ROOT = Path(__file__).parents[1]
CONFIGS = ROOT / "configs"
DATA = ROOT.parent / "shared" / "data"
ACDC = DATA / "acdc" / "training"
needs_data = pytest.mark.skipif(not ACDC.is_dir(), reason="the real scans in ../shared/data are not here")

MARKUP = "=<img src=x onerror=alert(1)> <!--<script> é#%"
ACDC_ANATOMY = Anatomy.usual(HEART)

HANDLERS = json.loads((CONFIGS / "train.json").read_text())["train"]["handlers"]
NO_SNAPSHOTS = f"train#handlers#{HANDLERS.index({'_target_': 'scripts.training.UncertaintySnapshots'})}#_disabled_"
TINY = {
    NO_SNAPSHOTS: True,  # they take longer than a tiny run's steps
    "encoder": "test_vit",
    "pretrained": False,
    "encoder_depth": 1,
    "network_def#decoder_width": 64,
    "pixel_mm": 3.0,
    "window": 48,
    "views": 1,
    "teacher_views": 2,
    "teacher_interval": 2,
    "batch_size": 4,
    "epochs": 2,
    "steps_per_epoch": 3,
    "precision": "fp32",
    "device": "cpu",
}


def config_files(*overlays):
    return [str(CONFIGS / name) for name in ("train.json", *overlays)]


def tiny(overlays=(), **overrides):
    settings = dict(TINY)
    if "paper.json" in overlays:
        del settings["window"], settings["pixel_mm"]
        settings["resize"] = 32
    if {"networks/unet.json", "networks/enet.json"} & set(overlays):
        del settings["network_def#decoder_width"]
    return {key: str(value) if isinstance(value, Path) else value for key, value in (settings | overrides).items()}


def train(dataset_dir, output_dir, overlays=(), **overrides):
    settings = tiny(overlays, dataset_dir=dataset_dir, output_dir=output_dir, **overrides)
    run("training", config_file=config_files(*overlays), **settings)
    return output_dir


def workflow(dataset_dir, output_dir, overlays=(), **overrides):
    """The training config, ready for a test to reach into."""
    settings = tiny(overlays, dataset_dir=dataset_dir, output_dir=output_dir, **overrides)
    flow = ConfigWorkflow(config_files(*overlays), **settings)
    flow.initialize()
    return flow


def part(flow, name):
    return flow.parser.get_parsed_content(name)


def segment(dataset_dir, output_dir, checkpoint, **overrides):
    paths = {"dataset_dir": str(dataset_dir), "output_dir": str(output_dir), "checkpoint": str(checkpoint)}
    run("inference", config_file=str(CONFIGS / "inference.json"), **paths | overrides)
    return output_dir


def evaluate(dataset_dir, output_dir, checkpoint, **overrides):
    paths = {"dataset_dir": str(dataset_dir), "output_dir": str(output_dir), "checkpoint": str(checkpoint)}
    run("evaluation", config_file=config_files("evaluate.json"), **paths, **overrides)
    return output_dir


def flags(settings):
    return [str(item) for key, value in settings.items() for item in (f"--{key}", value)]


def bundle_command(run_id, config, **settings):
    return [sys.executable, "-m", "monai.bundle", "run", run_id, "--config_file", str(config), *flags(settings)]


def shell(command, cwd=ROOT, **options):
    return subprocess.run([str(word) for word in command], cwd=cwd, capture_output=True, text=True, **options)


@contextmanager
def refused(*words):
    """The block must fail with a fault of the user's, whose message has all of `words`."""
    with pytest.raises(Exception) as caught:
        yield
    fault = input_fault(caught.value)
    if fault is None:
        raise caught.value
    for word in words:
        assert word in str(fault)


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def table(folder):
    return {row["subject"]: row for row in rows(Path(folder) / "measurements.csv")}


def voxels(path):
    return np.asanyarray(nib.load(path).dataobj)


def save(path, array, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(array, np.diag([2.0, 2.0, 10.0, 1.0]) if affine is None else affine), path)
    return path


def dice(first, second):
    """Mean Dice of the values 1 to 3, written without the product's code."""
    overlaps = [
        2 * ((first == v) & (second == v)).sum() / ((first == v).sum() + (second == v).sum()) for v in (1, 2, 3)
    ]
    return float(np.mean(overlaps))


def same_weights(first, second):
    """Whether two runs ended alike: student and teacher in fp32, and the published file."""
    states = [
        [torch.load(run / "model.pt"), *map(torch.load(run / "checkpoint.pt")["parts"].get, ("student", "teacher"))]
        for run in (first, second)
    ]
    return all(torch.equal(a[key], b[key]) for a, b in zip(*states, strict=True) for key in a)


def torchrun(module="monai.bundle", argument="run"):
    """Two processes that talk over the loopback interface only."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    where = ["--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    return [
        "env",
        "GLOO_SOCKET_IFNAME=lo",
        sys.executable,
        "-m",
        "torch.distributed.run",
        *where,
        "-m",
        module,
        argument,
    ]
