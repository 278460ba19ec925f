"""The options: their types, and what `--help` says of them. Their names and defaults are read from the configs."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .faults import parse_bool
from .files import bundle_root

PATHS = ("dataset_dir", "output_dir", "ckpt_dir", "datalist", "checkpoint", "initial_weights", "pretrained")
SWITCHES = (
    *("resume", "complete_labels", "upright", "use_unlabeled", "uncertainty_mask", "strong_views", "calibrate"),
    *("clean_labels", "keep_statistics", "compare", "clean_up", "include_trained", "repeatability"),
)

# What each does and, where the config has an expression, what that comes to.
MEANINGS: dict[str, str | tuple[str, str]] = {
    "output_dir": ("where the results go", "a new folder under runs/"),
    "checkpoint": ("the weights: a model.pt, or its folder", "the shipped ones"),
    "initial_weights": ("weights to start from", "none, or for adapt the shipped ones"),
    "label_order": (
        "the names of the values 1, 2, 3, ..., or as in MYO=200,LV=500",
        "a dataset.json's for labels, the weights' own, or RV,MYO,LV",
    ),
    "reference": ("a table of normal ranges: measurement,sex,low,high", "the folder's, or the shipped one"),
    "series": ("the DICOM series to use, as in 8,9,10", "the cine's"),
    "anonymous": "write the cine too, and nothing of whose it is",
    "workers": ("how many subjects are segmented at once", "as cores and memory allow"),
    "views": ("how many turns of each slice are averaged, from 1 to 8", "the weights' own"),
    "clean_up": ("keep each structure in one piece, and one run of slices", "the weights' own"),
    "device": "auto, cpu, cuda, cuda:N or mps",
    "precision": "fp32, bf16, fp16, or auto for the fastest here",
    "datalist": "a JSON file that lists the training, validation and test patients",
    "split": "the part of the datalist to score",
    "include_trained": "count the patients that the weights were trained on",
    "repeatability": "also measure a turned, shifted, noisy copy of each subject",
    "labeled_patients": ("keep the labels of only the first so many", "all"),
    "labeled_percent": ("or of this share of them", "all"),
    "ignore_value": "the value of voxels that are not labelled",
    "complete_labels": "whatever a label lacks is absent",
    "count": "how many subjects to choose",
    "epochs": ("the run's length", "8"),
    "steps_per_epoch": ("steps between checkpoints", "500; for adapt 800 with labels, 400 without"),
    "batch_size": "slices a step",
    "learning_rate": ("of the decoder", "0.002, or less from weights that know the structures"),
    "pixel_mm": ("the network's pixel size", "planned"),
    "window": ("the side of its window in pixels, a multiple of 16", "planned"),
    "pretrained": "True, False, or a file of the encoder's weights",
    "clean_labels": "fit the teacher's labels to where a heart ends and how it beats",
    "uncertainty_mask": "leave out the labels that the teacher doubts",
    "calibrate": "fit the intervals to the validation patients at the end",
    "compare": "end with a before and after, if there are initial weights",
    "ckpt_dir": ("a second place for the weights", "none"),
    "resume": "go on from the run's checkpoint",
    "seed": "of all that is random",
    "overlays": ("further configs, as in methods/supervised,networks/unet", "none"),
    "port": "to listen on; 0 for any that is free",
    "remove": "structures to take out of --slice, or all",
    "restore": "structures to put back there",
    "slice": "one or several, from 1",
    "frame": ("from 1, or ED or ES", "all"),
    "mask": "a file with one frame's mask",
    "ed_frame": "the frame of end-diastole",
    "es_frame": "the frame of end-systole",
    "accept": "make labels of the frames that are measured",
    "swap": "swap ED and ES",
    "valve": "LV or RV: cut its volume at the plane of --points, in --frame ED or ES",
    "points": "x,y,z;x,y,z;x,y,z in the masks' RAS mm, or none to take the plane away",
    "reader": "who reviews",
    "read": "the name of this read; one that is new starts from the automatic result",
    "reads": "two reads to compare, as in main,second",
    "keep": "those of sex,age_years,group that may leave too",
    "exclude": "leave the subject out of agreement, calibration and labels, for this reason",
    "include": "take an exclusion back",
    "undo": "take back the last edit",
    "redo": "make the last undone edit again",
    "columns": ("what columns are, as in 'Nr=subject;EDV=rv_edv_ml;Date=ignore'", "as their headings say"),
    "where": ("the rows to use, as in Reader=AB", "all"),
    "decimal": ("comma or point", "as the numbers show"),
    "missing": "codes for a missing value, as in 0,555",
    "sheet": ("of a workbook", "the one with readings"),
    "setting": "cpu or paper",
    "steps": ("of each run", "1,000, or 30,000 for paper"),
    "seeds": "as in 0,1,2",
    "rows": ("the rows to run, by their names", "all"),
    "shares": ("percentages of labelled patients", "the sweep's own"),
    "minutes": "of training for each network",
    "cine": ("the scan on which segment is timed", "a phantom of 200 images"),
    "against": ("the source of another release, to time beside this one", "none"),
}
_OF_SCORING = {"datalist", "ignore_value", "complete_labels", "device", "precision", "output_dir"}


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None, with their paths as text."""
    return {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items() if v is not None}


def converted(config: dict[str, Any]) -> dict[str, Any]:
    """`config` with its paths as text and its switches as bools, so that no component need convert them."""
    config = dict(config)
    for name, value in config.items():
        if value is None or isinstance(value, dict) or str(value).startswith(("$", "@", "%")):
            continue
        if name in SWITCHES:
            config[name] = parse_bool(name, value)
        elif name in PATHS and not isinstance(value, bool | list | tuple):  # fire makes a number of a folder named 2024
            config[name] = str(value)
    return config


def config_options(configs: Sequence[str]) -> dict[str, Any]:
    """The options that users set among the ids of these configs."""
    ids: dict[str, Any] = {}
    for name in configs:
        # Evaluation borrows only its data and its device from training.
        ids = {key: value for key, value in ids.items() if name != "evaluate" or key in _OF_SCORING}
        ids |= json.loads(Path(bundle_root(), "configs", f"{name}.json").read_bytes())
    not_offered = {"inference": {"pixel_mm", "window"}, "select": {"label_order"}}.get(configs[-1], set())
    return {key: ids[key] for key in MEANINGS if key in ids.keys() - not_offered}


def plain_options(config: str, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """Those that are given, converted. None if only MONAI can apply them: they set other ids, or are expressions."""
    given = given_options(options)
    computed = any(str(value).startswith(("$", "@", "%")) for key, value in given.items() if key not in PATHS)
    if computed or given.keys() - {"dataset_dir", *config_options([config])} or "WORLD_SIZE" in os.environ:
        return None
    return converted(given)


def option_lines(options: Mapping[str, Any]) -> Iterator[str]:
    for name, default in options.items():
        meaning, computed = own if isinstance(own := MEANINGS[name], tuple) else (own, "none")
        shown = computed if default in (None, ()) or str(default).startswith(("$", "@", "{")) else default
        yield f"  --{name:18} {meaning} (default: {shown})"
