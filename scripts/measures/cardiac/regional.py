"""What a subject's contours say beyond its volumes: the wall by segment, strain, and the fastest changes in volume."""

import math
from typing import NamedTuple

import numpy as np

from ..beat import WHOLE_BEAT, Beat, Moment
from .walls import MIRRORED, Wall

ACROSS = 0.3  # the least sine of the angle between the septum and the way to the head, for that to tell the walls apart
# The RV lies further to the anterior side at the base than at the apex: in ACDC's labels by about 18 degrees.
TWISTED = math.radians(4)
UP = -math.pi / 2


class Segment(NamedTuple):
    """A row of `segments.csv`."""

    segment: int
    thickness_ed_mm: float | None
    thickness_es_mm: float | None
    thickening_percent: float | None


class Regional(NamedTuple):
    values: dict[str, float]  # by column of `measurements.csv`
    segments: list[Segment]
    notes: list[str]


def _wall(moment: Moment | None) -> Wall | None:
    return moment.frame.get("wall") if moment else None


def _change_percent(before: float, after: float) -> float:
    return 100 * (after / before - 1)


def _strain(ed: Wall, es: Wall) -> dict[str, float]:
    """Over the slices whose ring is closed in both frames."""
    found = {}
    for column, *sides in (
        ("lv_gcs_percent", ed["length_mm"], es["length_mm"]),
        ("lv_grs_percent", ed["thickness_mm"], es["thickness_mm"]),
    ):
        pairs = [pair for pair in zip(*sides, strict=False) if all(pair)]
        if pairs and len(sides[0]) == len(sides[1]):
            found[column] = _change_percent(*np.sum(pairs, axis=0).tolist())
    return found


def _rates(beat: Beat) -> dict[str, float]:
    """Central differences, which do not wrap: a gated scan may miss the end of its beat."""
    volumes = [moment.volume("LV") or 0.0 for moment in beat.curve]
    if not beat.frame_ms or len(volumes) < WHOLE_BEAT or not all(volumes) or not beat.curve[0].record["voxel_ml"]:
        return {}
    slopes = np.gradient(volumes, beat.frame_ms / 1000)
    return {"lv_per_ml_s": float(-slopes.min()), "lv_pfr_ml_s": float(slopes.max())}


def _anterior_side(walls: list[Wall], superior: float | None) -> tuple[float, str | None]:
    """Above 0 if the anterior wall lies at a higher angle than the septum, and a note if the header did not say."""
    septum = walls[0]["septum"] or 0.0
    if superior is not None and abs(side := math.sin(superior - septum)) >= ACROSS:
        return side, None
    if abs(twist := float(np.mean([wall["twist"] or 0.0 for wall in walls]))) >= TWISTED:
        return twist, "anterior was told from inferior by the RV's shape, not by the header"
    return math.sin(UP - septum), "anterior cannot be told from inferior: the segments may be mirrored about the septum"


def _segments(beat: Beat) -> tuple[list[Segment], list[str]]:
    walls = [_wall(beat.ed), _wall(beat.es)]
    if not (divided := [wall for wall in walls if wall and wall["segments_mm"]]):
        return [], ["no AHA segments: they take an RV and three slices with a closed ring"] * any(walls)
    side, note = _anterior_side(divided, next(iter(beat.phases.values())).record.get("superior"))
    segments = []
    for number, mirrored in enumerate(MIRRORED, 1):
        place = (number if side >= 0 else mirrored) - 1
        ed, es = (wall["segments_mm"][place] if wall and wall["segments_mm"] else None for wall in walls)
        segments.append(Segment(number, ed, es, _change_percent(ed, es) if ed and es else None))
    return segments, [note] if note else []


def measure_regions(beat: Beat) -> Regional:
    ed, es, values = _wall(beat.ed), _wall(beat.es), _rates(beat)
    if ed:
        values |= {"lv_wall_max_mm": ed["thickest_mm"]} | (_strain(ed, es) if es else {})
    return Regional(values, *_segments(beat))
