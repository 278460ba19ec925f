"""Speed on this computer: ours beside the U-Net's, measured in one run. Nothing else should be running."""

import math
import platform
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from torch.utils.flop_counter import FlopCounterMode

from ..bundle.workflows import load_config, run_workflow
from ..faults import InputError
from ..files import output_folder, write_json
from ..reports.figures import draw_race, save_figure
from ..scans.layouts import find_scans
from .editing import time_edits
from .segmenting import time_cine, volume_seconds, write_cine
from .timing import clock, median_seconds, peak_flops, run_steps, scratch_trainer

BENCHMARK_FORMAT = 1
NETWORKS = {"Segmenter": [], "U-Net": ["networks/unet"]}
BASELINE = ["paper", "methods/uncertainty_aware", "networks/unet"]
BASELINE_STEPS, BASELINE_DICE = 30_000, 0.817
GOALS = (BASELINE_DICE, 0.9)
RACE_EPOCHS = 6


def _step(overlays: Sequence[str], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Over whole cycles of the teacher, once the student has trained enough for it to find a heart of usual size."""
    with scratch_trainer(overlays, overrides) as trainer:
        cycle = getattr(trainer.sampler.unlabeled, "interval", 1)
        run_steps(trainer, 5 * cycle)
        seconds = fmean(run_steps(trainer, 2 * cycle))
        with FlopCounterMode(display=False) as counter:
            run_steps(trainer, 2 * cycle)
        device, flops = trainer.state.device, counter.get_total_flops() / (2 * cycle)
        return {
            "device": torch.cuda.get_device_name(device)
            if device.type == "cuda"
            else torch.cpu.get_capabilities().get("cpu_name", platform.machine()),
            "precision": trainer.precision,
            "step_s": seconds,
            "step_gflop": flops / 1e9,
            "share_of_peak": flops / seconds / peak_flops(device, trainer.precision),
            "data_share": median_seconds(lambda: trainer.sampler.draw(1.0, device), 10) / seconds,
        }


def _race(overlays: Sequence[str], overrides: Mapping[str, Any], steps: int, folder: Path) -> list[tuple[float, float]]:
    """Minutes of training steps, and the validation Dice then. Reading the scans and validating are not counted."""
    length = {"epochs": RACE_EPOCHS, "steps_per_epoch": math.ceil(steps / RACE_EPOCHS), "output_dir": str(folder)}
    workflow = load_config("training", ["train", *overlays], {"calibrate": False, **overrides, **length})
    trainer, history = (workflow.parser.get_parsed_content(f"train#{name}") for name in ("trainer", "history"))
    minutes = []
    trainer.add_event_handler(Events.EPOCH_STARTED, lambda: minutes.append(-clock() / 60))
    trainer.add_event_handler(
        Events.ITERATION_COMPLETED(every=trainer.state.epoch_length),
        lambda: minutes.append(minutes.pop() + clock() / 60),
    )
    run_workflow(workflow)
    return [
        (float(total), row["val_dice"])
        for total, row in zip(np.cumsum(minutes), history.rows, strict=True)
        if "val_dice" in row
    ]


def run_benchmark(
    minutes: float = 5, output_dir: str | Path | None = None, cine: str | Path | None = None, **overrides: Any
) -> None:
    """Time both networks' steps, give each `minutes` of training, and time the result on a volume and a cine."""
    if not isinstance(minutes, int | float) or minutes <= 0:
        raise InputError(f"minutes is {minutes!r}; give each network's training time as a number above 0")
    overrides = {key: value for key, value in overrides.items() if value is not None}
    folder = output_folder(output_dir, "benchmark_")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: already holds something; choose another --output_dir")
    if cine is None:
        folder.mkdir(parents=True, exist_ok=True)
        cine = write_cine(folder / "phantom_cine.nii.gz")
    elif (count := len(find_scans(cine))) != 1:
        raise InputError(f"{cine}: holds {count} scans; --cine is one file, or the folder of one DICOM cine")
    results: dict[str, Any] = {}
    for name, overlays in NETWORKS.items():
        own = {key: value for key, value in overrides.items() if not (overlays and key.startswith("network_def"))}
        result = results[name] = _step(overlays, own)
        result["curve"] = _race(overlays, own, math.ceil(60 * minutes / result["step_s"]), folder / name.lower())
        result["minutes_to_dice"] = {
            goal: next((m for m, dice in result["curve"] if dice >= goal), None) for goal in GOALS
        }
        settings: dict[str, Any] = {key: own[key] for key in ("device", "precision") if key in own}
        settings["checkpoint"] = str(folder / name.lower())
        result["volume_s_by_views"] = {views: volume_seconds(settings | {"views": views}) for views in (4, 1)}
        result["cine"] = time_cine(settings | {"dataset_dir": str(cine), "views": 1})
    with scratch_trainer(
        BASELINE, {key: value for key, value in own.items() if key not in ("window", "pixel_mm")}
    ) as trainer:
        baseline = {
            "step_s": (seconds := fmean(run_steps(trainer, 3)[1:])),
            "total_minutes": seconds * BASELINE_STEPS / 60,
        }
    reached = results["Segmenter"]["minutes_to_dice"][BASELINE_DICE]
    baseline["times_ours"] = reached and baseline["total_minutes"] / reached
    phantoms = "dataset_dir" not in overrides
    about = {"format_version": BENCHMARK_FORMAT, "phantoms": phantoms, "threads": torch.get_num_threads()}
    edits = time_edits()
    write_json(folder / "benchmark.json", about | results | {"UA-MT": baseline, "edits": edits})
    save_figure(
        draw_race({name: result["curve"] for name, result in results.items()}, phantoms), folder / "dice_minutes.png"
    )
    print(*_summary(results, baseline, edits), f"Details: {folder}", sep="\n")


def _lines(name: str, result: Mapping[str, Any]) -> Iterator[str]:
    volume, cine = result["volume_s_by_views"], result["cine"]
    yield f"{name}, in {result['precision']}"
    yield (
        f"  A step: {result['step_s']:.2f} s, at {result['share_of_peak']:.0%} of the matmul peak, "
        f"{result['data_share']:.0%} of it on data"
    )
    yield from (f"  Dice {dice:.3f} after {minutes:.1f} minutes" for minutes, dice in result["curve"][-1:])
    yield f"  A volume: {volume[4]:.2f} s, or {volume[1]:.2f} s with --views 1"
    memory = f" and {cine['peak_gb']:.2f} GB" if cine["peak_gb"] else ""
    yield f"  A cine with --views 1: {cine['command_s']:.1f} s{memory} for the whole command"
    yield f"  Each further cine: {cine['further_s']:.1f} s, at {cine['share_of_fp32_peak']:.0%} of the peak in fp32"


def _summary(results: Mapping[str, Any], baseline: Mapping[str, Any], edits: Mapping[str, Any]) -> Iterator[str]:
    for name, result in results.items():
        yield from _lines(name, result)
    total = f"{baseline['total_minutes'] / 60:.0f} hours for its {BASELINE_STEPS:,}"
    yield f"UA-MT on a U-Net: {baseline['step_s']:.1f} s a step, so {total}"
    seconds = f"{edits['one_frame_s']:.2f} s, or {edits['every_frame_s']:.2f} s in every frame"
    yield f"An edit among {edits['subjects']:,} subjects: {seconds}"
