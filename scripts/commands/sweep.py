"""A sweep: rows of overlays and overrides, each trained and evaluated for every seed."""

import hashlib
import json
import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..bundle.workflows import find_config, overlay_names, run_config
from ..core.faults import InputError, input_fault
from ..core.files import RUNS, as_path, read_json
from ..evaluation.sweep_tables import write_sweep
from .benchmark.clocks import run_steps, scratch_trainer

log = logging.getLogger("uavit")

SETTINGS: dict[str, tuple[list[str], int]] = {"cpu": ([], 1000), "paper": (["paper"], 30_000)}  # overlays, steps
EPOCH_STEPS = 500
# What evaluation shares with training.
_DATA = ("dataset_dir", "datalist", "label_order", "ignore_value", "complete_labels", "device", "precision")


@dataclass(frozen=True)
class Run:
    cell: dict[str, Any]  # its place in the tables: `name`, `share` and the paper's figures
    overlays: list[str]
    overrides: dict[str, Any]
    folder: Path

    @property
    def scores(self) -> Path:
        return self.folder / "scores" / "metrics.json"

    def execute(self) -> None:
        if not (self.folder / "model.json").exists():
            resume = (self.folder / "checkpoint.pt").exists()
            run_config(
                "training",
                ["train", *self.overlays],
                {"calibrate": False, "compare": False}
                | self.overrides
                | {"output_dir": str(self.folder), "resume": resume},
            )
        scoring = {"checkpoint": str(self.folder), "output_dir": str(self.scores.parent), "repeatability": False}
        held_out = {"validate#dataset#data": "$@patients.validation"}  # with or without a datalist
        run_config(
            "evaluation",
            ["train", "evaluate"],
            {k: self.overrides[k] for k in _DATA if k in self.overrides} | scoring | held_out,
        )


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _read(name: str) -> tuple[Path, dict[str, Any]]:
    path = find_config(name, "sweeps")
    sweep = read_json(path)
    rows = sweep.get("rows") if isinstance(sweep, dict) else None
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) and "name" in row for row in rows):
        raise InputError(f"{path}: a sweep has a list of rows, each with a name")
    for overlay in (overlay for part in (sweep, *rows) for overlay in part.get("overlays", [])):
        find_config(overlay)
    return path, sweep


def _cells(sweep: Mapping[str, Any], names: object, shares: object) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    rows = {row["name"]: row for row in sweep["rows"]}
    wanted = list(rows) if names is None else [name.strip() for item in _listed(names) for name in str(item).split(",")]
    if unknown := [name for name in wanted if name not in rows]:
        raise InputError(f"the sweep has no row {unknown[0]!r}; it has {', '.join(rows)}")
    cells = []
    for row in (rows[name] for name in wanted):
        for share in _listed(sweep.get("shares") if shares is None else shares):
            paper = row.get("paper", {}) if share is None else row.get("paper", {}).get(f"{share:g}", {})
            cells.append((row, {"name": row["name"], "share": share, "paper": paper}))
    return cells


def _with_overlays(row: Mapping[str, Any], given: Sequence[str]) -> dict[str, Any]:
    """A given network takes the place of the row's network, and so with methods."""
    kinds = {find_config(name).parent.name for name in given} & {"networks", "methods"}
    kept = [name for name in row.get("overlays", []) if find_config(name).parent.name not in kinds]
    return {**row, "overlays": [*kept, *given]}


def _plan(
    sweep: Mapping[str, Any],
    cells: Sequence[Any],
    seeds: Sequence[int],
    base: list[str],
    shared: dict[str, Any],
    folder: Path,
) -> list[Run]:
    runs = []
    for row, cell in cells:
        overlays = [*base, *sweep.get("overlays", []), *row.get("overlays", [])]
        overrides = sweep.get("overrides", {}) | shared | row.get("overrides", {})
        if cell["share"] is not None:
            overrides["labeled_percent"] = cell["share"]
        if "labeled_patients" in shared:  # stands in for the sweep's own share, but not for a row's
            row_has_share = cell["share"] is not None or "labeled_percent" in row.get("overrides", {})
            overrides.pop("labeled_patients" if row_has_share else "labeled_percent", None)
        # The digest keeps a finished run from standing in for one with other settings.
        contents = [read_json(find_config(name)) for name in ("train", *overlays)]
        digest = hashlib.sha256(json.dumps([contents, overrides], sort_keys=True).encode()).hexdigest()[:6]
        slug = re.sub(r"\W+", "-", row["name"].lower()).strip("-")
        for seed in seeds:
            ending = f"_{digest}_seed{seed}"  # another sweep may know the same run by another name
            place = min(folder.glob(f"*{ending}"), default=folder / f"{slug}{ending}")
            runs.append(Run(cell, overlays, overrides | {"seed": seed}, place))
    return runs


def _hours(runs: Sequence[Run], steps: int) -> float:
    """From the second of two steps of each kind of run, on phantoms."""
    seconds: dict[str, float] = {}
    for run in runs:
        if (kind := str(run.overlays)) not in seconds:
            of_data = ("dataset_dir", "datalist", "label", "ignore_value")
            settings = {k: v for k, v in run.overrides.items() if not k.startswith(of_data)}
            try:
                with scratch_trainer(run.overlays, settings | {"network#pretrained": False}) as trainer:
                    seconds[kind] = run_steps(trainer, 2)[-1]
            except Exception:  # the run itself will say why
                seconds[kind] = 0.0
    return steps * sum(seconds[str(run.overlays)] for run in runs) / 3600


def run_sweep(
    name: str,
    setting: str = "cpu",
    steps: int | None = None,
    seeds: object = 0,
    rows: object = None,
    shares: object = None,
    overlays: str | Sequence[str] = (),
    output_dir: str | Path | None = None,
    **overrides: Any,
) -> None:
    """Run what is not finished, and write the tables and figures. `rows` and `shares` pick a part of the sweep."""
    path, sweep = _read(str(name))
    sweep["rows"] = [_with_overlays(row, overlay_names(overlays)) for row in sweep["rows"]]
    if setting not in SETTINGS:
        raise InputError(f"setting is {setting!r}; use {' or '.join(SETTINGS)}")
    base, steps = SETTINGS[setting][0], SETTINGS[setting][1] if steps is None else steps
    if type(steps) is not int or steps < 1 or not all(type(seed) is int for seed in _listed(seeds)):
        raise InputError("steps is a whole number of at least 1, and seeds a list like 0,1,2")
    if clash := sorted({"epochs", "steps_per_epoch", "seed"} & set(overrides)):
        raise InputError(f"a sweep takes --steps and --seeds, not --{clash[0]}")
    epochs = math.ceil(steps / EPOCH_STEPS)
    steps = epochs * math.ceil(steps / epochs)
    shared = {k: str(as_path(v).resolve()) if k in _DATA[:2] else v for k, v in overrides.items() if v is not None}
    shared |= {"epochs": epochs, "steps_per_epoch": steps // epochs, "val_interval": epochs + 1}
    folder = RUNS / path.stem if output_dir is None else as_path(output_dir)
    runs = _plan(sweep, _cells(sweep, rows, shares), _listed(seeds), base, shared, folder)

    pending = [run for run in runs if not run.scores.exists()]
    hours = _hours(pending, steps)
    length = f"{hours:.1f} hours" if hours >= 1 else f"{math.ceil(60 * hours)} minutes"
    print(f"{len(runs)} runs of {steps} steps, {len(pending)} still to do: about {length} of training.", flush=True)
    failures = []
    for number, run in enumerate(pending, start=1):
        print(f"Run {number} of {len(pending)}: {run.folder}", flush=True)
        try:
            run.execute()
        except Exception as error:
            failures.append(f"{run.folder}: {input_fault(error) or repr(error.__cause__ or error)}")
            log.error("Failed: %s", failures[-1], exc_info=input_fault(error) is None)

    results = [
        run.cell | {"metrics": read_json(run.scores) if run.scores.exists() else None, "folder": run.folder.name}
        for run in runs
    ]
    data = "the validation patients" if "dataset_dir" in shared else "PHANTOMS, which say nothing of accuracy"
    about = {"title": sweep.get("title", path.stem), "setting": setting, "steps": steps, "data": data}
    write_sweep(folder / f"{path.stem}_{setting}_{steps}", about, sweep.get("metrics", ["dice", "iou"]), results)
    if failures:
        raise InputError(f"{len(failures)} of {len(runs)} runs failed:\n" + "\n".join(failures))
