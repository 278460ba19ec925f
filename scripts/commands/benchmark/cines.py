"""Timing `segment` on a cine, and a training step, in a new process: this uavit's, or another release's."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from ...core.faults import InputError
from ...core.files import PACKAGE
from ...core.hardware import choose_device, choose_precision
from ...scans.phantoms import SPACING_MM, phantom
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
# In fp32, with the full share of unlabelled slices, and over whole turns of the teacher.
_STEP = """
from {package}.commands.benchmark.clocks import run_steps, scratch_trainer
with scratch_trainer([], {settings!r} | dict(precision="fp32", ramp=1e-6, use_unlabeled=True)) as trainer:
    run_steps(trainer, {steps})
    print(sum(run_steps(trainer, {steps})) / {steps})
"""
STEPS = 40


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


def time_step(settings: Mapping[str, Any], checkout: Path | None = None) -> float:
    return _printed(_STEP, checkout, settings=dict(settings), steps=STEPS)[0]
