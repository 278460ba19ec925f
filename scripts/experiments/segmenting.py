"""Timing `segment`: on a volume, and on a cine with all that the command does."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from torch.utils.flop_counter import FlopCounterMode

from ..bundle.workflows import load_config, run_workflow
from ..faults import InputError
from ..files import PACKAGE
from ..scans.formats.opened import ArraySource
from ..scans.phantoms import SPACING_MM, phantom
from .timing import clock, median_seconds, peak_flops, silenced

SIZE, FRAMES = (256, 216), 20  # which are usual
# Linux counts the memory of the process that started another as that one's too, in all but this file.
_COMMAND = f"""
import pathlib, sys
from {PACKAGE}.cli import main
main(sys.argv[1:])
status = pathlib.Path("/proc/self/status")
print(status.read_text().split("VmHWM:")[1].split()[0] if status.exists() else 0)
"""


def write_cine(path: Path) -> Path:
    image, _ = phantom(0, FRAMES, SIZE)
    nib.save(nib.Nifti1Image(image, np.diag([*SPACING_MM, 1])), path)
    return path


def volume_seconds(settings: Mapping[str, Any]) -> float:
    """From the array to its mask and uncertainty."""
    part = load_config("inference", ["inference"], {**settings, "dataset#data": [], "handlers": []}).parser
    prepare, predictor = map(part.get_parsed_content, ("preprocessing", "evaluator"))
    image, _ = phantom(0, 1, SIZE)
    entry = {"image": "volume", "source": ArraySource(image[..., 0], SPACING_MM)}
    return median_seconds(lambda: list(predictor.process_subject([prepare(entry)])), 3)


def _command(settings: Mapping[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        words = [f"--{key}={value}" for key, value in {**settings, "output_dir": folder}.items()]
        started = clock()
        done = subprocess.run([sys.executable, "-c", _COMMAND, "segment", *words], capture_output=True, text=True)
        seconds = clock() - started
    if done.returncode:
        raise InputError(f"uavit segment failed: {done.stderr.strip()}")
    return {"command_s": seconds, "peak_gb": int(done.stdout.split()[-1]) * 1024 / 1e9 or None}


def _further(settings: Mapping[str, Any]) -> tuple[float, Any]:
    """Seconds from finding the scan to the report, with the weights at hand, and the device."""
    with tempfile.TemporaryDirectory() as folder:
        workflow = load_config("inference", ["inference"], {**settings, "output_dir": folder, "evaluator#title": None})
        with silenced():
            workflow.parser.get_parsed_content("network_def")
            started = clock()
            run_workflow(workflow)
        return clock() - started, workflow.parser.get_parsed_content("chosen_device")


def time_cine(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The whole command in a new process, and each further cine of a batch, with its share of the peak in fp32."""
    with FlopCounterMode(display=False) as counter:
        _further({**settings, "precision": "fp32"})
    (seconds, device), flops = _further(settings), counter.get_total_flops()
    share = flops / seconds / peak_flops(device, "fp32")
    return _command(settings) | {"further_s": seconds, "gflop": flops / 1e9, "share_of_fp32_peak": share}
