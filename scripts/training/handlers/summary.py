"""What a run says at its start of how it is set up."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from ignite.engine import Events

from ...core.anatomy import CONTRACTS, anatomy_of
from ..trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")


def _plan_in_words(description: Mapping[str, Any], trainer: SemiSupervisedTrainer) -> str:
    anatomy, sizes = anatomy_of(trainer.network), description["preprocessing"] | description["prediction"]
    pixels = f"pixels of {sizes['pixel_mm']} mm" if sizes["pixel_mm"] else "the scans' own pixels"
    parts = [
        f"slices resized to {sizes['resize']} pixels" if sizes["resize"] else pixels,
        f"windows of {sizes['window']} pixels" if sizes["window"] else "whole slices",
    ]
    if sizes["floor"]:
        parts.append(f"the darkest {sizes['floor']}% of the voxels made black")
    parts.append("kept upright" if anatomy.upright else "turned and mirrored")
    single = [*anatomy.single_part, "all together"] if anatomy.joined else anatomy.single_part
    lists = {
        "largest part kept of": single if sizes["clean_up"] else (),
        "drawn more often": list(trainer.sampler.rare),
        "contraction of": anatomy.structures.among([CONTRACTS]),
    }
    return "; ".join(parts + [f"{words}: {', '.join(names)}" for words, names in lists.items() if names])


class RunSummary:
    """Says what the run trains on, and by what plan."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.description = description

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._say)

    def _say(self, trainer: SemiSupervisedTrainer) -> None:
        data = trainer.data
        for part in ("labeled", "unlabeled", "validation"):
            name = part.replace("labeled", "labelled").capitalize()
            log.info("%s: %d patients, %d slices", name, len(data[part]["patients"]), data[part]["slices"])
        log.info("Plan: %s", _plan_in_words(self.description, trainer))
        if not len(trainer.sampler.unlabeled):
            log.info("No unlabelled scans are used: training on the labels alone.")
        elif (reached := trainer.unlabeled_used.get("patients", math.inf)) < len(data["unlabeled"]["patients"]):
            log.warning("So short a run reaches only %d of the unlabelled patients.", reached)
        if not data["validation"]["patients"]:
            log.warning(
                "Nothing is validated: that takes five labelled patients, or a datalist with a validation part."
            )
        log.info("%d steps on %s in %s", trainer.steps, trainer.state.device, trainer.precision)
