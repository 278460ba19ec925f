"""Timing `segment` on a cine, and a training step, in a new process: this uavit's, or another release's."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch

from ...core.faults import InputError
from ...core.files import PACKAGE
from ...core.hardware import choose_device, choose_precision
from ...inference.model import Model
from ...review.report import write_report
from ...scans.layouts import find_scans
from ...scans.phantoms import SPACING_MM, phantom
from ...study.store import Study
from ..segment import segment_scans
from .clocks import clock, counting_flops, peak_flops, silenced

SIZE, FRAMES = (256, 216), 20  # which are usual
# Linux counts the memory of the process that started another as that one's too, in all but this file.
_SEGMENT = """
import pathlib, time
from {package}.cli import main
for folder in {folders!r}:
    started = time.perf_counter()
    main(["segment", *{words!r}, "--output_dir", folder])
status = pathlib.Path("/proc/self/status")
print(time.perf_counter() - started, status.read_text().split("VmHWM:")[1].split()[0] if status.exists() else 0)
"""
# In fp32, with the full share of unlabelled slices, and over whole turns of the teacher. Any release can run it.
_STEP = """
import time, {package}
from torch.optim.optimizer import register_optimizer_step_post_hook
times = []
def note_step(*_):
    times.append(time.perf_counter())
    if len(times) == 2 * {steps}:
        print((times[-1] - times[{steps} - 1]) / {steps})
        raise SystemExit
register_optimizer_step_post_hook(note_step)
settings = {settings!r} | dict(precision="fp32", ramp=1e-6, use_unlabeled=True, epochs=1, steps_per_epoch=4000)
{package}.train(settings.pop("dataset_dir", None), **settings)
"""
STEPS = 40
CORES = 16


def write_cine(path: Path) -> Path:
    image, _ = phantom(0, FRAMES, SIZE)
    nib.save(nib.Nifti1Image(image, np.diag([*SPACING_MM, 1])), path)
    return path


def _printed(code: str, checkout: Path | None, **values: Any) -> list[float]:
    """The numbers on the last line that `code` prints."""
    code = code.format(package="scripts" if checkout else PACKAGE, **values)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=checkout)
    if done.returncode:
        raise InputError(f"{checkout or 'uavit'}: a timed run failed: {done.stderr.strip()}")
    return list(map(float, done.stdout.splitlines()[-1].split()))


def time_cine(settings: Mapping[str, Any], checkout: Path | None = None) -> dict[str, Any]:
    """The whole command with its peak memory, and a further cine: the same again, once all is imported."""
    words = [f"--{key}={value}" for key, value in settings.items()]
    with tempfile.TemporaryDirectory() as folder:
        started = clock()
        _, peak_kb = _printed(_SEGMENT, checkout, words=words, folders=[f"{folder}/alone"])
        command_s = clock() - started
        further_s, _ = _printed(_SEGMENT, checkout, words=words, folders=[f"{folder}/first", f"{folder}/second"])
    return {"command_s": command_s, "further_s": further_s, "peak_gb": peak_kb * 1024 / 1e9 or None}


def share_of_peak(settings: Mapping[str, Any], seconds: float) -> dict[str, float]:
    """A cine's arithmetic, and what share of the matmul peak that is if it takes `seconds`."""
    with tempfile.TemporaryDirectory() as folder, silenced(), counting_flops("fp32") as counter:
        segment_scans(**{**settings, "precision": "fp32"}, output_dir=folder)
    device, flops = choose_device(settings.get("device", "auto")), counter.get_total_flops()
    peak = peak_flops(device, choose_precision(device, settings.get("precision", "fp32")))
    return {"gflop": flops / 1e9, "share_of_peak": flops / seconds / peak}


def _seconds(action: Callable[[], object]) -> float:
    started = clock()
    action()
    return clock() - started


def scaling(settings: Mapping[str, Any]) -> dict[str, float]:
    """The share of a cine's work that no worker takes, and from it the rate on `CORES` cores, by Amdahl's law.

    That share is finding the scans, and writing the tables and the page.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with tempfile.TemporaryDirectory() as folder, silenced():
            total_s = _seconds(lambda: segment_scans(**settings, output_dir=folder))
            total_s -= _seconds(lambda: Model.load(settings.get("checkpoint")))  # once for a whole study
            serial_s = _seconds(lambda: (find_scans(settings["dataset_dir"]), write_report(Study(folder))))
    finally:
        torch.set_num_threads(threads)
    each_s = serial_s + (total_s - serial_s) / CORES
    return {"one_core_s": total_s, "serial_share": serial_s / total_s, "cines_an_hour_on_16_cores": 3600 / each_s}


def time_step(settings: Mapping[str, Any], checkout: Path | None = None) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return _printed(_STEP, checkout, settings={**settings, "output_dir": folder}, steps=STEPS)[0]
