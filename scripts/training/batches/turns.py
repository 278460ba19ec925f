"""Unlabelled scans that take turns, and are read only when theirs comes."""

from collections import defaultdict
from typing import Any

import numpy as np
from torch import Tensor

from ...core import parallel
from ...inference.extents import same_beat
from ...scans.datasets import LoadedScans
from ...scans.scan import Scan
from .volumes import Volume

SWAP_INTERVAL = 10


class TurnPool:
    """Every patient has a turn before any has a second, and each turn is another of that patient's frames.

    A volume is known by its index among all frames of all scans. Scans in `partly_labeled` that lack the labels of some
    slices take part, without their labels.

    Args:
        capacity: how many volumes are at hand for a method that draws from the pool itself. If there are more, the one
            whose turn is longest past gives way every `SWAP_INTERVAL` steps.
    """

    def __init__(
        self, dataset: LoadedScans, partly_labeled: LoadedScans, enabled: bool = True, capacity: int = 160
    ) -> None:
        self.capacity = capacity
        self.places: list[tuple[LoadedScans, int, int]] = []  # the dataset, the scan and the frame
        by_patient = defaultdict(list)
        for owner in (dataset, partly_labeled) if enabled else ():
            for number, scan in enumerate(owner.scans):
                for frame in range(len(scan.frames)) if not scan.label or scan.label.partial else ():
                    by_patient[scan.subject].append(len(self.places))
                    self.places.append((owner, number, frame))
        self.patients = list(by_patient.values())
        self.frames_a_turn = 2 if any(len(volumes) > 1 for volumes in self.patients) else 1  # of `beat_at`
        self.at_hand: dict[int, Volume] = {}
        self.volumes: list[Volume] = []

    def __len__(self) -> int:
        return len(self.places)

    def _volumes_at(self, turn: int, seed: int) -> tuple[list[int], int]:
        """The volumes of the patient whose turn it is, shuffled once for the run, and how many turns they have had."""
        cycle, place = divmod(turn, len(self.patients))
        patient = int(np.random.default_rng([seed, cycle]).permutation(len(self.patients))[place])
        return np.random.default_rng([seed, patient, 1]).permutation(self.patients[patient]).tolist(), cycle

    def index_at(self, turn: int, seed: int) -> int:
        volumes, cycle = self._volumes_at(turn, seed)
        return volumes[cycle % len(volumes)]

    def beat_at(self, turn: int, seed: int) -> list[int]:
        """A volume, with another frame of its beat if there is one."""
        volumes, cycle = self._volumes_at(turn, seed)
        scan = self._scan(volumes[cycle % len(volumes)])
        frames = [index for index in volumes if same_beat(self._scan(index), scan)]
        return [frames[(2 * cycle + step) % len(frames)] for step in range(min(2, len(frames)))]

    def _scan(self, index: int) -> Scan:
        owner, number, _ = self.places[index]
        return owner.data[number]["scan"]

    def slice_mm(self, index: int) -> float:
        return self._scan(index).grid.slice_mm

    def blank(self, indices: list[int]) -> np.ndarray:
        return np.stack([self._scan(index).blank[self.places[index][2]] for index in indices])

    def image(self, index: int) -> Tensor:
        owner, number, frame = self.places[index]
        return owner.image(number, frame)

    def used_in(self, turns: int, seed: int) -> dict[str, int]:
        """How many patients and volumes the first so many turns reach."""
        volumes = {self.index_at(turn, seed) for turn in range(turns)} if self.patients else ()
        return {"patients": min(turns, len(self.patients)), "volumes": len(volumes)}

    def _turns(self, step: int) -> range:
        first = (step - 1) // SWAP_INTERVAL
        return range(
            first * parallel.size() + parallel.rank(), (first + self.capacity) * parallel.size(), parallel.size()
        )

    def used(self, trainer: Any) -> dict[str, int]:
        if len(self) <= self.capacity:
            return {"patients": len(self.patients), "volumes": len(self)}
        return self.used_in(self._turns(trainer.steps).stop, trainer.seed)

    def renew(self, trainer: Any) -> None:
        step = trainer.state.iteration
        if self.volumes and (len(self) <= self.capacity or (step - 1) % SWAP_INTERVAL):
            return
        everything = len(self) <= self.capacity
        wanted = range(len(self)) if everything else [self.index_at(turn, trainer.seed) for turn in self._turns(step)]
        self.at_hand = {index: self.at_hand.get(index) or Volume(self.image(index)) for index in wanted}
        self.volumes = list(self.at_hand.values())
