"""Which slices hold each structure in each frame, decided for a subject's whole beat at once.

A structure in one piece fills one unbroken run of slices. In the heart that run can only shrink from end-diastole to
end-systole and grow after it, so a slice leaves and enters once a beat. Nothing here knows which end is the base.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..anatomy import ENCLOSED, HEART, VENTRICLES, Anatomy, Structures
from ..measures.beat import WHOLE_BEAT
from ..scans.names import phase_of
from ..scans.scan import Sample


def _run_scores(log_odds: np.ndarray) -> np.ndarray:
    """At [start, stop], the log-likelihood of that run of slices against none. With stop <= start it is empty."""
    sums = np.concatenate([[0.0], log_odds.cumsum()])
    return np.triu(sums[None] - sums[:, None])


def _best_before(scores: np.ndarray, shrinking: bool) -> np.ndarray:
    """For each run, the best score among the runs that contain it, or else among those that it contains."""
    backwards = int(shrinking)  # the axis along which the better run may lie further on
    scores = np.flip(np.maximum.accumulate(np.flip(scores, backwards), backwards), backwards)
    return np.maximum.accumulate(scores, 1 - backwards)


def likeliest_runs(log_odds: np.ndarray, turn: int) -> np.ndarray:
    """For `log_odds` (frames, slices), the runs that shrink up to frame `turn` and then grow, by Viterbi's method."""
    totals = [_run_scores(log_odds[0])]
    for frame in range(1, len(log_odds)):
        totals.append(_best_before(totals[-1], frame <= turn) + _run_scores(log_odds[frame]))
    held = np.zeros(log_odds.shape, dtype=bool)
    stops = np.arange(log_odds.shape[1] + 1)
    starts, allowed = stops[:, None], np.ones(totals[0].shape, dtype=bool)
    for frame in reversed(range(len(log_odds))):
        start, stop = divmod(int(np.where(allowed, totals[frame], -np.inf).argmax()), len(starts))
        held[frame, start:stop] = True
        allowed = (starts <= start) & (stops >= stop) if frame <= turn else (starts >= start) & (stops <= stop)
    return held


def _filling(presence: np.ndarray, areas: np.ndarray, structures: Structures) -> np.ndarray:
    """How full the heart is in each frame, by the slices that hold a cavity throughout: no end slice sways it."""
    for cavity in (structures.value(name) - 1 for name in VENTRICLES if name in structures):
        if (core := np.median(presence[..., cavity], axis=0) > 0).any():
            steady = presence[..., cavity].min(0) > 0
            return areas[:, steady if steady.any() else core, cavity].sum(1)
    return np.zeros(len(areas))


def decide(presence: np.ndarray, areas: np.ndarray, in_time: bool, anatomy: Anatomy) -> np.ndarray:
    """Booleans for `presence`, which is log-odds, and `areas`; all three are (frames, slices, structures).

    Frames that are not `in_time`, in the order of the beat, are taken from the fullest to the emptiest. A structure
    that may be in several parts may be in any slice.
    """
    if in_time and len(presence) >= WHOLE_BEAT:  # a frame that stands alone is outvoted by its neighbours
        presence, areas = (ndimage.median_filter(values, (3, 1, 1), mode="wrap") for values in (presence, areas))
    structures = anatomy.structures
    filling = _filling(presence, areas, structures)
    order = np.roll(np.arange(len(filling)), -filling.argmax()) if in_time else np.argsort(-filling, kind="stable")
    turn = int(filling[order].argmin())
    held = np.ones(presence.shape, dtype=bool)
    for name in anatomy.single_part:
        column = structures.value(name) - 1
        for frames in [order] if name in HEART and filling.any() else order[:, None]:
            held[frames, :, column] = likeliest_runs(presence[frames, :, column].astype(float), turn)
    for inner, outer in ENCLOSED.items():
        if inner in anatomy.single_part and outer in structures:
            held[..., structures.value(outer) - 1] |= held[..., structures.value(inner) - 1]
    return held


def decide_together(samples: Sequence[Sample]) -> list[np.ndarray]:
    """`decide` for each predicted scan of one subject. Single frames on one grid are parts of one beat."""
    beats = defaultdict(list)
    for number, scan in enumerate(sample["scan"] for sample in samples):
        place = (scan.grid.shape, scan.grid.slice_mm, scan.grid.corners().round().tobytes())
        beats[place if len(scan.frames) == 1 else number].append(number)
    held: dict[int, np.ndarray] = {}
    for numbers in beats.values():
        phases = {number: phase_of(samples[number]["scan"].name) for number in numbers}
        numbered = all(isinstance(phase, int) for phase in phases.values())
        if numbered:
            numbers.sort(key=lambda number: int(phases[number] or 0))
        presence, areas = (
            np.concatenate([samples[number]["evidence"][key] for number in numbers]) for key in ("presence", "areas")
        )
        decided = decide(presence, areas, numbered or len(numbers) == 1, samples[0]["anatomy"])
        held |= zip(numbers, np.split(decided, len(numbers)), strict=True)
    return [held[number] for number in range(len(samples))]
