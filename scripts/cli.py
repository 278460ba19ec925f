"""The `uavit` command. It imports nothing heavy until a command runs."""

import inspect
import logging.config
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import fire
from fire.decorators import SetParseFn

from . import __version__
from .core.allocator import keep_freed_memory
from .core.exports import imported_quickly
from .core.faults import InputError, report_plainly
from .core.files import bundle_root
from .core.options import MEANINGS, config_options, converted, given_options, option_lines, plain_options

# fire would turn a folder named 1e3, or a reason such as a,b, into a number or a tuple.
_paths_stay_text = SetParseFn(
    str,
    "scans",
    "masks",
    "folder",
    "subject",
    "mask",
    "cine",
    "against",
    "readings",
    "reference",
    "series",
    "dataset_dir",
    "output_dir",
    "ckpt_dir",
    "datalist",
    "checkpoint",
    "initial_weights",
    "reader",
    "read",
    "reads",
    "keep",
    "exclude",
    "points",
    "columns",
    "where",
    "missing",
    "sheet",
)


def _run(run_id: str, configs: Sequence[str], overlays: Any = (), **overrides: Any) -> None:
    workflows = imported_quickly(".bundle.workflows")
    workflows.run_config(run_id, [*configs, *workflows.overlay_names(overlays)], given_options(overrides))


def _run_plainly(run_id: str, config: str, module: str, function: str, overrides: Mapping[str, Any]) -> None:
    """Call the function that does what the config does, unless an option needs MONAI, which takes seconds to import."""
    if (options := plain_options(config, overrides)) is None:
        return _run(run_id, [config], **overrides)
    logging.config.fileConfig(Path(bundle_root(), "configs", "logging.conf"), disable_existing_loggers=False)
    getattr(imported_quickly(module), function)(**options)


@_paths_stay_text
def train(scans: str | None = None, overlays: str | Sequence[str] = (), **overrides: Any) -> None:
    """Train on labelled and unlabelled scans; with none, on phantoms.

    uavit train SCANS --output_dir runs/mine
    uavit train SCANS --label_order LV,MYO,SCAR
    uavit train SCANS --overlays methods/mean_teacher,networks/unet --epochs 3
    """
    _run("training", ["train"], overlays, **{"dataset_dir": scans} | overrides)


@_paths_stay_text
def adapt(scans: str | None = None, overlays: str | Sequence[str] = (), **overrides: Any) -> None:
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
    if "anonymous" in overrides:
        raise InputError(
            "segment has no --anonymous; segment without it, and then run uavit share OUT --output_dir DIR"
        )
    _run_plainly("inference", "inference", ".commands.segment", "segment_scans", {"dataset_dir": scans} | overrides)


@_paths_stay_text
def measure(masks: str | None = None, **overrides: Any) -> None:
    """Take in what another viewer has edited, or measure any other folder of masks.

    uavit measure OUT
    uavit measure MASKS --output_dir OUT
    """
    _run_plainly("measuring", "measure", ".commands.measure", "measure_masks", {"dataset_dir": masks} | overrides)


@_paths_stay_text
def review(folder: str, port: int = 8765, reader: str | None = None, read: str = "main") -> None:
    """Serve the report on this computer, and save your corrections. Open the address that it prints, with its token.

    uavit review OUT --reader NAME
    uavit review OUT --reader NAME --read second    # blind to every other read
    """
    from .review.server import serve

    serve(folder, port, reader, read)


@_paths_stay_text
def correct(
    folder: str,
    subject: str,
    *,
    remove: Any = None,
    restore: Any = None,
    slice: Any = None,
    frame: object = None,
    mask: str | None = None,
    label_order: Any = None,
    valve: object = None,
    points: str | None = None,
    ed_frame: object = None,
    es_frame: object = None,
    swap: bool = False,
    accept: bool = False,
    exclude: str | None = None,
    include: bool = False,
    reader: str | None = None,
    read: str = "main",
    undo: bool = False,
    redo: bool = False,
) -> None:
    """Correct a subject from a script. Slices and frames count from 1; with no --frame, all are changed.

    uavit correct OUT SUBJECT --remove RV --slice 6 --frame 25
    uavit correct OUT SUBJECT --restore LV,MYO --slice 1
    uavit correct OUT SUBJECT --ed_frame 1 --es_frame 12 --accept --reader NAME
    uavit correct OUT SUBJECT --mask FRAME.nii.gz --frame 12
    uavit correct OUT SUBJECT --valve LV --frame ED --points "x,y,z;x,y,z;x,y,z"
    uavit correct OUT SUBJECT --exclude "breathing motion"
    uavit correct OUT SUBJECT --undo
    """
    given = {name: value for name, value in locals().items() if value is not None and value is not False}
    from .commands.correct import correct

    print(correct(**given))


@_paths_stay_text
def export(folder: str, output_dir: str | None = None, anonymous: bool = False) -> None:
    """Write the results that came from DICOM as Segmentations and a structured report.

    uavit export OUT --output_dir DIR
    uavit export OUT --anonymous    # with the cine's images, new UIDs, and nothing of whose they are
    """
    from .commands.export import export

    export(folder, output_dir, anonymous)


@_paths_stay_text
def share(folder: str, output_dir: str | None = None, keep: str | None = None) -> None:
    """Write a copy of the results, with your corrections, that holds no name, id, date or path.

    uavit share OUT --output_dir DIR
    uavit share OUT --output_dir DIR --keep sex,age_years,group
    """
    from .commands.share import share

    share(folder, output_dir, keep)


@_paths_stay_text
def compare(
    folder: str,
    readings: str | None = None,
    *,
    reads: str | None = None,
    columns: str | None = None,
    where: str | None = None,
    decimal: str | None = None,
    missing: str | None = None,
    sheet: str | None = None,
) -> None:
    """Give the agreement of the measurements with your own readings, from a CSV or .xlsx file, or of two reads.

    uavit compare OUT READINGS.xlsx
    uavit compare OUT READINGS.csv --columns "Nr=subject;EDV=rv_edv_ml" --where Reader=AB
    uavit compare OUT --reads main,second
    """
    if (readings is None) == (reads is None):
        raise InputError("name either a table of readings, or two reads: uavit compare OUT --reads main,second")
    from .commands.compare import compare, compare_reads

    if readings is None:
        return compare_reads(folder, str(reads))
    compare(folder, readings, columns=columns, where=where, decimal=decimal, missing=missing, sheet=sheet)


@_paths_stay_text
def calibrate(
    scans: str | None = None,
    *,
    output_dir: str | None = None,
    checkpoint: str | None = None,
    label_order: Any = None,
    datalist: str | None = None,
    split: str = "validation",
    ignore_value: int | None = None,
    complete_labels: bool = False,
    views: int | None = None,
    device: str = "auto",
    precision: str = "fp32",
) -> None:
    """Measure how far off the weights are at your site, and write a model with your site's intervals.

    uavit calibrate LABELLED --output_dir MODEL
    uavit calibrate OUT --output_dir MODEL
    """
    options = converted(locals())
    if scans is None:
        raise InputError("name labelled scans, or results with accepted subjects: uavit calibrate SCANS")
    from .commands.calibrate import calibrate

    calibrate(**options)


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
    _run_plainly("checking", "check", ".scans.check", "check_scans", {"dataset_dir": scans or ""} | overrides)


@_paths_stay_text
def sweep(name: str, scans: str | None = None, **options: Any) -> None:
    """Redo a table of the paper, or run a sweep file of your own.

    uavit sweep table3 SCANS --datalist split.json --seeds 0,1,2 --steps 500 --output_dir runs/table3
    """
    from .commands.sweep import run_sweep

    options.setdefault("dataset_dir", scans)
    run_sweep(name, **options)


@_paths_stay_text
def benchmark(scans: str | None = None, **options: Any) -> None:
    """Time training and inference on this computer, beside the U-Net's.

    uavit benchmark SCANS --datalist split.json --labeled_patients 7 --output_dir runs/speed
    """
    from .commands.benchmark.report import run_benchmark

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
    for group in (
        (segment, review, correct, measure, export, share, compare, calibrate),
        (check, train, adapt, select, evaluate),
        (sweep, benchmark, bundle),
    )
    for command in group
}
_CONFIGS = {
    "segment": ["inference"],
    "train": ["train"],
    "adapt": ["train", "adapt"],
    "evaluate": ["train", "evaluate"],
    **{name: [name] for name in ("measure", "check", "select")},
}
_OF_EXPERIMENTS: dict[str, dict[str, Any]] = {
    "sweep": {"setting": "cpu", "seeds": 0} | dict.fromkeys(("steps", "rows", "shares", "overlays", "output_dir")),
    "benchmark": {"minutes": 5, "cine": None, "against": None, "output_dir": None},
}
_OWN_PLACES = {"measure": "the masks' folder", "export": "OUT/dicom", "share": "none"}


def _options(name: str) -> dict[str, Any]:
    parameters = inspect.signature(COMMANDS[name]).parameters
    options = config_options(_CONFIGS[name]) if name in _CONFIGS else dict(_OF_EXPERIMENTS.get(name, {}))
    options |= {key: parameter.default for key, parameter in parameters.items() if key in MEANINGS}
    return options | ({"output_dir": _OWN_PLACES[name]} if name in _OWN_PLACES else {})


def _help(names: Sequence[str]) -> str:
    """fire's own help is paged, and takes `--help` for one of the overrides."""
    parts = ["uavit: masks, uncertainty and measurements from cardiac MRI, or of your own structures."]
    for name in names:
        summary, _, *examples = (inspect.getdoc(COMMANDS[name]) or "").splitlines()
        parts.append("\n".join([f"{name:10} {summary}", *(f"{'':12} {example}" for example in examples)]))
    if len(names) > 1:
        return "\n\n".join([*parts, "uavit COMMAND --help lists its options. --version gives the version."])
    [name] = names
    parts += ["\n".join(option_lines(_options(name)))]
    if name in _CONFIGS | _OF_EXPERIMENTS:
        parts.append(f"Any other id of configs/{_CONFIGS.get(name, ['train'])[0]}.json can be set as --ID VALUE.")
    return "\n\n".join(filter(None, parts))


def _refuse_unknown_options(name: str, words: Sequence[str]) -> None:
    """fire would run a command first, and then remark on what was left over."""
    parameters = inspect.signature(COMMANDS[name]).parameters
    given = (word[2:].partition("=")[0].replace("-", "_") for word in words if word.startswith("--"))
    if name not in _CONFIGS | _OF_EXPERIMENTS and (unknown := [key for key in given if key not in parameters]):
        raise InputError(f"--{unknown[0]} is not an option; see uavit {name} --help")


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
        _refuse_unknown_options(words[0], words[1:])
        keep_freed_memory()
        fire.Fire(COMMANDS[words[0]], words[1:], name=f"uavit {words[0]}")
