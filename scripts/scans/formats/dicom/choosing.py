"""Which of a study's loops make its short-axis cines: by what a cine is, and never by being later or larger."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median, mode

import numpy as np

from ....faults import InputError
from .cine import Cine, Frame, Slice
from .images import Image, Plane
from .loops import Loop, find_loops

Stack = list[Loop]

LONG_AXIS = np.array([0.62, -0.62, -0.48])  # from base to apex in a usual chest, in LPS
ACROSS_HEART = 0.65
PARALLEL = np.cos(np.radians(3))
SAME_PLACE_MM = 0.9
MIN_SLICES = 3
LIKE = 1.25  # a scanner changes flip angle and TR from slice to slice by less, and a resting heart its rate
WHOLE_STACK = 0.7  # of the largest one's slices
LOW_FLIP_DEGREES = 25  # flow, tagging and perfusion lie below this, and a balanced cine above
THIN_MM = 4


def _like(first: float | None, second: float | None, ratio: float = LIKE) -> bool:
    return not first or not second or 1 / ratio <= first / second <= ratio


def _by_position(stack: Stack) -> list[tuple[float, Stack]]:
    """Each depth along the normal, with its loops in the order of their acquisition."""
    normal, positions = _common_plane(stack).normal, list[tuple[float, Stack]]()
    for depth, loop in sorted(((normal @ loop.plane.origin, loop) for loop in stack), key=lambda pair: pair[0]):
        if positions and depth - positions[-1][0] < SAME_PLACE_MM:
            positions[-1][1].append(loop)
        else:
            positions.append((float(depth), [loop]))
    return [(depth, sorted(takes, key=lambda loop: loop.first.acquired)) for depth, takes in positions]


def _common_plane(stack: Stack) -> Plane:
    return mode(replace(loop.plane, origin=()) for loop in stack)


def _belong_together(one: Loop, other: Loop) -> bool:
    a, b = one.first, other.first
    alike = _like(a.flip_degrees, b.flip_degrees) and _like(a.repetition_ms, b.repetition_ms, LIKE**2)
    same_kind = a.sequence == b.sequence and one.fault == other.fault and _like(len(one), len(other), 1 / 0.6)
    return (alike or a.series == b.series) and same_kind and abs(a.plane.normal @ b.plane.normal) > PARALLEL


def _stacks(loops: Sequence[Loop]) -> list[Stack]:
    """Loops in parallel planes, of one sequence and with a like number of frames."""
    stacks: list[Stack] = []
    counts = Counter(map(len, loops))
    for loop in sorted(loops, key=lambda loop: (-counts[len(loop)], -len(loop))):
        if stack := next((stack for stack in stacks if _belong_together(stack[0], loop)), None):
            stack.append(loop)
        else:
            stacks.append([loop])
    return stacks


def _by_heart_rate(stack: Stack) -> list[Stack]:
    """Two sets of slices through the same part of the heart, at rates far apart, are two examinations."""
    if not all(loop.beat_ms for loop in stack):
        return [stack]
    ordered, normal = sorted(stack, key=lambda loop: -(loop.beat_ms or 0)), stack[0].plane.normal
    for cut in range(MIN_SLICES, len(stack) - MIN_SLICES + 1):
        parts = [ordered[:cut], ordered[cut:]]
        slow, fast = ([normal @ loop.plane.origin for loop in part] for part in parts)
        overlap = min(max(slow), max(fast)) - max(min(slow), min(fast)) > SAME_PLACE_MM
        apart = not {loop.first.series for loop in parts[0]} & {loop.first.series for loop in parts[1]}
        if overlap and apart and not _like(parts[0][-1].beat_ms, parts[1][0].beat_ms):
            return [parts[0], *_by_heart_rate(parts[1])]
    return [stack]


def _by_pass(stack: Stack) -> list[Stack]:
    """A stack that was mostly scanned twice is two. Fewer slices that were scanned again stay with theirs."""
    positions = [takes for _, takes in _by_position(stack)]
    again = [takes for takes in positions if len(takes) > 1]
    if len(again) < max(MIN_SLICES, WHOLE_STACK * len(positions)) or not stack[0].beats:
        return [stack]
    later = [takes[-1] for takes in again]
    begun = min(loop.first.acquired for loop in later)
    later += [takes[0] for takes in positions if len(takes) == 1 and takes[0].first.acquired >= begun]
    return [*_by_pass([loop for loop in stack if loop not in later]), later]


def _likeness_to_a_cine(stack: Stack) -> tuple[bool, ...]:
    """In the order of their weight."""
    loop, image = stack[0], stack[0].first
    rate = image.facts.get("heart_rate_bpm")
    return (
        not loop.fault,
        len(loop) > 1 and len(_by_position(stack)) >= MIN_SLICES,
        abs(loop.plane.normal @ LONG_AXIS) > ACROSS_HEART,
        loop.beats,
        not image.flow,
        image.stated_phases != 1 and not image.inversion_ms,
        (image.flip_degrees or 90) >= LOW_FLIP_DEGREES,
        (image.thickness_mm or THIN_MM) >= THIN_MM,
        bool(loop.beat_ms) and (not rate or (loop.beat_ms or 0) * rate / 60_000 > 0.5),
        not image.derived,
    )


def _resampled(loop: Loop, frames: int) -> Slice:
    """The loop's frames nearest to `frames` even steps through its heartbeat."""
    images, phases = list(loop.images), np.array(loop.phases)
    if len(loop) != frames:
        images = [images[int(np.abs(phases - time).argmin())] for time in np.linspace(phases[0], phases[-1], frames)]
    return Slice(loop.plane, tuple(Frame(str(x.path), x.frame, *x.rescale, x.uid) for x in images))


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


def _images(loops: Iterable[Loop]) -> list[Image]:
    return sorted((image for loop in loops for image in loop.images), key=lambda image: image.number)


def _numbers(loops: Iterable[Loop]) -> str:
    return ",".join(dict.fromkeys(str(image.number) for image in _images(loops)))


def _take_flags(takes: Sequence[Stack], chosen: Stack, order: list[int], frames: int) -> Iterator[str]:
    for index, (own, loop) in enumerate(zip(takes, chosen, strict=True)):
        if len(own) > 1 and index in order:
            yield (
                f"slice {order.index(index) + 1} was scanned {len(own)} times, in series {_numbers(own)}; "
                f"take {own.index(loop) + 1} is used"
            )
    if uneven := sum(len(loop) != frames for loop in chosen):
        yield f"{uneven} of the slices do not have the usual {frames} frames; their nearest frames are used"
    if 1 < frames < (stated := chosen[0].first.stated_phases or 0) != frames * len(chosen):
        yield f"frames are missing: it has {frames} of its {stated} phases"
    if fault := chosen[0].fault:
        yield f"it may be no cine: series {_numbers(chosen)} {fault}"


def _cine(stack: Stack, study: str) -> Cine:
    """Of a slice's takes, the latest that is whole and has the others' heart rate."""
    frames, common, positions = mode(map(len, stack)), _common_plane(stack), _by_position(stack)
    depths, takes = np.array([depth for depth, _ in positions]), [own for _, own in positions]
    beat_ms = median(own[0].beat_ms or 0 for own in takes)
    chosen = [max(own[::-1], key=lambda x: (len(x) >= 0.8 * frames, _like(x.beat_ms, beat_ms))) for own in takes]
    order, spacing_mm, flags = _evenly_spaced(depths, chosen[0].first.spacing_mm or 1.0)
    origins = [loop.plane.origin for loop in stack if replace(loop.plane, origin=()) == common]
    middle = np.median([origin - common.normal * (common.normal @ origin) for origin in origins], axis=0)
    facts, used = chosen[0].first.facts.copy(), tuple(dict.fromkeys(image.title for image in _images(chosen)))
    facts["series"] = "; ".join(used)
    if rates := [loop.first.facts["heart_rate_bpm"] for loop in chosen if "heart_rate_bpm" in loop.first.facts]:
        facts["heart_rate_bpm"] = median(rates)
    whole = [loop for loop in chosen if len(loop) == frames]
    if steps := [loop.step_ms for loop in whole if loop.step_ms]:
        facts["frame_ms"] = round(median(steps), 3)
    if shares := [loop.beat_share for loop in whole if loop.beat_share]:
        facts["beat_share"] = round(median(shares), 3)
    return Cine(
        slices=tuple(_resampled(chosen[index], frames) for index in order),
        plane=replace(common, origin=tuple(middle + common.normal * depths[0])),
        spacing_mm=spacing_mm,
        facts=facts,
        flags=(*flags, *_take_flags(takes, chosen, order, frames)),
        used=used,
        numbers=tuple(dict.fromkeys(image.number for image in _images(chosen))),
        study=study,
    )


def choose_cines(images: Sequence[Image], study: str, asked: bool = False) -> list[Cine]:
    """Every whole stack that is as like a cine as any, the earliest first. With none that beats, the best still one.

    Args:
        asked: the user chose these series, so one that seems to be no cine is flagged and not refused.
    """
    stacks = [one for x in _stacks(find_loops(images)) for part in _by_heart_rate(x) for one in _by_pass(part)]
    likeness = list(map(_likeness_to_a_cine, stacks))
    best = [stack for stack, own in zip(stacks, likeness, strict=True) if own == max(likeness)]
    best.sort(key=lambda stack: min(loop.first.acquired for loop in stack))
    most = max(len(_by_position(stack)) for stack in best)
    # A few localisers must not stand in for what was the study's real work.
    spoilt = [x for x in stacks if x[0].fault and (len(x) >= most or x[0].unordered)]
    if not best[0][0].beats and spoilt and (not asked or spoilt[0][0].unordered):
        stack = max(spoilt, key=len)
        raise InputError(f"it has no cine: series {_numbers(stack)} {stack[0].fault}. --series chooses by number")
    whole = [stack for stack in best if len(_by_position(stack)) >= max(WHOLE_STACK * most, MIN_SLICES)]
    results = whole if whole and best[0][0].beats else [max(best[::-1], key=lambda x: len(_by_position(x)))]
    cines = []
    for stack in results:
        cine, others = _cine(stack, study), [other for other in best if other is not stack]
        close = (
            f"series {_numbers(other)} is {'a result too' if other in results else 'left out'}" for other in others
        )
        choice = f"a close choice: this is series {_numbers(stack)}, and {', '.join(close)}; --series decides"
        cines.append(replace(cine, flags=(*cine.flags, *[choice] * bool(others))))
    return cines
