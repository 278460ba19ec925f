"""Scoring predictions against their labels."""

import logging
from typing import Any

from ignite.engine import Engine, Events

from ..files import as_path, write_csv, write_json
from ..measures.segmentation import dice_of, score_volume, summarise
from ..structures import LabelOrder, parse_label_order

log = logging.getLogger("uavit")

METRICS_FORMAT = 1


class Scorer:
    """Sets the engine's metric `val_dice`. With an `output_dir`, writes `cases.csv` and `metrics.json` too."""

    def __init__(self, label_order: LabelOrder, output_dir: object = None) -> None:
        self.structures = parse_label_order(label_order)
        self.folder = None if output_dir is None else as_path(output_dir)
        self.dice: list[float] = []
        self.rows: list[dict[str, Any]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._reset)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._score)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _reset(self) -> None:
        self.dice, self.rows = [], []

    def _score(self, engine: Engine) -> None:
        if not isinstance(case := engine.state.output, dict):
            return
        for index, frame in enumerate(case["frames"]):
            mask, label = case["mask"][index], case["label"][index].numpy()
            self.dice.append(dice_of(mask, label, self.structures))
            if self.folder is not None:
                scores = score_volume(mask, label, case["grid"].spacing_mm, self.structures)
                self.rows.append({"subject": case["subject"], "scan": case["name"], "frame": frame + 1} | scores)

    def _finish(self, engine: Engine) -> None:
        if not self.dice:
            return
        engine.state.metrics["val_dice"] = sum(self.dice) / len(self.dice)
        if self.folder is not None:
            metrics = summarise(self.rows, self.structures)
            write_csv(self.folder / "cases.csv", list(self.rows[0]), self.rows)
            write_json(self.folder / "metrics.json", {"format_version": METRICS_FORMAT} | metrics)
            scores = ", ".join(f"{name} {values['dice']:.4f}" for name, values in metrics["per_structure"].items())
            log.info("Dice on %d volumes: %s. Details: %s", len(self.rows), scores, self.folder / "metrics.json")
