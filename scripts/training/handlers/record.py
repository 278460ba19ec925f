"""What a run says and stores of how it was set up."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from ignite.engine import Events

from ... import parallel
from ...anatomy import CONTRACTS, anatomy_of
from ...files import write_json
from ..folder import RunFolder
from ..trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")


def _plan_in_words(description: Mapping[str, Any], trainer: SemiSupervisedTrainer) -> str:
    anatomy, sizes = anatomy_of(trainer.network), description["preprocessing"] | description["prediction"]
    pixels = f"pixels of {sizes['pixel_mm']} mm" if sizes["pixel_mm"] else "the scans' own pixels"
    lists = {
        "largest part kept of": [*anatomy.single_part, *["all together"] * anatomy.joined] * bool(sizes["clean_up"]),
        "drawn more often": list(trainer.sampler.rare),
        "contraction of": anatomy.structures.among([CONTRACTS]),
    }
    parts = [
        f"slices resized to {sizes['resize']} pixels" if sizes["resize"] else pixels,
        f"windows of {sizes['window']} pixels" if sizes["window"] else "whole slices",
        *[f"the darkest {sizes.get('floor')}% of the voxels made black"] * bool(sizes.get("floor")),
        "kept upright" if anatomy.upright else "turned and mirrored",
        *(f"{words}: {', '.join(names)}" for words, names in lists.items() if names),
    ]
    return "; ".join(parts)


class RunRecord:
    """Opens the run's folder for as long as the trainer runs, and says what the run trains on, and by what plan."""

    def __init__(self, folder: RunFolder, data: dict[str, Any], description: Mapping[str, Any] | None = None) -> None:
        self.description = description
        self.folder = folder
        self.data = data

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.EPOCH_STARTED(once=1), self._save_config)

    def _start(self, trainer: SemiSupervisedTrainer) -> None:
        self.folder.open(trainer.cleanup, trainer.precision)
        log.info("Run folder: %s", self.folder.path)
        for part in ("labeled", "unlabeled", "validation"):
            name = part.replace("labeled", "labelled").capitalize()
            log.info("%s: %d patients, %d slices", name, len(self.data[part]["patients"]), self.data[part]["slices"])
        if self.description:
            log.info("Plan: %s", _plan_in_words(self.description, trainer))
        if not len(trainer.sampler.unlabeled):
            log.info("No unlabelled scans are used: training on the labels alone.")
        elif (reached := trainer.unlabeled_used.get("patients", math.inf)) < len(self.data["unlabeled"]["patients"]):
            log.warning("So short a run reaches only %d of the unlabelled patients.", reached)
        if not self.data["validation"]["patients"]:
            log.warning(
                "Nothing is validated: that takes five labelled patients, or a datalist with a validation part."
            )
        log.info("%d steps on %s in %s", trainer.steps, trainer.state.device, trainer.precision)

    def _save_config(self) -> None:
        if parallel.rank() == 0:
            write_json(self.folder.path / "config.json", self.folder.config)
