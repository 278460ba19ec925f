"""Scoring predictions against their labels, as far as those speak."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ..core import parallel
from ..core.anatomy import IGNORED, LabelOrder, parse_label_order
from ..core.events import CaseEvents
from ..core.faults import InputError
from ..core.files import write_csv, write_json
from ..core.modes import protect
from ..inference.engine import CaseEngine
from ..inference.prediction import Prediction
from ..measures.agreement import agreement
from ..measures.record import Calibration, Record
from ..measures.subjects import measure_subject
from ..measures.table import compared_with_labels
from ..scans.findings import warn_of_mistakes
from ..scans.scan import Scan
from ..study.records import make_record
from ..study.sources import source_files
from .labelled import label_record, scored_structures, was_trained_on
from .metrics import Comparison, score_volume, summarise
from .voxel_calibration import VoxelCalibration, near_label

log = logging.getLogger("uavit")

METRICS_FORMAT = 1


def comparisons_by_frame(prediction: Prediction) -> Iterator[tuple[int, Comparison]]:
    """Each frame in which some structure can be scored, by its place in the prediction."""
    label = prediction.scan.label
    assert label is not None
    scorable = scored_structures(prediction.scan, prediction.anatomy)
    for frame, (mask, values) in enumerate(zip(prediction.mask, label.values, strict=True)):
        if scored := scorable.among(label.labelled_in(frame)):
            ours, theirs = prediction.anatomy.structures.values_in(scored), label.structures.values_in(scored)
            counted = values != IGNORED
            yield frame, Comparison(ours[mask] * counted, theirs[values] * counted, scored, counted)


def comparisons(prediction: Prediction) -> Iterator[Comparison]:
    return (volume for _, volume in comparisons_by_frame(prediction))


def paired_records(prediction: Prediction) -> tuple[Record, Record | None]:
    """The records of the mask and of the label, with the structures that both speak for."""
    scan, anatomy = prediction.scan, prediction.anatomy
    return make_record(prediction, anatomy.in_order(scored_structures(scan, anatomy))), label_record(scan, anatomy)


class ValidationDice:
    """Sets the engine's metric `val_dice`: the per-structure mean that `Scorer` reports, at a fraction of the cost."""

    def __init__(self, label_order: LabelOrder) -> None:
        self.structures = parse_label_order(label_order)
        self.scores: list[dict[str, float]] = []

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self._add(engine.state.output))
        engine.add_event_handler(CaseEvents.ALL_READY, self._finish)

    def _add(self, prediction: Prediction) -> None:
        self.scores += [volume.dice() for volume in comparisons(prediction)]

    def _finish(self, engine: CaseEngine) -> None:
        scores, self.scores = parallel.merged(self.scores), []
        by_structure = ([dice[name] for dice in scores if name in dice] for name in self.structures)
        if means := [fmean(values) for values in by_structure if values]:
            engine.state.metrics["val_dice"] = fmean(means)


class Scorer:
    """Writes `cases.csv` (a row a volume), `subjects.csv` (measurements beside the labels') and `metrics.json`.

    Patients whose labels the weights of `description` were trained on are marked, and left out of `metrics.json` unless
    `include_trained` is set or there are no others.
    """

    def __init__(
        self,
        label_order: LabelOrder,
        output_dir: Path,
        calibration: Calibration | None = None,
        description: Mapping[str, Any] | None = None,
        include_trained: bool = False,
    ) -> None:
        self.description = description or {}
        self.include_trained = include_trained
        self.trained: set[str] = set()
        self.calibration = calibration
        self.structures = parse_label_order(label_order)
        self.path = output_dir
        if (self.path / "metrics.json").exists():
            raise InputError(f"{self.path}: holds an earlier evaluation's metrics.json; choose another --output_dir")
        self.rows: list[dict[str, Any]] = []
        self.records: dict[str, list[tuple[Any, Any]]] = defaultdict(list)
        self.scans: list[Scan] = []
        self.voxels: dict[str, VoxelCalibration] = {}  # by subject

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self._add(engine.state.output))
        engine.add_event_handler(CaseEvents.ALL_READY, self._finish)

    def _add_voxels(self, prediction: Prediction, index: int, volume: Comparison) -> None:
        assert prediction.probabilities is not None and prediction.uncertainty is not None
        classes = prediction.anatomy.structures.classes
        calibration = self.voxels.setdefault(prediction.scan.subject, VoxelCalibration(classes))
        if spacing_mm := prediction.scan.grid.spacing_mm:
            near = near_label(volume.label, spacing_mm) & volume.counted
            chosen = prediction.mask[index][near][None]
            confidence = np.take_along_axis(prediction.probabilities[:, index][:, near], chosen, 0)[0]
            wrong = volume.mask[near] != volume.label[near]
            calibration.add(wrong, prediction.uncertainty[index][near], confidence)

    def _add(self, prediction: Prediction) -> None:
        scan = prediction.scan
        prediction.anatomy.in_order(self.structures)  # refuses names of which the weights know none
        self.trained |= {scan.subject} if was_trained_on(scan, self.description) else set()
        self.scans.append(scan.without_voxels())
        for index, volume in comparisons_by_frame(prediction):
            row = {"subject": scan.subject, "scan": scan.name, "frame": scan.frames[index] + 1}
            row["group"] = scan.facts.get("group")
            self.rows.append(row | score_volume(volume, scan.grid.spacing_mm, self.structures))
            self._add_voxels(prediction, index, volume)
        if scored_structures(scan, prediction.anatomy):
            ours, theirs = paired_records(prediction)
            self.records[scan.subject].append((replace(ours, calibration=self.calibration), theirs))

    def _subjects(self, counted: set[str]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        columns = [measurement.column for measurement in compared_with_labels(self.structures)]
        rows, ours, theirs = [], [], []
        for subject, pairs in self.records.items():
            predicted, labelled = zip(*pairs, strict=True)
            automatic, truth = measure_subject(predicted)[0], measure_subject(labelled)[0] if all(labelled) else {}
            if subject in counted:
                ours.append(automatic)
                theirs.append(truth)
            dice = fmean(row["mean_dice"] for row in self.rows if row["subject"] == subject)
            row = {
                "subject": subject,
                "mean_dice": dice,
                "doubt": automatic["doubt"],
                "flags": "; ".join(automatic["flags"]),
            }
            for name in columns:
                row |= {key: automatic.get(key) for key in (name, f"{name}_low", f"{name}_high")}
                row[f"{name}_label"] = truth.get(name)
            rows.append(row | {"notes": "; ".join(automatic["notes"]), "trained_on": subject in self.trained})
        return rows, agreement(ours, theirs, columns)

    def _counted(self) -> set[str]:
        others = self.records.keys() - self.trained
        if others and not self.include_trained:
            if self.trained:
                log.info("%d patients that the weights were trained on are left out of the means.", len(self.trained))
            return others
        if self.trained:
            words = "Warning: the weights were trained on %d of these %d patients, so the scores flatter them."
            log.warning(words, len(self.trained), len(self.records))
        return set(self.records)

    def _finish(self, engine: CaseEngine) -> None:
        warn_of_mistakes(self.scans)
        if not self.rows:
            if engine.state.faults:
                return
            raise InputError(f"no label has any of {', '.join(self.structures)} that the weights know")
        protect(self.path, (file for scan in self.scans for file in source_files(scan.path)))
        counted = self._counted()
        rows = [row for row in self.rows if row["subject"] in counted]
        metrics: dict[str, Any] = {"format_version": METRICS_FORMAT} | summarise(rows, self.structures)
        metrics["trained_on"] = {"subjects": len(self.trained), "counted": not self.trained.isdisjoint(counted)}
        groups = sorted({row["group"] for row in rows} - {None})
        metrics["dice_by_group"] = {g: fmean(row["mean_dice"] for row in rows if row["group"] == g) for g in groups}
        metrics["uncertainty"] = VoxelCalibration.pooled([self.voxels[subject] for subject in counted]).result()
        engine.state.subjects, metrics["function"] = self._subjects(counted)
        metrics["repeatability"] = getattr(engine.state, "repeatability", None)
        engine.state.measurements = compared_with_labels(self.structures)
        engine.state.metrics = metrics | {"faults": [str(fault) for fault in engine.state.faults]}
        marked = [row | {"trained_on": row["subject"] in self.trained} for row in self.rows]
        write_csv(self.path / "cases.csv", list(marked[0]), marked)
        write_csv(self.path / "subjects.csv", list(engine.state.subjects[0]), engine.state.subjects)
        write_json(self.path / "metrics.json", engine.state.metrics)
        scores = ", ".join(_in_words(name, values) for name, values in metrics["per_structure"].items())
        log.info("Dice on %d volumes: %s. Details: %s", len(rows), scores, self.path / "metrics.json")
        if repeated := metrics["repeatability"]:
            headline = [m for m in engine.state.measurements if m.column in repeated]
            changes = ", ".join(f"{m.label} {repeated[m.column]['largest_change']:.1f}" for m in headline)
            log.info("The largest changes on a turned, shifted and noisy copy: %s.", changes)


def _in_words(name: str, scores: dict[str, float | None]) -> str:
    if scores["dice"] is None:
        return f"{name} not scored (the labels or the weights lack it)"
    present = scores["dice_where_present"]
    more = f" ({present:.4f} where present)" if present not in (None, scores["dice"]) and name != "mean" else ""
    return f"{name} {scores['dice']:.4f}{more}"
