"""A slice's frames in the order of time, never by file name or instance number, and whether they show a heartbeat."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import mode

import numpy as np

from .images import Image, Plane, Times

MIN_CINE_FRAMES = 5
SHORTEST_SPAN_MS = 100  # frames that lie closer together all show one phase
LONGEST_BEAT_MS = 2500
USUAL_BEAT_MS = 850
SEVERAL_BEATS = 1.6  # times the scanner's own length of a beat, which may be only what was typed in


def _clock(images: Sequence[Image]) -> str | None:
    """The best of the `Times` that every image has and that tells some apart."""
    for name, values in zip(Times._fields, zip(*(image.times for image in images), strict=True), strict=True):
        if None not in values and len(set(values)) > 1:
            return name
    return None


@dataclass(frozen=True, eq=False)
class Loop:
    """The frames of one slice in one acquisition."""

    images: tuple[Image, ...]
    unordered: bool = False  # there were more, with nothing to order them by

    @property
    def first(self) -> Image:
        return self.images[0]

    @property
    def plane(self) -> Plane:
        return self.first.plane

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def phases(self) -> list[float]:
        clock = _clock(self.images)
        return [getattr(image.times, clock) for image in self.images] if clock else [0.0]

    @cached_property
    def beat_ms(self) -> float | None:
        """What its trigger times span, with the last frame's own share."""
        if _clock(self.images) != "trigger_ms":
            return None
        return float(np.ptp(self.phases)) * len(self) / (len(self) - 1)

    @cached_property
    def step_ms(self) -> float | None:
        """From one frame to the next. A gap where frames are missing is no step."""
        if not self.beat_ms:
            return None
        steps = np.diff(self.phases)
        return float(steps[steps <= 1.5 * np.median(steps)].mean())

    @property
    def beat_share(self) -> float | None:
        """The share of the R-R interval that its frames span."""
        if not self.step_ms:
            return None
        if self.first.interval_ms:
            return len(self) * self.step_ms / self.first.interval_ms
        stated = self.first.stated_phases or 0
        if stated <= len(self):
            return None
        # These may be every phase, every second, and so on: take the stride that gives the likeliest heart rate.
        strides = np.arange(1, math.ceil(stated / len(self)) + 1)
        intervals_ms = stated * self.step_ms / strides
        return len(self) * int(strides[np.abs(np.log(intervals_ms / USUAL_BEAT_MS)).argmin()]) / stated

    @cached_property
    def fault(self) -> str | None:
        """Why its frames are not the phases of one beat. A single image has no fault."""
        if self.unordered:
            return "has no trigger times, so its frames cannot be ordered"
        if len(self) == 1:
            return None
        if self.first.inverted or len({image.inversion_ms for image in self.images}) > 1:
            return "follows an inversion pulse, as a T1 map or a TI scout does"
        rate = self.first.facts.get("heart_rate_bpm")
        clocks = [image.times.acquired_s for image in self.images if image.times.acquired_s is not None]
        span_ms = self.beat_ms or (1000 * float(np.ptp(clocks)) if clocks else 0)
        if span_ms > (min(SEVERAL_BEATS * 60_000 / rate, 2 * LONGEST_BEAT_MS) if rate else LONGEST_BEAT_MS):
            return "spans several heartbeats, as perfusion and real-time images do"
        if (self.beat_ms and self.beat_ms < SHORTEST_SPAN_MS) or (not self.beat_ms and self.first.times.trigger_ms):
            return "shows one phase of the heartbeat, as perfusion images and maps do"
        return None

    @property
    def beats(self) -> bool:
        return len(self) >= MIN_CINE_FRAMES and not self.fault


def _in_time(images: list[Image]) -> Loop:
    """One image for each time: of two acquisitions the later is kept."""
    images = sorted(images, key=lambda image: (image.acquired, image.path))
    if (clock := _clock(images)) is None:
        return Loop((images[-1],), unordered=len(images) >= MIN_CINE_FRAMES)
    by_time = {getattr(image.times, clock): image for image in images}
    return Loop(tuple(by_time[time] for time in sorted(by_time)))


def _acquisitions(images: list[Image], usual: int) -> list[list[Image]]:
    """A slice that was scanned again within its series has its phases twice, from two points in time."""
    takes = defaultdict(list)
    for image in images:
        takes[image.acquired].append(image)
    loops = [_in_time(take) for take in takes.values()]
    surplus = usual > 1 and len({image.times for image in images}) > usual
    if len(takes) <= len(images) // 2 and (surplus or all(loop.beats for loop in loops)):
        return list(takes.values())
    in_order = sorted(images, key=lambda image: image.acquired)  # every frame has a clock time of its own
    return [in_order[:-usual], in_order[-usual:]] if surplus and len(images) >= 1.5 * usual else [images]


def _loops(images: list[Image]) -> list[Loop]:
    places: list[list[Image]] = []
    by_plane = defaultdict(list)
    for image in images:
        by_plane[image.plane].append(image)
    for plane, members in by_plane.items():
        for place in places:
            other = place[0].plane
            if np.allclose(plane.origin, other.origin, atol=0.3) and np.allclose(plane.steps, other.steps, atol=0.01):
                place += members
                break
        else:
            places.append(members)
    usual = mode(sorted(len({image.times for image in place}) for place in places))
    return [_in_time(take) for place in places for take in _acquisitions(place, usual)]


def find_loops(images: Sequence[Image]) -> list[Loop]:
    """By series. Series of single images are one cine if together they beat, as when each phase has its own."""
    by_series, stills = defaultdict(list), defaultdict[object, list[Loop]](list)
    for image in sorted(images, key=lambda image: (image.acquired, image.plane.origin)):
        by_series[image.series, image.sequence].append(image)
    loops = []
    for members in by_series.values():
        of_series = _loops(members)
        if all(len(loop) == 1 and not loop.fault for loop in of_series):
            stills[of_series[0].first.sequence, of_series[0].first.flip_degrees] += of_series
        else:
            loops += of_series
    for singles in stills.values():
        together = _loops([replace(loop.first, acquired=loop.first.acquired[:2]) for loop in singles])
        loops += together if any(loop.beats and loop.beat_ms for loop in together) else singles
    return loops
