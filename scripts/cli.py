"""The `uavit` command. It only composes the bundle's configs, and imports nothing heavy until one runs."""

import inspect
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import fire
from fire.decorators import SetParseFn

from . import __version__
from .faults import InputError, report_plainly

# fire would turn a folder named 1e3 or a,b into a number or a tuple.
_paths_stay_text = SetParseFn(
    str,
    "scans",
    "masks",
    "folder",
    "subject",
    "mask",
    "dataset_dir",
    "output_dir",
    "ckpt_dir",
    "datalist",
    "checkpoint",
    "initial_weights",
)


def _run(run_id: str, configs: Sequence[str], overlays: object = (), **overrides: Any) -> None:
    from .bundle.workflows import overlay_names, run_config

    run_config(run_id, [*configs, *overlay_names(overlays)], {k: v for k, v in overrides.items() if v is not None})


@_paths_stay_text
def train(scans: str | None = None, overlays: object = (), **overrides: Any) -> None:
    """Train on labelled and unlabelled scans; with none, on phantoms.

    uavit train SCANS --output_dir runs/mine
    uavit train SCANS --label_order LV,MYO,SCAR
    uavit train SCANS --overlays methods/mean_teacher,networks/unet --epochs 3
    """
    _run("training", ["train"], overlays, **{"dataset_dir": scans} | overrides)


@_paths_stay_text
def adapt(scans: str | None = None, overlays: object = (), **overrides: Any) -> None:
    """Fit the shipped weights, or --initial_weights, to your scans. It needs no label, and uses those that it finds.

    uavit adapt SCANS --output_dir runs/ours
    """
    if scans is None and "dataset_dir" not in overrides:
        raise InputError("name the folder of scans to adapt to: uavit adapt SCANS --output_dir OUT")
    _run("training", ["train", "adapt"], overlays, **{"dataset_dir": scans} | overrides)


@_paths_stay_text
def select(scans: str | None = None, **overrides: Any) -> None:
    """Choose the subjects that are most worth labelling next.

    uavit select SCANS --count 5
    """
    _run("selecting", ["select"], **{"dataset_dir": scans} | overrides)


@_paths_stay_text
def segment(scans: str | None = None, **overrides: Any) -> None:
    """Write masks, uncertainty maps, measurements.csv and report.html.

    uavit segment SCANS --output_dir OUT
    """
    if scans is None and "dataset_dir" not in overrides:
        raise InputError("name the folder or file to segment: uavit segment SCANS --output_dir OUT")
    _run("inference", ["inference"], **{"dataset_dir": scans} | overrides)


@_paths_stay_text
def measure(masks: str | None = None, **overrides: Any) -> None:
    """Rebuild the table and the report from corrected masks.

    uavit measure OUT
    """
    _run("measuring", ["measure"], **{"dataset_dir": masks} | overrides)


@_paths_stay_text
def review(folder: str, port: int = 8765) -> None:
    """Serve the report on this computer, and save the corrections that you make in it.

    uavit review OUT --port 8765
    """
    from .reports.server import serve

    serve(folder, port)


@_paths_stay_text
def correct(folder: str, subject: str, **edits: Any) -> None:
    """Correct a subject from a script. Slices and frames count from 1; with no --frame, all are changed.

    uavit correct OUT SUBJECT --remove RV --slice 6 --frame 25
    uavit correct OUT SUBJECT --restore LV,MYO --slice 1
    uavit correct OUT SUBJECT --ed_frame 1 --es_frame 12 --accept
    uavit correct OUT SUBJECT --mask FRAME.nii.gz --frame 12
    uavit correct OUT SUBJECT --undo
    """
    from .reports import correcting

    if unknown := sorted(edits.keys() - inspect.signature(correcting.correct).parameters.keys()):
        raise InputError(f"--{unknown[0]} is not an option; see uavit correct --help")
    print(correcting.correct(folder, subject, **edits))


@_paths_stay_text
def evaluate(scans: str | None = None, **overrides: Any) -> None:
    """Score weights against labelled scans.

    uavit evaluate SCANS --checkpoint runs/mine/model.pt --output_dir SCORES
    """
    _run("evaluation", ["train", "evaluate"], **{"dataset_dir": scans} | overrides)


@_paths_stay_text
def check(scans: str | None = None, **overrides: Any) -> None:
    """List what a folder holds, and every fault in it.

    uavit check SCANS
    """
    _run("checking", ["check"], **{"dataset_dir": scans} | overrides)


@_paths_stay_text
def sweep(name: str, scans: str | None = None, **options: Any) -> None:
    """Redo a table of the paper, or run a sweep file of your own.

    uavit sweep table3 SCANS --datalist split.json --seeds 0,1,2 --steps 500 --output_dir runs/table3
    """
    from .experiments.sweeps import run_sweep

    options.setdefault("dataset_dir", scans)
    run_sweep(name, **options)


@_paths_stay_text
def benchmark(scans: str | None = None, **options: Any) -> None:
    """Time training and inference on this computer, beside the U-Net's.

    uavit benchmark SCANS --datalist split.json --labeled_patients 7 --output_dir runs/speed
    """
    from .experiments.benchmark import run_benchmark

    options.setdefault("dataset_dir", scans)
    run_benchmark(**options)


@_paths_stay_text
def bundle(folder: str, checkpoint: str | None = None) -> None:
    """Write a bundle folder for MONAI Label or the model zoo.

    uavit bundle DIR --checkpoint runs/mine/model.pt
    """
    from .bundle.packaging import write_bundle

    print(f"Bundle: {write_bundle(folder, checkpoint)}")


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command
    for command in (train, adapt, select, segment, review, correct, measure, evaluate, check, sweep, benchmark, bundle)
}


def _help(names: Sequence[str]) -> str:
    """fire's own help is paged, and takes `--help` for one of the overrides."""
    parts = ["uavit: masks, uncertainty and measurements from cardiac MRI, or of your own structures."]
    for name in names:
        summary, _, *examples = (inspect.getdoc(COMMANDS[name]) or "").splitlines()
        parts.append("\n".join([f"{name:10} {summary}", *(f"{'':12} {example}" for example in examples)]))
    return "\n\n".join([*parts, "Any id of a config can be overridden as --ID VALUE. --version gives the version."])


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    report_plainly()
    if words[:1] == ["--version"]:
        print(f"uavit {__version__}")
    elif not words or {"-h", "--help"} & set(words):
        print(_help([name for name in words[:1] if name in COMMANDS] or list(COMMANDS)))
    elif words[0] not in COMMANDS:
        raise InputError(f"{words[0]!r} is not a command; use {', '.join(COMMANDS)}")
    else:
        sys.path.append(os.fspath(Path.cwd()))  # where a user's own method lies, as with `python -m monai.bundle`
        fire.Fire(COMMANDS[words[0]], words[1:], name=f"uavit {words[0]}")
