"""What is unlike a beating heart."""

from collections.abc import Iterator, Mapping
from statistics import correlation

from ...core.anatomy import VENTRICLES, WALL
from ...core.flags import Flag, Kind, When
from ..beat import Beat, Moment
from ..frames import UnsureEnd
from ..suspects import Suspect, placed, suspects
from ..view import View
from .curve_flags import jumps, own_extremes, unit_of

ALIKE = 0.85  # in 40 ACDC patients, the thumbnails of ED and ES correlate by 0.95 or more, and two people's seldom so
# The epicardium's length over its width at ED. Its median in ACDC's labels is 1.12, and 0.89 without two basal slices.
STOUT, STOUT_AND_STAYS = 0.8, 0.95
MASS_CHANGE = 0.4  # muscle does not shrink or grow within a beat
# In the labels of 70 ACDC patients, the upper quartiles of these two differences are 38% and 31 ml.
STROKE_GAP = 0.3  # of the larger
STROKE_GAP_ML = 22
LIKELY_WRONG = 0.2  # the chance that an end slice was decided wrongly
END_SLICE_POINTS = {"LV": 6, "RV": 9}  # of the ejection fraction. Experts agree less on the RV


def missed_ends(view: View, moment: Moment) -> Iterator[Flag]:
    """The valves descend in systole. If both ventricles still fill the basal slice then, a less stout heart is cut."""
    stays = view.es and any(end["slenderness"] for end in view.es.frame.open_ends)
    least = STOUT_AND_STAYS if stays else STOUT
    for end in moment.frame.open_ends:
        if end["end"] == "base" and moment.valve("LV"):
            continue  # the valve says where the LV ends
        if end["cut"] or (moment is view.ed and end["slenderness"] and end["slenderness"] < least):
            yield Flag(Kind.END_MISSED, "LV", slices=(end["slice"],), values={"end": end["end"]})


def _two_people(beat: Beat) -> Iterator[Flag]:
    pictures = [beat.ed.record.thumbnail, beat.es.record.thumbnail]
    if all(len(set(picture)) > 1 for picture in pictures) and correlation(*pictures) < ALIKE:
        yield Flag(Kind.TWO_PEOPLE)


def _to_close(flag: Flag, beat: Beat, gap: float, signs: Mapping[str, int]) -> Flag:
    """At the slice that best explains a `gap`: the structures' falls from ED to ES, added up with their `signs`."""

    def gain(suspect: Suspect) -> float:
        fall = suspect.change if suspect.when.phase == "ED" else -suspect.change
        return abs(gap) - abs(gap + signs[suspect.structure] * fall)

    return placed(flag, suspects(beat.phases, signs), gain)


def _mass_change(beat: Beat) -> Iterator[Flag]:
    walls = [sum(m.volume(name) or 0 for name in WALL) for m in (beat.ed, beat.es) if m.volume("MYO")]
    if walls and max(walls) > (1 + MASS_CHANGE) * min(walls):
        yield _to_close(Flag(Kind.MASS_CHANGES), beat, walls[0] - walls[1], {"MYO": 1})


def _stroke_volumes(beat: Beat) -> Iterator[Flag]:
    """Both ventricles pump the same, unless a valve leaks or there is a shunt."""
    ed, es = beat.ed, beat.es
    if not all(moment.volume(name) for moment in (ed, es) for name in VENTRICLES):
        return
    lv, rv = ((ed.volume(name) or 0) - (es.volume(name) or 0) for name in VENTRICLES)
    if abs(lv - rv) > max(STROKE_GAP * max(abs(lv), abs(rv)), STROKE_GAP_ML):
        values = {"lv": lv, "rv": rv, "unit": unit_of(ed)}
        yield _to_close(Flag(Kind.STROKE_VOLUMES, values=values), beat, lv - rv, {"LV": 1, "RV": -1})


def _is_at_an_end(end: UnsureEnd, moment: Moment) -> bool:
    """Weights from few labels are unsure of the slices in the middle too, but those are never wrong."""
    counts = moment.frame.slice_voxels[end["structure"]]
    return not (any(counts[: end["slice"] - 1]) and any(counts[end["slice"] :]))


def _points_moved(volumes: Mapping[When, float], when: When, change: float) -> float:
    """Of the ejection fraction. With one frame only, it is the percentage of that frame's volume."""
    changed = {**volumes, when: volumes[when] + change}
    if len(volumes) == 1 or not all(volumes.values()) or not all(changed.values()):
        return 100 * abs(change) / max(*volumes.values(), abs(change))
    (ed, es), (new_ed, new_es) = volumes.values(), changed.values()
    return 100 * abs(new_es / new_ed - es / ed)


def unsure_ends(view: View) -> Iterator[Flag]:
    """The end slices in doubt that matter, whether they were drawn or left out."""
    for name, points in END_SLICE_POINTS.items():
        volumes = {when: moment.volume(name) or 0 for when, moment in view.phases.items()}
        for when, moment in view.phases.items() if any(volumes.values()) else ():
            for end in moment.frame.unsure_ends:
                is_doubtful = end["structure"] == name and end["chance"] >= LIKELY_WRONG and _is_at_an_end(end, moment)
                change = end["voxels"] * moment.unit
                if is_doubtful and _points_moved(volumes, when, change) >= points:
                    done = "left out" if change > 0 else "counted"
                    values = {"volume": abs(change), "unit": unit_of(moment), "done": done}
                    yield Flag(Kind.DOUBTFUL_END, name, (end["slice"],), (when,), values)


def beat_flags(beat: Beat) -> Iterator[Flag]:
    yield from beat.doubts
    for rule in (_two_people, _mass_change, _stroke_volumes, jumps, own_extremes):
        yield from rule(beat)
