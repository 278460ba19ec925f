"""Keeping what the initial weights know of a structure that no label has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import nn

from ...core.anatomy import PART_OF, anatomy_of
from ...inference.windows import Windows
from .volumes import Volume


@dataclass(frozen=True)
class CompleteLabels:
    """The untouched `network` draws those structures into the labels. With nothing to hold them, they would drift.

    They take only pixels that the label gives to what surrounds them, so what was drawn stays as it is.
    """

    network: nn.Module
    inferer: Windows

    def __call__(self, volumes: list[Volume]) -> list[Volume]:
        anatomy = anatomy_of(self.network)
        values = {name: anatomy.structures.value(name) for name in anatomy.learnt}
        missing = [name for name, value in values.items() if all(volume.left_out[value] for volume in volumes)]
        return [self._completed(volume, missing) for volume in volumes] if missing else volumes

    @torch.no_grad()
    def _completed(self, volume: Volume, missing: Sequence[str]) -> Volume:
        assert volume.label is not None
        anatomy, device = anatomy_of(self.network), next(self.network.parameters()).device
        crop = self.inferer.predict_alike(volume.image[None].to(device).float(), self.network.eval(), anatomy)
        probabilities = crop.whole()[:, 0]  # (classes, slices, h, w)
        label = volume.label
        value = anatomy.structures.value
        for outer in {0, *(value(PART_OF[name]) for name in missing if name in PART_OF)}:
            within = [value(name) for name in missing if outer == 0 or value(PART_OF.get(name, "")) == outer]
            choices = torch.tensor([outer, *within])
            likeliest = choices[probabilities[choices].max(0).indices].to(label.dtype)
            label = torch.where(volume.label == outer, likeliest, label)
        drawn = set(map(value, missing))
        left_out = tuple(out and index not in drawn for index, out in enumerate(volume.left_out))
        return replace(volume, label=label, left_out=left_out)
