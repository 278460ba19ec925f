"""What is unlike a beating heart."""

from collections.abc import Iterator
from statistics import correlation

import numpy as np

from ...anatomy import CINE_FRAMES, VENTRICLES, WALL
from ...flags import Flag, Kind, When
from ..beat import Beat, Moment, short_by_its_times, strays
from ..view import View

ALIKE = 0.85  # in 40 ACDC patients, the thumbnails of ED and ES correlate by 0.95 or more, and two people's seldom so
# The epicardium's length over its width at ED. Its median in ACDC's labels is 1.12, and 0.89 without two basal slices.
STOUT, STOUT_AND_STAYS = 0.8, 0.95
MASS_CHANGE = 0.4  # muscle does not shrink or grow within a beat
# In the labels of 70 ACDC patients, the upper quartiles of these two differences are 38% and 31 ml.
STROKE_GAP = 0.3  # of the larger
STROKE_GAP_ML = 22
LIKELY_WRONG = 0.25  # the chance that an end slice was decided wrongly
END_SLICE_POINTS = {"LV": 6, "RV": 9}  # of the ejection fraction. Experts agree less on the RV
# Shares of a ventricle's largest volume.
JUMP = {"LV": 0.12, "RV": 0.16}
OWN_EXTREMES = 0.12


def _unit(moment: Moment) -> str:
    return "ml" if moment.record.voxel_ml else "voxels"


def _differs_most(structure: str, first: Moment, second: Moment) -> tuple[int, ...]:
    """The slice in which a structure differs most between two frames, if their records tell."""
    one, other = (moment.frame.counted_by_slice(structure) for moment in (first, second))
    return (int(np.abs(one - other).argmax()) + 1,) if len(one) and len(one) == len(other) else ()


def missed_ends(view: View, moment: Moment) -> Iterator[Flag]:
    """The valves descend in systole. If both ventricles still fill the basal slice then, a less stout heart is cut."""
    stays = view.es and any(end["slenderness"] for end in view.es.frame.open_ends)
    least = STOUT_AND_STAYS if stays else STOUT
    for end in moment.frame.open_ends:
        if end["end"] == "base" and moment.valve("LV"):
            continue  # the valve says where the LV ends
        if end["cut"] or (moment is view.ed and end["slenderness"] and end["slenderness"] < least):
            yield Flag(Kind.END_MISSED, slices=(end["slice"],), values={"end": end["end"]})


def _two_people(beat: Beat) -> Iterator[Flag]:
    pictures = [beat.ed.record.thumbnail, beat.es.record.thumbnail]
    if all(len(set(picture)) > 1 for picture in pictures) and correlation(*pictures) < ALIKE:
        yield Flag(Kind.TWO_PEOPLE)


def _mass_change(beat: Beat) -> Iterator[Flag]:
    walls = [sum(m.volume(name) or 0 for name in WALL) for m in (beat.ed, beat.es) if m.volume("MYO")]
    if walls and max(walls) > (1 + MASS_CHANGE) * min(walls):
        yield Flag(Kind.MASS_CHANGES)


def _stroke_volumes(beat: Beat) -> Iterator[Flag]:
    """Both ventricles pump the same, unless a valve leaks or there is a shunt."""
    ed, es = beat.ed, beat.es
    if not all(moment.volume(name) for moment in (ed, es) for name in VENTRICLES):
        return
    lv, rv = ((ed.volume(name) or 0) - (es.volume(name) or 0) for name in VENTRICLES)
    if abs(lv - rv) > max(STROKE_GAP * max(abs(lv), abs(rv)), STROKE_GAP_ML):
        values = {"lv": lv, "rv": rv, "unit": _unit(ed)}
        yield Flag(Kind.STROKE_VOLUMES, "", _differs_most("RV", ed, es), tuple(beat.phases), values)


def unsure_ends(view: View) -> Iterator[Flag]:
    """A slice at ED moves the ejection fraction less than one at ES does, by the share of the blood that stays."""
    for name, points in END_SLICE_POINTS.items():
        volumes = [moment.volume(name) or 0 for moment in view.phases.values()]
        if not any(volumes):
            continue
        for when, moment in view.phases.items():
            points_per_unit = 100 / max(volumes) * (min(volumes) / max(volumes) if when.phase == "ED" else 1)
            for end in moment.frame.unsure_ends:
                volume = abs(end["voxels"]) * moment.unit
                if end["structure"] == name and end["chance"] >= LIKELY_WRONG and volume * points_per_unit >= points:
                    done = "left out" if end["voxels"] > 0 else "counted"
                    values = {"volume": volume, "unit": _unit(moment), "done": done}
                    yield Flag(Kind.DOUBTFUL_END, name, (end["slice"],), (when,), values)


def _whole_curve(beat: Beat, structure: str) -> np.ndarray | None:
    volumes = np.array([moment.volume(structure) or 0 for moment in beat.curve])
    return volumes if np.count_nonzero(volumes) >= CINE_FRAMES else None


def _passing_slices(beat: Beat, structure: str) -> np.ndarray:
    """Of each step of a curve, the part that is one slice leaving or entering, as it should once a beat."""
    counts = [moment.frame.counted_by_slice(structure) for moment in beat.curve]
    if len(set(map(len, counts))) > 1 or not len(counts[0]):
        return np.zeros(len(counts) - 1)
    volumes = np.array(counts) * beat.curve[0].unit
    held = volumes > 0
    turns = held != np.roll(held, -1, axis=0)
    regular = (turns.sum(0) == 2) & (np.minimum(held.sum(0), (~held).sum(0)) > 1)
    changes = np.diff(volumes, axis=0) * (turns & regular)[:-1]
    return np.take_along_axis(changes, np.abs(changes).argmax(1)[:, None], 1)[:, 0]


def _jumps(beat: Beat) -> Iterator[Flag]:
    """Each curve's step that is most unlike the two next to it. A gated scan may jump from its end to its start."""
    for name, share in JUMP.items():
        volumes = _whole_curve(beat, name)
        if volumes is None:
            continue
        steps = np.diff(volumes) - _passing_slices(beat, name)
        around = np.pad(steps, 1, mode="reflect")
        excess = np.minimum(np.abs(steps - (around[:-2] + around[2:]) / 2), np.abs(steps))
        worst = int(excess.argmax())
        if excess[worst] > share * volumes.max():
            before, after = beat.curve[worst : worst + 2]
            frames = (When(None, before.number), When(None, after.number))
            values = {"volume": abs(volumes[worst + 1] - volumes[worst]), "unit": _unit(after)}
            yield Flag(Kind.JUMP, name, _differs_most(name, before, after), frames, values)


def _own_extremes(beat: Beat) -> Iterator[Flag]:
    """The RV is reported at the LV's ED and ES, which a bundle branch block, for one, sets apart from its own."""
    volumes = _whole_curve(beat, "RV")
    if volumes is None:
        return
    steady = np.flatnonzero(~strays(volumes.tolist()) & (volumes > 0))
    extremes = {"largest": steady[volumes[steady].argmax()], "smallest": steady[volumes[steady].argmin()]}
    for (extreme, index), (when, moment) in zip(extremes.items(), beat.phases.items(), strict=True):
        own, reported = beat.curve[index], moment.volume("RV") or 0
        if abs(volumes[index] - reported) > OWN_EXTREMES * volumes[extremes["largest"]]:
            values = {"extreme": extreme, "volume": volumes[index], "reported": reported, "unit": _unit(own)}
            yield Flag(Kind.OWN_EXTREME, "RV", _differs_most("RV", own, moment), (when, When(None, own.number)), values)


def beat_flags(beat: Beat) -> Iterator[Flag]:
    by_times = None if beat.named else short_by_its_times(beat.curve)
    if by_times:
        yield by_times
    for rule in (_two_people, _mass_change, _stroke_volumes, _jumps, _own_extremes):
        yield from rule(beat)
