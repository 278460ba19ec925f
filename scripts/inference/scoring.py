"""Scoring predictions against their labels."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from .. import parallel
from ..events import CaseEvents
from ..faults import InputError
from ..files import write_csv, write_json
from ..measures.agreement import QUANTITIES, agreement
from ..measures.calibration import Calibration, near_heart
from ..measures.function import measure_subject
from ..measures.intervals import Fit
from ..measures.segmentation import dice_of, score_volume, summarise
from ..scans.source import Case
from ..structures import LabelOrder, parse_label_order
from .engine import CaseEngine
from .records import make_record

log = logging.getLogger("uavit")

METRICS_FORMAT = 1


def paired_records(case: Case, structures: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The records of a predicted case's mask, and of its label."""
    labels = case["label"].numpy()
    if case["grid"].shape[0] > len(labels):  # only the labelled frames of a cine are here, so its numbers are void
        case = case | {"facts": {key: value for key, value in case["facts"].items() if not key.endswith("_frame")}}
    return make_record(case, case["mask"], structures, case["probabilities"]), make_record(case, labels, structures)


class ValidationDice:
    """Sets the engine's metric `val_dice`: the per-structure mean that `Scorer` reports, at a fraction of the cost."""

    def __init__(self, label_order: LabelOrder) -> None:
        self.structures = parse_label_order(label_order)
        self.scores: list[tuple[str, float]] = []

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self._add(engine.state.output))
        engine.add_event_handler(CaseEvents.ALL_READY, self._finish)

    def _add(self, case: Case) -> None:
        for mask, label in zip(case["mask"], case["label"].numpy(), strict=True):
            self.scores.append((case["path"], dice_of(mask, label, self.structures)))

    def _finish(self, engine: CaseEngine) -> None:
        engine.state.metrics["val_dice"] = fmean(score for _, score in parallel.merged(self.scores))
        self.scores = []


class Scorer:
    """Writes `cases.csv` (a row a volume), `subjects.csv` (measurements beside the labels') and `metrics.json`."""

    def __init__(self, label_order: LabelOrder, output_dir: Path, calibration: Fit | None = None) -> None:
        self.fit = calibration
        self.structures = parse_label_order(label_order)
        self.path = output_dir
        if (self.path / "metrics.json").exists():
            raise InputError(f"{self.path}: holds an earlier evaluation's metrics.json; choose another --output_dir")
        self.rows: list[dict[str, Any]] = []
        self.records: dict[str, list[tuple[Any, Any]]] = defaultdict(list)
        self.calibration = Calibration()

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self._add(engine.state.output))
        engine.add_event_handler(CaseEvents.ALL_READY, self._finish)

    def _add(self, case: Case) -> None:
        spacing_mm, labels = case["grid"].spacing_mm, case["label"].numpy()
        for index, (frame, mask, label) in enumerate(zip(case["frames"], case["mask"], labels, strict=True)):
            row = {
                "subject": case["subject"],
                "scan": case["name"],
                "frame": frame + 1,
                "group": case["facts"].get("group"),
            }
            self.rows.append(row | score_volume(mask, label, spacing_mm, self.structures))
            if spacing_mm:
                near = near_heart(label, spacing_mm)
                confidence = np.take_along_axis(case["probabilities"][:, index].numpy()[:, near], mask[near][None], 0)[
                    0
                ]
                self.calibration.add(mask[near] != label[near], case["uncertainty"][index][near], confidence)
        ours, theirs = paired_records(case, self.structures)
        self.records[case["subject"]].append((ours | {"calibration": self.fit}, theirs))

    def _subjects(self) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        ours, theirs = (
            [measure_subject([pair[n] for pair in pairs])[0] for pairs in self.records.values()] for n in (0, 1)
        )
        rows = []
        for subject, row, truth in zip(self.records, ours, theirs, strict=True):
            dice = fmean(case["mean_dice"] for case in self.rows if case["subject"] == subject)
            rows.append(
                {"subject": subject, "mean_dice": dice, "doubt": row["doubt"], "flags": "; ".join(row["flags"])}
            )
            for name in QUANTITIES:
                rows[-1] |= {key: row.get(key) for key in (name, f"{name}_low", f"{name}_high")}
                rows[-1][f"{name}_label"] = truth.get(name)
            rows[-1]["notes"] = "; ".join(row["notes"])
        return rows, agreement(ours, theirs)

    def _finish(self, engine: CaseEngine) -> None:
        if not self.rows:
            return
        metrics: dict[str, Any] = {"format_version": METRICS_FORMAT} | summarise(self.rows, self.structures)
        groups = sorted({row["group"] for row in self.rows} - {None})
        metrics["dice_by_group"] = {
            g: fmean(row["mean_dice"] for row in self.rows if row["group"] == g) for g in groups
        }
        metrics["uncertainty"] = self.calibration.result()
        engine.state.subjects, metrics["function"] = self._subjects()
        engine.state.metrics = metrics | {"faults": [fault["cause"] for fault in engine.state.faults]}
        write_csv(self.path / "cases.csv", list(self.rows[0]), self.rows)
        write_csv(self.path / "subjects.csv", list(engine.state.subjects[0]), engine.state.subjects)
        write_json(self.path / "metrics.json", engine.state.metrics)
        scores = ", ".join(f"{name} {values['dice']:.4f}" for name, values in metrics["per_structure"].items())
        log.info("Dice on %d volumes: %s. Details: %s", len(self.rows), scores, self.path / "metrics.json")
