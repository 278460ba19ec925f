"""What is unlike a beating heart, in words that say where to look."""

from collections.abc import Iterator

import numpy as np

from ...anatomy import WALL
from ..beat import WHOLE_BEAT, Beat, Moment, strays
from ..intervals import Fit

MASS_CHANGE = 0.4  # muscle does not shrink or grow within a beat
# In the labels of 70 ACDC patients, the upper quartiles of these two differences are 38% and 31 ml.
STROKE_GAP = 1 / 3  # of the larger
STROKE_GAP_ML = 25
LIKELY_WRONG = 0.25  # the chance that an end slice was decided wrongly
# Shares of a ventricle's largest volume. Experts agree less on the RV, and its end slices are larger.
END_SLICE = {"LV": 0.06, "RV": 0.09}
JUMP = {"LV": 0.12, "RV": 0.16}
OWN_EXTREMES = 0.12


def _amount(volume: float, moment: Moment) -> str:
    return f"{volume:.0f} {'ml' if moment.record['voxel_ml'] else 'voxels'}"


def _mostly_in(structure: str, first: Moment, second: Moment) -> str:
    """Words for the slice in which a structure differs most between two frames, if their records tell."""
    one, other = (moment.frame.get("slice_voxels", {}).get(structure) for moment in (first, second))
    if not one or not other or len(one) != len(other):
        return ""
    return f", most in slice {np.abs(np.subtract(one, other)).argmax() + 1}"


def missed_ends(moment: Moment, fit: Fit | None) -> Iterator[str]:
    """The network's word counts only once it is calibrated: from a few patients it cannot tell."""
    for end in moment.frame.get("open_ends", ()):
        if end["cut"] or (fit and end["beyond_cm"] > fit["beyond_cm"]):
            yield f"the stack misses the {end['end']}: the LV goes on past slice {end['slice']}"


def _mass_change(beat: Beat) -> Iterator[str]:
    walls = [sum(m.volume(name) or 0 for name in WALL) for m in beat.phases.values() if m.volume("MYO")]
    if walls and max(walls) > (1 + MASS_CHANGE) * min(walls):
        yield "implausible value: the myocardium's volume differs widely between ED and ES"


def _stroke_volumes(beat: Beat) -> Iterator[str]:
    """Both ventricles pump the same, unless a valve leaks or there is a shunt."""
    ed, es = beat.ed, beat.es
    if not ed or not es or not all(moment.volume(name) for moment in (ed, es) for name in ("LV", "RV")):
        return
    strokes = {name: (ed.volume(name) or 0) - (es.volume(name) or 0) for name in ("LV", "RV")}
    if abs(strokes["LV"] - strokes["RV"]) > max(STROKE_GAP * max(map(abs, strokes.values())), STROKE_GAP_ML):
        sides = (f"{name} {_amount(volume, ed)}{_mostly_in(name, ed, es)}" for name, volume in strokes.items())
        yield f"stroke volumes far apart from {' to '.join(beat.phases)}: {', and '.join(sides)}"


def _unsure_ends(beat: Beat) -> Iterator[str]:
    largest = {name: max(moment.volume(name) or 0 for moment in beat.phases.values()) for name in END_SLICE}
    for phase, moment in beat.phases.items():
        for end in moment.frame.get("unsure_ends", ()):
            name, volume = end["structure"], abs(end["voxels"]) * moment.unit
            if largest.get(name) and end["chance"] >= LIKELY_WRONG and volume >= END_SLICE[name] * largest[name]:
                done = "left out" if end["voxels"] > 0 else "counted"
                yield f"doubtful end slice: {name} in slice {end['slice']} at {phase}, {_amount(volume, moment)} {done}"


def _whole_curve(beat: Beat, structure: str) -> np.ndarray | None:
    volumes = np.array([moment.volume(structure) or 0 for moment in beat.curve])
    return volumes if np.count_nonzero(volumes) >= WHOLE_BEAT else None


def _passing_slices(beat: Beat, structure: str) -> np.ndarray:
    """Of each step of a curve, the part that is one slice leaving or entering, as it should once a beat."""
    counts = [moment.frame.get("slice_voxels", {}).get(structure, []) for moment in beat.curve]
    if len(set(map(len, counts))) > 1 or not counts[0]:
        return np.zeros(len(counts) - 1)
    volumes = np.array(counts) * beat.curve[0].unit
    held = volumes > 0
    turns = held != np.roll(held, -1, axis=0)
    regular = (turns.sum(0) == 2) & (np.minimum(held.sum(0), (~held).sum(0)) > 1)
    changes = np.diff(volumes, axis=0) * (turns & regular)[:-1]
    return np.take_along_axis(changes, np.abs(changes).argmax(1)[:, None], 1)[:, 0]


def _jumps(beat: Beat) -> Iterator[str]:
    """Each curve's step that is most unlike the two next to it. A gated scan may jump from its end to its start."""
    for name, share in JUMP.items():
        if (volumes := _whole_curve(beat, name)) is None:
            continue
        steps = np.diff(volumes) - _passing_slices(beat, name)
        around = np.pad(steps, 1, mode="reflect")
        excess = np.minimum(np.abs(steps - (around[:-2] + around[2:]) / 2), np.abs(steps))
        if excess[worst := int(excess.argmax())] > share * volumes.max():
            before, after = beat.curve[worst : worst + 2]
            yield (
                f"jump in the volume curve: {name} by {_amount(abs(volumes[worst + 1] - volumes[worst]), after)} "
                f"from frame {before.number} to {after.number}{_mostly_in(name, before, after)}"
            )


def _own_extremes(beat: Beat) -> Iterator[str]:
    """The RV is reported at the LV's ED and ES, which a bundle branch block, for one, sets apart from its own."""
    if (volumes := _whole_curve(beat, "RV")) is None or not beat.ed or not beat.es:
        return
    steady = np.flatnonzero(~strays(volumes.tolist()) & (volumes > 0))
    extremes = {"largest": steady[volumes[steady].argmax()], "smallest": steady[volumes[steady].argmin()]}
    for (word, index), (phase, moment) in zip(extremes.items(), beat.phases.items(), strict=True):
        own, reported = beat.curve[index], moment.volume("RV") or 0
        if abs(volumes[index] - reported) > OWN_EXTREMES * volumes[extremes["largest"]]:
            yield (
                f"the RV is {word} in frame {own.number}: {_amount(volumes[index], own)} "
                f"against {_amount(reported, moment)} at {phase}{_mostly_in('RV', own, moment)}"
            )


def beat_flags(beat: Beat) -> Iterator[str]:
    for rule in (_mass_change, _unsure_ends, _stroke_volumes, _jumps, _own_extremes):
        yield from rule(beat)
