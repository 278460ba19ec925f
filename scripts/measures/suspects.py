"""Where to look when a number is wrong: the slice that is likeliest to have made it so."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.flags import Flag, When
from .beat import Moment

# Rough chances that a slice is wrong, where the network gives none. They only rank the places.
CHANGED_BY_HAND, OUT_OF_LINE, AT_AN_END = 0.5, 0.3, 0.1


class Suspect(NamedTuple):
    structure: str
    when: When
    slice: int  # from 0
    change: float  # what the volume gains if that slice is put right
    chance: float


def _changes(moment: Moment, structure: str) -> Iterator[tuple[int, float, float]]:
    """A slice's index, the voxels that it may lack, and the chance of that."""
    counts = moment.frame.counted_by_slice(structure)
    automatic = moment.record.unedited_frames[moment.place].counted_by_slice(structure)
    for end in moment.frame.unsure_ends:
        if end["structure"] == structure:
            yield end["slice"] - 1, end["voxels"], end["chance"]
    for index in np.flatnonzero(automatic != counts).tolist():
        yield index, automatic[index] - counts[index], CHANGED_BY_HAND
    if not (held := np.flatnonzero(counts).tolist()):
        return
    for index in range(held[0] + 1, held[-1]):
        low, high = sorted(counts[[index - 1, index + 1]])
        yield index, np.clip(counts[index], low, high) - counts[index], OUT_OF_LINE
    for last, beyond in ((held[0], held[0] - 1), (held[-1], held[-1] + 1)):
        yield last, -counts[last], AT_AN_END
        if 0 <= beyond < len(counts):
            yield beyond, counts[last], AT_AN_END


def suspects(phases: Mapping[When, Moment], structures: Iterable[str]) -> list[Suspect]:
    return [
        Suspect(name, when, index, float(voxels) * moment.unit, chance)
        for name in structures
        for when, moment in phases.items()
        for index, voxels, chance in _changes(moment, name)
    ]


def placed(flag: Flag, candidates: Iterable[Suspect], gain: Callable[[Suspect], float]) -> Flag:
    """`flag` at the suspect of the largest expected `gain`, or as it is if none gains anything."""
    best = max(candidates, key=lambda suspect: suspect.chance * gain(suspect), default=None)
    if best is None or gain(best) <= 0:
        return flag
    return replace(flag, structure=best.structure, slices=(best.slice + 1,), frames=(best.when,))
