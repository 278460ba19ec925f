"""Noticing a network that has collapsed to background."""

import logging

import torch
from ignite.engine import Events
from torch import nn

from ...core.anatomy import IGNORED
from ..trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")

BATCHES = 2
FOUND_SHARE = 0.01


@torch.no_grad()
def has_collapsed(trainer: SemiSupervisedTrainer, network: nn.Module) -> bool:
    """Whether `network` finds next to none of the structures in labelled slices, or with none, in the teacher's."""
    torch.manual_seed(trainer.seed)  # the same slices in every process, and after every epoch
    found = labelled = 0
    network.eval()
    for _ in range(BATCHES):
        batch = trainer.sampler.draw(0.0, trainer.state.device, labeled_only=True)
        drawn = (batch.label > 0) & (batch.label != IGNORED)
        found += int((trainer.predict(network, batch.image).max(1).indices[drawn] > 0).sum())
        labelled += int(drawn.sum())
    return found < FOUND_SHARE * labelled


class CollapseWarning:
    def __init__(self, network: nn.Module) -> None:
        self.network = network

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._check)

    def _check(self, trainer: SemiSupervisedTrainer) -> None:
        if has_collapsed(trainer, self.network):
            log.warning(
                "WARNING: after epoch %d the network predicts only background. If this lasts, it has collapsed: "
                "train for longer, lower --learning_rate, or check the labels.",
                trainer.state.epoch,
            )
