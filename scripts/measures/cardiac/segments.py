"""The wall at ED and ES in the 16 AHA segments (Cerqueira et al., 2002), which are laid out once for both frames."""

import math
from typing import NamedTuple

import numpy as np

from ..frames import Frame
from .walls import DIRECTIONS, Ring

# The segments of each level, from the middle of the septum by way of the anterior wall, and where the first begins.
LEVELS = (((2, 1, 6, 5, 4, 3), 0), ((8, 7, 12, 11, 10, 9), 0), ((14, 13, 16, 15), -45))
ACROSS = 0.3  # the least sine of the angle between the septum and the way to the head, for that to tell the walls apart
# The RV lies further to the anterior side at the base than at the apex: in ACDC's labels by about 18 degrees.
TWISTED = math.radians(4)
UP = -math.pi / 2
LEAST_TISSUE = 0.2  # the share of a segment that must be measured
THINNEST_PIXELS = 2.0
MOST_PER_PIXEL = 70  # points of thickening that one pixel of the ED wall may be worth


class Segment(NamedTuple):
    """A row of `segments.csv`."""

    segment: int
    thickness_ed_mm: float | None
    thickness_es_mm: float | None
    thickening_percent: float | None
    reason: str | None = None  # why a value is missing


class Slices(NamedTuple):
    """A frame's rings as arrays by slice, with zeros where nothing was measured."""

    thickness_mm: np.ndarray  # (slices, directions)
    weights: np.ndarray  # (slices, directions)
    length_mm: np.ndarray
    septum: np.ndarray  # complex
    right: np.ndarray  # complex
    pixel_mm: float


_NO_RING = Ring(thickness_mm=[None] * DIRECTIONS, length_mm=0, weight=0, septum=[0, 0], right=[0, 0])


def slices_of(frame: Frame) -> Slices | None:
    if not (wall := frame.wall):
        return None
    rings = [ring or _NO_RING for ring in wall["rings"]]
    thickness = np.nan_to_num(np.array([ring["thickness_mm"] for ring in rings], dtype=float))
    weights = np.array([ring["weight"] for ring in rings])
    return Slices(
        thickness_mm=thickness,
        weights=np.where(thickness > 0, weights[:, None], 0.0),
        length_mm=np.array([ring["length_mm"] for ring in rings]),
        septum=np.array([complex(*ring["septum"]) for ring in rings]),
        right=np.array([complex(*ring["right"]) for ring in rings]),
        pixel_mm=wall["pixel_mm"],
    )


def _overlaps(edges: np.ndarray, start: float, end: float) -> np.ndarray:
    """How much of each interval between `edges` lies from `start` to `end`."""
    return np.diff(np.clip(edges, start, end))


def _levels(slices: int, order: np.ndarray) -> np.ndarray:
    """(levels, slices): how much of each slice lies in each third of the LV, whether or not its ring is closed."""
    edges, third = np.arange(len(order) + 1), len(order) / len(LEVELS)
    levels = np.zeros((len(LEVELS), slices))
    for n, level in enumerate(levels):
        level[order] = _overlaps(edges, n * third, (n + 1) * third)
    return levels


def _twist(frame: Slices, order: np.ndarray) -> float:
    """By how much the RV lies at a higher angle at the base than at the apex."""
    reached = frame.right[[index for index in order if frame.right[index] and frame.weights[index].any()]]
    half = max(1, len(reached) // 2)
    return float(np.angle(reached[:half].sum() * np.conj(reached[-half:].sum())))


def _anterior_side(septum: float, twist: float, superior: float | None) -> tuple[float, list[str]]:
    """Above 0 if the anterior wall lies at a higher angle than the septum, and a note if the header did not say."""
    if superior is not None and abs(side := math.sin(superior - septum)) >= ACROSS:
        return side, []
    if abs(twist) >= TWISTED:
        return twist, ["anterior was told from inferior by the RV's shape, not by the header"]
    note = "anterior cannot be told from inferior: the segments may be mirrored about the septum"
    return math.sin(UP - septum), [note]


def sector(middle_degrees: float, width_degrees: float) -> np.ndarray:
    """How much of each direction lies in it, in degrees."""
    edges, start = np.linspace(0, 360, DIRECTIONS + 1), (middle_degrees - width_degrees / 2) % 360
    return _overlaps(edges, start, start + width_degrees) + _overlaps(edges + 360, start, start + width_degrees)


def _thickness(frame: Slices | None, region: np.ndarray, other: Slices | None = None) -> float | None:
    """The mean in a region (slices, directions), over what is measured in the `other` frame too."""
    if frame is None:
        return None
    weights = region * np.minimum(frame.weights, (other or frame).weights)
    if weights.sum() < LEAST_TISSUE * region.sum():
        return None
    return float(np.average(frame.thickness_mm, weights=weights))


def _segment(number: int, region: np.ndarray, ed: Slices | None, es: Slices | None) -> Segment:
    if ed and es and (before := _thickness(ed, region, es)) and (after := _thickness(es, region, ed)):
        pixels = before / ed.pixel_mm if ed.pixel_mm else math.inf
        if pixels < THINNEST_PIXELS or 100 * after / before / pixels > MOST_PER_PIXEL:
            return Segment(number, before, after, None, "the wall at ED is too few pixels thick for a thickening")
        return Segment(number, before, after, 100 * (after / before - 1))
    by_phase = {"ED": _thickness(ed, region), "ES": _thickness(es, region)}
    missing = " and ".join(phase for phase, thickness in by_phase.items() if thickness is None)
    reason = f"too little of the wall is seen at {missing}" if missing else "ED and ES show different parts of the wall"
    return Segment(number, by_phase["ED"], by_phase["ES"], None, reason)


def measure_segments(
    ed: Slices | None, es: Slices | None, superior: float | None, apex_side: int
) -> tuple[list[Segment], list[str]]:
    """All 16 or none, and notes. `superior` is the way to the head within a slice, as an angle."""
    if not (frames := [frame for frame in (ed, es) if frame]):
        return [], []
    held = np.flatnonzero(np.max([frame.length_mm for frame in frames], axis=0))
    order = held[:: apex_side or 1]  # from the base
    levels = _levels(len(frames[0].length_mm), order)
    # By slice, from the frames that show it, so that a slice that leaves does not turn the septum.
    trust = np.array([frame.weights.max(axis=1) for frame in frames]) + 1e-9
    septa = np.average([frame.septum for frame in frames], axis=0, weights=trust) * trust.max(axis=0)
    if len(order) < len(LEVELS) or not (septum := septa.sum()):
        return [], ["no AHA segments: they take an RV and three slices with a wall"]
    twist = float(np.mean([_twist(frame, order) for frame in frames]))
    side, notes = _anterior_side(float(np.angle(septum)), twist, superior)
    segments = []
    for level, (numbers, start) in zip(levels, LEVELS, strict=True):
        # A level that the RV does not reach takes the whole septum's direction.
        septum_degrees = np.angle(level @ septa + 0.1 * septum / abs(septum) / len(LEVELS), deg=True)
        width = 360 / len(numbers)
        for place, number in enumerate(numbers):
            middle = septum_degrees + math.copysign(1, side) * (start + (place + 0.5) * width)
            segments.append(_segment(number, np.outer(level, sector(middle, width)), ed, es))
    return sorted(segments), notes
