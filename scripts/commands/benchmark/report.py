"""Speed on this computer: ours beside the U-Net's, measured in one run. Nothing else should be running."""

import math
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from ignite.engine import Events

from ...bundle.workflows import load_config, run_workflow
from ...core.faults import InputError
from ...core.files import output_folder, write_json
from ...core.options import given_options
from ...evaluation.figures import draw_race, save_figure
from ...scans.layouts import find_scans
from .cines import scaling, share_of_peak, time_cine, time_step, write_cine
from .clocks import clock, counting_flops, median_seconds, peak_flops, run_steps, scratch_trainer

BENCHMARK_FORMAT = 2
NETWORKS = {"Segmenter": [], "U-Net": ["networks/unet"]}
GOALS = (0.817, 0.9)  # the first is UA-MT's published Dice on ACDC with 7 labelled patients
RACE_EPOCHS = 6
RATIOS = {"command_s": "The whole command", "further_s": "Each further cine", "fp32_step_s": "A step in fp32"}


def _step(overlays: Sequence[str], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Over whole cycles of the teacher, once the student has trained enough for it to find a heart of usual size."""
    with scratch_trainer(overlays, overrides) as trainer:
        cycle = 2 * getattr(trainer.sampler.unlabeled, "interval", 1)
        run_steps(trainer, 2 * cycle)
        seconds = fmean(run_steps(trainer, cycle))
        with counting_flops(trainer.precision) as counter:
            run_steps(trainer, cycle)
        device, flops = trainer.state.device, counter.get_total_flops() / cycle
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


def _cine(settings: Mapping[str, Any]) -> dict[str, Any]:
    timed = time_cine(settings)
    return timed | share_of_peak(settings, timed["further_s"])


def _ratios(
    checkout: Path, cine: Mapping[str, Any], overrides: Mapping[str, Any], ours: Mapping[str, Any]
) -> dict[str, Any]:
    """How many times as fast this uavit is, each with its own shipped weights and defaults."""
    paths = {key: os.path.abspath(overrides[key]) for key in ("dataset_dir", "datalist") if key in overrides}
    training = {**overrides, **paths}
    theirs = time_cine(cine, checkout) | {"fp32_step_s": time_step(training, checkout)}
    ours = {**ours, "fp32_step_s": time_step(training)}
    ratios = {key: theirs[key] / ours[key] for key in RATIOS}
    return {"theirs": theirs, "fp32_step_s": ours["fp32_step_s"], "times_as_fast": ratios}


def run_benchmark(
    minutes: float = 5,
    output_dir: str | Path | None = None,
    cine: str | Path | None = None,
    against: str | Path | None = None,
    **overrides: Any,
) -> None:
    """Time the shipped weights on a cine. Give both networks `minutes` of training, and time their steps and that cine.

    Args:
        against: the source of another release, which is timed beside this one.
    """
    if not isinstance(minutes, int | float) or minutes <= 0:
        raise InputError(f"minutes is {minutes!r}; give each network's training time as a number above 0")
    if against is not None and not Path(against, "scripts", "cli.py").is_file():
        raise InputError(f"{against}: not uavit's source; --against takes a folder that git has checked out")
    overrides = given_options(overrides)
    folder = output_folder(output_dir, "benchmark_")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: already holds something; choose another --output_dir")
    if cine is None:
        folder.mkdir(parents=True, exist_ok=True)
        cine = write_cine(folder / "phantom_cine.nii.gz")
    elif (count := len(find_scans(cine))) != 1:
        raise InputError(f"{cine}: holds {count} scans; --cine is one file, or the folder of one DICOM cine")
    segmenting: dict[str, Any] = {key: overrides[key] for key in ("device", "precision") if key in overrides}
    segmenting["dataset_dir"] = os.path.abspath(cine)
    phantoms = "dataset_dir" not in overrides
    results: dict[str, Any] = {"phantoms": phantoms, "threads": torch.get_num_threads(), "shipped": _cine(segmenting)}
    results["shipped"] |= scaling(segmenting)
    if against is not None:
        results["against"] = _ratios(Path(against), segmenting, overrides, results["shipped"])
    for name, overlays in NETWORKS.items():
        settings = {key: value for key, value in overrides.items() if not (overlays and key.startswith("network_def"))}
        result = results[name] = _step(overlays, settings)
        result["curve"] = _race(overlays, settings, math.ceil(60 * minutes / result["step_s"]), folder / name.lower())
        result["minutes_to_dice"] = {
            goal: next((m for m, dice in result["curve"] if dice >= goal), None) for goal in GOALS
        }
        result["cine"] = _cine(segmenting | {"checkpoint": str(folder / name.lower())})
    write_json(folder / "benchmark.json", {"format_version": BENCHMARK_FORMAT} | results)
    curves = {name: results[name]["curve"] for name in NETWORKS}
    save_figure(draw_race(curves, phantoms), folder / "dice_minutes.png")
    print(*_summary(results), f"Details: {folder}", sep="\n")


def _cine_lines(cine: Mapping[str, Any]) -> Iterator[str]:
    memory = f" and {cine['peak_gb']:.2f} GB" if cine["peak_gb"] else ""
    yield f"  A cine: {cine['command_s']:.1f} s{memory} for the whole command"
    yield f"  Each further cine: {cine['further_s']:.1f} s, at {cine['share_of_peak']:.0%} of the matmul peak"


def _summary(results: Mapping[str, Any]) -> Iterator[str]:
    yield "The shipped weights"
    yield from _cine_lines(results["shipped"])
    share, rate = results["shipped"]["serial_share"], results["shipped"]["cines_an_hour_on_16_cores"]
    yield f"  {share:.0%} of the work stays on one core, so 16 such cores should do {rate:.0f} cines an hour"
    if "against" in results:
        yield "Times as fast as the other release"
        yield from (f"  {RATIOS[key]}: {ratio:.2f}" for key, ratio in results["against"]["times_as_fast"].items())
    for name in NETWORKS:
        result = results[name]
        yield f"{name}, in {result['precision']}"
        yield (
            f"  A step: {result['step_s']:.2f} s, at {result['share_of_peak']:.0%} of the matmul peak, "
            f"{result['data_share']:.0%} of it on data"
        )
        yield from (f"  Dice {dice:.3f} after {minutes:.1f} minutes" for minutes, dice in result["curve"][-1:])
        yield from _cine_lines(result["cine"])
