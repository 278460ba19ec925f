"""A run's figures, epoch by epoch."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from ignite.engine import Engine
from tqdm import tqdm

log = logging.getLogger("uavit")

FIGURES = ("loss", "supervised_loss", "consistency_loss", "tau", "lambda", "kept_share", "learning_rate", "val_dice")


class History:
    """One row an epoch: each figure's mean over its steps, and the validation Dice at its end."""

    def __init__(self, validator: Engine) -> None:
        self.validator = validator
        self.rows: list[dict[str, Any]] = []
        self.running: dict[str, list[float]] = defaultdict(list)

    def add_step(self, trainer: Any) -> None:
        for name, value in trainer.state.output.items():
            self.running[name].append(value)

    def add_epoch(self, trainer: Engine) -> None:
        row = {name: fmean(values) for name, values in self.running.items()}
        dice = self.validator.state.metrics.pop("val_dice", None)
        if dice is not None:
            row["val_dice"] = dice
        self.rows.append({"epoch": trainer.state.epoch, "step": trainer.state.iteration} | row)
        self.running.clear()
        shown = ", ".join(f"{name} {row[name]:.4g}" for name in FIGURES if name in row and name != "learning_rate")
        with tqdm.external_write_mode():
            log.info("Epoch: %d/%d, %s", trainer.state.epoch, trainer.state.max_epochs, shown)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "running": dict(self.running)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rows = list(state["rows"])
        self.running = defaultdict(list, state["running"])
