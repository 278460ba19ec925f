"""Speed on this computer: ours beside the U-Net's, measured in one run. Nothing else should be running."""

import math
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from torch.utils.flop_counter import FlopCounterMode

from ..bundle.workflows import load_config, run_workflow
from ..faults import InputError
from ..files import output_folder, write_json
from ..hardware import DTYPES
from ..reports.figures import draw_race, save_figure
from ..scans.formats.opened import ArraySource
from ..scans.phantoms import phantom
from .timing import clock, run_steps, scratch_trainer

BENCHMARK_FORMAT = 1
NETWORKS = {"Segmenter": [], "U-Net": ["networks/unet"]}
BASELINE = ["paper", "methods/uncertainty_aware", "networks/unet"]
BASELINE_STEPS, BASELINE_DICE = 30_000, 0.817
GOALS = (BASELINE_DICE, 0.9)
RACE_EPOCHS = 6


def _seconds(action: Any, repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        started = clock()
        action()
        times.append(clock() - started)
    return median(times[1:])  # the first call warms up


def _peak_flops(device: torch.device, precision: str) -> float:
    sides = (512, 1024, 2048) if device.type == "cpu" else (4096, 8192)
    squares = (torch.rand(side, side, device=device, dtype=DTYPES[precision]) for side in sides)
    return max(2 * len(square) ** 3 / _seconds(lambda square=square: square @ square, 5) for square in squares)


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
            "share_of_peak": flops / seconds / _peak_flops(device, trainer.precision),
            "data_share": _seconds(lambda: trainer.sampler.draw(1.0, device), 10) / seconds,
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


def _volume_seconds(checkpoint: Path, views: int, overrides: Mapping[str, Any]) -> float:
    """From the array to its mask and uncertainty, for 10 slices of 256 x 216 pixels of 1.5 mm, which is usual."""
    image = np.kron(phantom(0)[0][16:-16, 14:-14], np.ones((4, 4, 2)))[::3, ::3, :10]
    margins = [(pad // 2, pad - pad // 2) for pad in np.subtract((256, 216, 10), image.shape)]
    source = ArraySource(np.pad(image, margins, mode="edge"), (1.5, 1.5, 10))
    settings = {key: overrides[key] for key in ("device", "precision") if key in overrides}
    settings |= {"checkpoint": str(checkpoint), "views": views, "dataset#data": [], "handlers": []}
    part = load_config("inference", ["inference"], settings).parser.get_parsed_content
    prepare, predictor = part("preprocessing"), part("evaluator")
    return _seconds(lambda: predictor.process(prepare({"image": "volume", "source": source})), 3)


def run_benchmark(minutes: float = 5, output_dir: object = None, **overrides: Any) -> None:
    """Time both networks' steps, give each `minutes` of training, and time the result on a volume."""
    if not isinstance(minutes, int | float) or minutes <= 0:
        raise InputError(f"minutes is {minutes!r}; give each network's training time as a number above 0")
    overrides = {key: value for key, value in overrides.items() if value is not None}
    folder = output_folder(output_dir, "benchmark_")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: already holds something; choose another --output_dir")
    results: dict[str, Any] = {}
    for name, overlays in NETWORKS.items():
        own = {key: value for key, value in overrides.items() if not (overlays and key.startswith("network_def"))}
        result = results[name] = _step(overlays, own)
        result["curve"] = _race(overlays, own, math.ceil(60 * minutes / result["step_s"]), folder / name.lower())
        result["minutes_to_dice"] = {
            goal: next((m for m, dice in result["curve"] if dice >= goal), None) for goal in GOALS
        }
        result["volume_s_by_views"] = {views: _volume_seconds(folder / name.lower(), views, own) for views in (4, 1)}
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
    write_json(folder / "benchmark.json", about | results | {"UA-MT": baseline})
    save_figure(
        draw_race({name: result["curve"] for name, result in results.items()}, phantoms), folder / "dice_minutes.png"
    )
    print(_summary(results, baseline), f"Details: {folder}", sep="\n")


def _summary(results: Mapping[str, Any], baseline: Mapping[str, Any]) -> str:
    lines = [
        f"{name}: {r['step_s']:.2f} s a step, at {r['share_of_peak']:.0%} of the matmul peak, "
        f"{r['data_share']:.0%} of it on data; "
        f"a volume in {r['volume_s_by_views'][4]:.2f} s, or {r['volume_s_by_views'][1]:.2f} s with --views 1"
        + "".join(f"; Dice {dice:.3f} after {minutes:.1f} minutes" for minutes, dice in r["curve"][-1:])
        for name, r in results.items()
    ]
    ratio = f"{baseline['times_ours']:.0f} times ours" if baseline["times_ours"] else "which this run did not reach"
    total = f"{baseline['total_minutes'] / 60:.0f} hours to its published {BASELINE_DICE}"
    return "\n".join([*lines, f"UA-MT on a U-Net: {baseline['step_s']:.1f} s a step, so {total}, {ratio}"])
