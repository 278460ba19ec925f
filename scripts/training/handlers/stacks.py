"""Teaching the stack transformer where each structure begins and ends."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import torch
from monai.engines import IterationEvents
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from ... import parallel
from ...events import StepEvents
from ...networks.stack import recorded_tokens, stack_of, summarise
from ..batches.sampling import random_index
from ..batches.volumes import Volume
from ..trainer import SemiSupervisedTrainer

DEPTH_CM = (-2.0, 3.0)  # further from its end, one slice of a structure looks like the next
SMOOTHING = 0.02
CUT_CHANCE = 0.15  # that a stack ends early, at either end
GAP_CHANCE = 0.1  # that a slice is left out


def depth_cm(held: Tensor, positions_mm: Tensor, spacing_mm: float) -> Tensor:
    """How far each slice lies within (above 0) or beyond the nearer end of each structure; `held` is (slices, S)."""
    places = positions_mm[:, None].expand_as(held)
    first, last = places.where(held, torch.inf).amin(0), places.where(held, -torch.inf).amax(0)
    return ((torch.minimum(places - first, last - places) + spacing_mm / 2) / 10).clamp(*DEPTH_CM)


class StackMemory(dict[int, dict[int, Tensor]]):
    """The latest summary of each labelled slice, by volume and slice. It is a part of the checkpoint."""

    def state_dict(self) -> dict[str, Any]:
        return {"memory": parallel.gather(dict(self))}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.update(state["memory"][parallel.rank()])


class StackLoss:
    """Adds the stack transformer's loss to each step's, at next to no cost.

    A batch holds single slices of many stacks. Each labelled slice's summary is therefore remembered, and a slice is
    shown among the latest summaries of its stack's other slices.

    Args:
        feedback: the share of this loss's gradient that reaches the rest of the network. At 0 the slices are
            segmented as they would be without it.
    """

    def __init__(self, memory: StackMemory, feedback: float = 0.0) -> None:
        self.feedback = feedback
        self.memory = memory
        self.recording = ExitStack()

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        if stack_of(trainer.network) is not None:
            trainer.add_event_handler(StepEvents.BATCH_DRAWN, self._record)
            trainer.add_event_handler(IterationEvents.LOSS_COMPLETED, self._add)

    def _record(self, trainer: SemiSupervisedTrainer) -> None:
        self.passes = self.recording.enter_context(recorded_tokens(trainer.network))

    def _shown(self, volume: int, index: int, slices: int) -> list[int]:
        """The slices of one example: `index` first, then some of those that are remembered."""
        low = random_index(index + 1) if torch.rand(()) < CUT_CHANCE else 0
        high = index + random_index(slices - index) if torch.rand(()) < CUT_CHANCE else slices
        others = [other for other in sorted(self.memory.get(volume, ())) if other != index and low <= other <= high]
        return [index, *(other for other in others if torch.rand(()) >= GAP_CHANCE)]

    @staticmethod
    def _truth(volume: Volume, shown: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Of the slices `shown`: their positions, their depths in each structure, and which of those are known."""
        assert volume.label is not None
        held = torch.stack(
            [(volume.label == value).flatten(1).any(1) for value in range(1, len(volume.left_out))], dim=1
        )
        positions_mm = volume.positions_mm
        depths = depth_cm(held, positions_mm, volume.spacing_mm)
        # A label of some slices does not say where a structure ends.
        known = ~torch.tensor(volume.left_out[1:]).expand(len(shown), -1) & (volume.slices is None)
        return positions_mm[shown], depths[shown], known

    def _add(self, trainer: SemiSupervisedTrainer) -> None:
        self.recording.close()
        batch, stack = trainer.state.batch, stack_of(trainer.network)
        assert stack is not None
        if not batch.labeled:  # every process must still find a gradient for every weight
            trainer.state.loss = trainer.state.loss + 0 * sum(weight.sum() for weight in stack.parameters())
            return
        patches, classes = (part[: batch.labeled] for part in self.passes.pop(0))
        fresh = summarise(trainer.state.logits[: batch.labeled], (patches, classes))
        fresh = fresh.detach().lerp(fresh, self.feedback)
        examples = []
        for summary, origin in zip(fresh, batch.origins, strict=True):
            volume = trainer.sampler.labeled.volumes[origin.volume]
            shown = self._shown(origin.volume, origin.slice, len(volume.image))
            positions_mm, depths, known = self._truth(volume, shown)
            others = [self.memory[origin.volume][index].to(summary) for index in shown[1:]]
            # A window away from the structures says nothing of what its slice holds.
            examples.append((torch.stack([summary, *others]), positions_mm, depths, known & origin.centred))
            if origin.centred:
                self.memory.setdefault(origin.volume, {})[origin.slice] = summary.detach().half().cpu()
        summaries, positions_mm, depths, known = (
            pad_sequence(list(parts), batch_first=True, padding_value=padding).to(fresh.device)
            for parts, padding in zip(zip(*examples, strict=True), (0.0, torch.nan, 0.0, 0.0), strict=True)
        )
        presence, depth = stack(summaries, positions_mm)
        held = (depths > 0).float().clamp(SMOOTHING, 1 - SMOOTHING)
        losses = F.binary_cross_entropy_with_logits(presence, held, reduction="none")
        losses = (losses + F.smooth_l1_loss(depth, depths, reduction="none", beta=0.5) / 2) * known
        # The step's own slices count as much as all that are remembered, as only they can feed back.
        loss = (losses.sum() / known.sum().clamp_min(1) + losses[:, 0].sum() / known[:, 0].sum().clamp_min(1)) / 2
        trainer.state.loss = trainer.state.loss + loss
        trainer.state.output["stack_loss"] = loss.item()
