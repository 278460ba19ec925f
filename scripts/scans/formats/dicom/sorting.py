"""Picking each study's short-axis cine and ordering it by position and time, never by file name or instance number."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median, mode

import numpy as np

from ....faults import InputError
from .cine import Cine, Slice
from .images import Image, read_images

Loop = list[Image]  # the frames of one slice in one acquisition, in the order of time

LONG_AXIS = np.array([0.62, -0.62, -0.48])  # from base to apex in a usual chest, in LPS
PARALLEL = np.cos(np.radians(3))
SAME_PLACE_MM = 0.9
MIN_CINE_FRAMES = 5


def _phases(loop: Sequence[Image]) -> list[float] | None:
    """The best measure of time that every image has and that tells some apart."""
    for times in zip(*(image.times for image in loop), strict=True):
        if None not in times and len(set(times)) > 1:
            return list(times)
    return None


def _in_time(images: list[Image]) -> Loop:
    """One image for each time: a copy is dropped, and of two acquisitions the later is kept."""
    images = sorted(images, key=lambda image: (image.acquired, image.path))
    phases = _phases(images)
    if phases is None:
        if len({image.uid for image in images}) >= MIN_CINE_FRAMES and images[0].times[0] is None:
            raise InputError(f"series {images[0].title} has no trigger times, so its frames cannot be ordered")
        return images[-1:]
    return [image for _, image in sorted(dict(zip(phases, images, strict=True)).items())]


def _acquisitions(images: list[Image], usual: int) -> list[list[Image]]:
    """A slice that was scanned again within its series has more images than the others, from two points in time."""
    if len({image.times for image in images}) <= usual or usual == 1:
        return [images]
    takes = defaultdict(list)
    for image in images:
        takes[image.acquired].append(image)
    if len(takes) <= len(images) // 2:
        return list(takes.values())
    in_order = sorted(images, key=lambda image: image.acquired)  # every frame has a clock time of its own
    return [in_order[:-usual], in_order[-usual:]] if len(images) >= 1.5 * usual else [images]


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


def _by_position(loops: Sequence[Loop], normal: np.ndarray) -> list[tuple[float, list[Loop]]]:
    positions: list[tuple[float, list[Loop]]] = []
    for depth, loop in sorted(((normal @ loop[0].plane.origin, loop) for loop in loops), key=lambda pair: pair[0]):
        if positions and depth - positions[-1][0] < SAME_PLACE_MM:
            positions[-1][1].append(loop)
        else:
            positions.append((float(depth), [loop]))
    return positions


def _stacks(loops: list[Loop]) -> list[list[Loop]]:
    """Loops in parallel planes, of one sequence and with a like number of frames."""
    stacks: list[list[Loop]] = []
    counts = Counter(map(len, loops))
    for loop in sorted(loops, key=lambda loop: (-counts[len(loop)], -len(loop))):
        for stack in stacks:
            first = stack[0]
            alike = first[0].sequence == loop[0].sequence and 0.6 <= len(loop) / len(first) <= 1 / 0.6
            if alike and abs(first[0].plane.normal @ loop[0].plane.normal) > PARALLEL:
                stack.append(loop)
                break
        else:
            stacks.append([loop])
    return stacks


def _likeness_to_a_cine(stack: list[Loop]) -> tuple[object, ...]:
    normal = stack[0][0].plane.normal
    slices = len(_by_position(stack, normal))
    is_cine, across_heart = len(stack[0]) >= MIN_CINE_FRAMES, abs(normal @ LONG_AXIS) > 0.65
    return is_cine and slices >= 3, across_heart, is_cine, slices, max(loop[0].acquired for loop in stack)


def _resampled(loop: Loop, frames: int) -> Slice:
    """The loop's frames nearest to `frames` even steps through its heartbeat."""
    if len(loop) != frames:
        phases = np.array(_phases(loop) or [0.0])
        loop = [loop[int(np.abs(phases - time).argmin())] for time in np.linspace(phases[0], phases[-1], frames)]
    return Slice(loop[0].plane, tuple((str(image.path), image.frame, *image.rescale) for image in loop))


def _evenly_spaced(depths: np.ndarray, fallback_mm: float) -> tuple[list[int], float, list[str]]:
    """For each place in an even stack the slice to put there, the spacing in mm, and what is amiss with them."""
    if len(depths) == 1:
        return [0], fallback_mm, []
    gaps = np.diff(depths)
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    count = round(np.ptp(depths) / usual) + 1
    offsets = np.abs(np.linspace(depths[0], depths[-1], count)[:, None] - depths)
    spacing_mm = float(np.ptp(depths) / (count - 1))
    flags = []
    if missing := np.flatnonzero(offsets.min(axis=1) > 0.6 * spacing_mm).tolist():
        numbers = ", ".join(str(index + 1) for index in missing)
        flags.append(f"gap in the stack: slice {numbers} of {count} is missing, and its neighbour stands in for it")
    if offsets.min(axis=0).max() > 0.2 * spacing_mm:
        flags.append(f"the slices are unevenly spaced, {gaps.min():.1f} to {gaps.max():.1f} mm apart")
    return offsets.argmin(axis=1).tolist(), spacing_mm, flags


def _titles(images: Iterable[Image]) -> set[str]:
    return {image.title for image in images}


def sort_study(images: list[Image]) -> Cine:
    by_series = defaultdict(list)
    for image in sorted(images, key=lambda image: (image.acquired, image.plane.origin)):
        if image.magnitude:
            by_series[image.series].append(image)
    if not by_series:
        raise InputError("it has no magnitude images")
    loops, faults = [], []
    for members in by_series.values():
        try:
            loops += _loops(members)
        except InputError as error:
            faults.append((len(members), error))
    stack = max(_stacks(loops), key=_likeness_to_a_cine, default=[])
    for size, fault in faults:  # an unsortable series matters only if it may be the cine
        if size > sum(map(len, stack)):
            raise fault

    frames = mode(map(len, stack))
    common = mode(replace(loop[0].plane, origin=()) for loop in stack)
    positions = _by_position(stack, common.normal)
    chosen = [max(takes, key=lambda loop: (len(loop) >= 0.8 * frames, loop[0].acquired)) for _, takes in positions]
    depths = np.array([depth for depth, _ in positions])
    order, spacing_mm, flags = _evenly_spaced(depths, chosen[0][0].thickness_mm or 1.0)
    if uneven := sum(len(loop) != frames for loop in chosen):
        flags.append(f"{uneven} of the slices do not have the usual {frames} frames; their nearest frames are used")

    origins = [loop[0].plane.origin for loop in stack if replace(loop[0].plane, origin=()) == common]
    middle = np.median([origin - common.normal * (common.normal @ origin) for origin in origins], axis=0)
    facts = chosen[0][0].facts.copy()
    if rates := [loop[0].facts["heart_rate_bpm"] for loop in chosen if "heart_rate_bpm" in loop[0].facts]:
        facts["heart_rate_bpm"] = median(rates)
    used = _titles(loop[0] for loop in chosen)
    return Cine(
        slices=tuple(_resampled(chosen[index], frames) for index in order),
        plane=replace(common, origin=tuple(middle + common.normal * depths[0])),
        spacing_mm=spacing_mm,
        facts=facts,
        flags=tuple(flags),
        used=tuple(sorted(used)),
        left_out=tuple(sorted(_titles(images) - used)),
    )


def find_cines(files: Iterable[Path], root: Path) -> tuple[list[tuple[Path, Cine]], list[str]]:
    """Each study's cine with the folder that holds the study, and the faults met on the way."""
    studies = defaultdict(list)
    faults = []
    for path in files:
        try:
            for image in read_images(path):
                # With its identifiers blanked, a study is told from the next by the folder it lies in.
                studies[
                    image.study if image.study[1] else (*image.study, *path.relative_to(root).parts[:-1][:1])
                ].append(image)
        except InputError as error:
            faults.append(str(error))
    cines = []
    for images in studies.values():
        folder = Path(os.path.commonpath({image.path.parent for image in images}))
        try:
            cines.append((folder, sort_study(images)))
        except InputError as error:
            faults.append(f"{folder}: {error}")
    return cines, faults
