"""Which of a study's loops make its short-axis cines: by what a cine is, and never by being later or larger."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median, mode
from typing import NamedTuple

import numpy as np

from ....core.faults import InputError
from ....core.flags import Flag, Kind
from ..opened import Facts
from .cine import Cine, Frame, Slice
from .images import Image, Key, Plane
from .loops import Loop, find_loops

Stack = list[Loop]

LONG_AXIS = np.array([0.62, -0.62, -0.48])  # from base to apex in a usual chest, in LPS
ACROSS_HEART, ALONG_HEART = 0.65, 0.4  # cosines between that and a slice's normal; an axial slice is neither
PARALLEL = np.cos(np.radians(3))
SAME_PLACE_MM = 0.9
MIN_SLICES = 3
LIKE = 1.25  # a scanner changes flip angle and TR from slice to slice by less, and a resting heart its rate
WHOLE_STACK = 0.7  # of the largest one's slices
LOW_FLIP_DEGREES = 25  # flow, tagging and perfusion lie below this, and a balanced cine above
THIN_MM = 4
WHOLE_LOOP = 0.8  # of the other slices' frames, or of the time that they span
STILL, FEW_SLICES, NOT_ACROSS = "one frame", "under three slices", "not across the heart's long axis"


def _like(first: float | None, second: float | None, ratio: float = LIKE) -> bool:
    return not first or not second or 1 / ratio <= first / second <= ratio


def by_position(stack: Stack) -> list[tuple[float, Stack]]:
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


def _same_sequence(a: Image, b: Image) -> bool:
    """And in parallel planes."""
    alike = _like(a.flip_degrees, b.flip_degrees) and _like(a.repetition_ms, b.repetition_ms, LIKE**2)
    parallel = abs(a.plane.normal @ b.plane.normal) > PARALLEL
    return a.sequence == b.sequence and (alike or a.series == b.series) and parallel


def _belong_together(one: Loop, other: Loop) -> bool:
    return one.fault == other.fault and _like(len(one), len(other), 1 / 0.6) and _same_sequence(one.first, other.first)


def _is_next_slice(loop: Loop, stack: Stack) -> bool:
    """Whether it lies one slice from the stack's nearest: in a gap, or beyond an end."""
    depths = np.array([depth for depth, _ in by_position(stack)])
    spacing_mm = np.diff(depths).min() if len(depths) > 1 else loop.first.spacing_mm
    distance_mm = np.abs(depths - _common_plane(stack).normal @ loop.plane.origin).min()
    return distance_mm > SAME_PLACE_MM and _like(distance_mm, spacing_mm)


def _complete(stack: Stack, others: Sequence[Stack]) -> None:
    """Move to `stack` the slices that continue it with another number of frames, as one that was stopped early does."""
    series = {loop.first.series for loop in stack}

    def may_belong(loop: Loop, home: Stack) -> bool:
        part_of_a_beat = len(loop) > 1 or (loop.first.stated_phases or 0) > 1
        stray = len(home) < MIN_SLICES and part_of_a_beat and not loop.fault
        return (stray or loop.first.series in series) and _same_sequence(loop.first, stack[0].first)

    waiting = {loop: home for home in others for loop in home if may_belong(loop, home)}
    while loop := next((loop for loop in waiting if _is_next_slice(loop, stack)), None):
        waiting.pop(loop).remove(loop)
        stack.append(loop)


def _stacks(loops: Sequence[Loop]) -> list[Stack]:
    """Loops in parallel planes and of one sequence. The first of each has the usual number of frames."""
    stacks: list[Stack] = []
    counts = Counter(map(len, loops))
    for loop in sorted(loops, key=lambda loop: (-counts[len(loop)], -len(loop))):
        if stack := next((stack for stack in stacks if _belong_together(stack[0], loop)), None):
            stack.append(loop)
        else:
            stacks.append([loop])
    cines_first = sorted(stacks, key=lambda stack: (not stack[0].beats, len(stack[0]) == 1, -len(stack)))
    for index, stack in enumerate(cines_first):
        if stack and len(stack[0]) > 1 and not stack[0].fault:
            _complete(stack, cines_first[index + 1 :])
    return [stack for stack in stacks if stack]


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
    positions = [takes for _, takes in by_position(stack)]
    again = [takes for takes in positions if len(takes) > 1]
    if len(again) < max(MIN_SLICES, WHOLE_STACK * len(positions)) or not stack[0].beats:
        return [stack]
    later = [takes[-1] for takes in again]
    begun = min(loop.first.acquired for loop in later)
    later += [takes[0] for takes in positions if len(takes) == 1 and takes[0].first.acquired >= begun]
    return [*_by_pass([loop for loop in stack if loop not in later]), later]


def shortcomings(stack: Stack) -> dict[str, bool]:
    """The ways of being unlike a short-axis cine, the gravest first, and whether the stack is."""
    loop, image = stack[0], stack[0].first
    rate = image.facts.get("heart_rate_bpm")
    return {
        loop.fault or "no cine": bool(loop.fault),
        STILL if len(loop) == 1 else FEW_SLICES: len(loop) == 1 or len(by_position(stack)) < MIN_SLICES,
        NOT_ACROSS: bool(abs(loop.plane.normal @ LONG_AXIS) <= ACROSS_HEART),
        "no heartbeat of five frames": not loop.beats,
        "flow": image.flow,
        "one phase, or an inversion time": image.stated_phases == 1 or bool(image.inversion_ms),
        "a low flip angle": (image.flip_degrees or 90) < LOW_FLIP_DEGREES,
        "thin slices": (image.thickness_mm or THIN_MM) < THIN_MM,
        "not timed over half a beat": not loop.beat_ms or bool(rate and loop.beat_ms * rate / 60_000 <= 0.5),
        "derived": image.derived,
    }


def _in_step(loop: Loop, usual: Loop) -> Slice:
    """The loop's nearest frame to each of the `usual` loop's."""
    images, phases = list(loop.images), np.array(loop.phases)
    if len(loop) != len(usual):
        lacks_frames = len(loop) < len(usual) == loop.first.stated_phases
        if loop.beat_ms and usual.beat_ms and (lacks_frames or loop.beat_ms < WHOLE_LOOP * usual.beat_ms):
            # It holds a part of the beat, so its frames keep their times. The beat's end is next to its start.
            own_ms, usual_ms = loop.first.interval_ms, usual.first.interval_ms
            pace = usual_ms / own_ms if own_ms and usual_ms else 1.0
            apart = np.abs(np.array(usual.phases)[:, None] - pace * phases)
            apart = np.minimum(apart, np.abs(usual.beat_ms - apart))
        else:
            apart = np.abs(np.linspace(phases[0], phases[-1], len(usual))[:, None] - phases)
        images = [images[index] for index in apart.argmin(axis=1)]
    return Slice(loop.plane, tuple(Frame(str(x.path), x.frame, *x.rescale, x.uid) for x in images))


class _Spacing(NamedTuple):
    order: list[int]  # for each place in an even stack, the slice to put there
    mm: float
    missing: list[int]  # the places that have no slice of their own
    flags: list[Flag]


def _evenly_spaced(depths: np.ndarray, fallback_mm: float) -> _Spacing:
    if len(depths) == 1:
        return _Spacing([0], fallback_mm, [], [])
    gaps = np.diff(depths)
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    count = round(np.ptp(depths) / usual) + 1
    offsets = np.abs(np.linspace(depths[0], depths[-1], count)[:, None] - depths)
    spacing_mm = float(np.ptp(depths) / (count - 1))
    flags = []
    if missing := np.flatnonzero(offsets.min(axis=1) > 0.6 * spacing_mm).tolist():
        flags.append(Flag(Kind.SLICE_MISSING, slices=tuple(index + 1 for index in missing), values={"count": count}))
    if offsets.min(axis=0).max() > 0.2 * spacing_mm:
        flags.append(Flag(Kind.UNEVEN_SLICES, values={"least_mm": float(gaps.min()), "most_mm": float(gaps.max())}))
    return _Spacing(offsets.argmin(axis=1).tolist(), spacing_mm, missing, flags)


def _images(loops: Iterable[Loop]) -> list[Image]:
    return sorted((image for loop in loops for image in loop.images), key=lambda image: image.number)


def _numbers(loops: Iterable[Loop]) -> str:
    return ",".join(dict.fromkeys(str(image.number) for image in _images(loops)))


def _take_flags(takes: Sequence[Stack], chosen: Stack, order: list[int], usual: Loop) -> Iterator[Flag]:
    frames, stated = len(usual), usual.first.stated_phases or 0
    uneven = {}
    for index in dict.fromkeys(order):
        attempts, loop, number = takes[index], chosen[index], order.index(index) + 1
        if len(attempts) > 1:
            values = {"count": len(attempts), "series": _numbers(attempts), "take": attempts.index(loop) + 1}
            yield Flag(Kind.RESCANNED, slices=(number,), values=values)
        if len(loop) != frames:
            uneven[number] = len(loop)
    if uneven:
        which = ", ".join(f"slice {number} has {count}" for number, count in uneven.items())
        yield Flag(Kind.UNEVEN_FRAMES, slices=tuple(uneven), values={"count": frames, "which": which})
    counts_all_slices = stated == frames * len(chosen)  # as some scanners state it
    if 1 < frames < stated and not counts_all_slices:
        yield Flag(Kind.FRAMES_MISSING, values={"count": frames, "stated": stated})
    if usual.fault:
        yield Flag(Kind.NO_CINE, values={"series": _numbers(chosen), "cause": usual.fault})


def best_take(takes: Stack, frames: int, beat_ms: float) -> Loop:
    """The latest that is whole and has the other slices' heart rate."""
    return max(takes[::-1], key=lambda loop: (len(loop) >= WHOLE_LOOP * frames, _like(loop.beat_ms, beat_ms)))


def _facts(whole: Stack) -> Facts:
    """What differs from slice to slice is given as its median."""
    facts = whole[0].first.facts.copy()
    for key in ("heart_rate_bpm", "typed_heart_rate_bpm", "rr_interval_ms"):
        if values := [loop.first.facts[key] for loop in whole if key in loop.first.facts]:
            facts[key] = round(median(values), 1)
    if steps := [loop.step_ms for loop in whole if loop.step_ms]:
        facts["frame_ms"] = round(median(steps), 3)
    if shares := [loop.beat_share for loop in whole if loop.beat_share]:
        facts["beat_share"] = round(median(shares), 3)
    return facts


def make_cine(stack: Stack, study: str) -> Cine:
    frames, common, positions = mode(map(len, stack)), _common_plane(stack), by_position(stack)
    depths, takes = np.array([depth for depth, _ in positions]), [attempts for _, attempts in positions]
    beat_ms = median(attempts[0].beat_ms or 0 for attempts in takes)
    chosen = [best_take(attempts, frames, beat_ms) for attempts in takes]
    whole = [loop for loop in chosen if len(loop) == frames] or [loop for loop in stack if len(loop) == frames]
    usual = sorted(whole, key=lambda loop: loop.beat_ms or 0)[len(whole) // 2]
    spacing = _evenly_spaced(depths, usual.first.spacing_mm or 1.0)
    origins = [loop.plane.origin for loop in stack if replace(loop.plane, origin=()) == common]
    middle = np.median([origin - common.normal * (common.normal @ origin) for origin in origins], axis=0)
    images = _images(chosen)
    used = tuple(dict.fromkeys(image.title for image in images))
    return Cine(
        slices=tuple(_in_step(chosen[index], usual) for index in spacing.order),
        plane=replace(common, origin=tuple(middle + common.normal * depths[0])),
        spacing_mm=spacing.mm,
        facts=_facts(whole) | {"series": "; ".join(used)},
        flags=(*spacing.flags, *_take_flags(takes, chosen, spacing.order, usual)),
        used=used,
        stand_ins=tuple(spacing.missing),
        numbers=tuple(dict.fromkeys(image.number for image in images)),
        study=study,
    )


def _close_choice(stack: Stack, rivals: Sequence[Stack], results: Sequence[Stack]) -> Flag:
    fates = (f"series {_numbers(rival)} is {'a result too' if rival in results else 'left out'}" for rival in rivals)
    return Flag(Kind.CLOSE_CHOICE, values={"series": _numbers(stack), "others": ", ".join(fates)})


def choose_cines(images: Sequence[Image], study: str, asked: bool = False) -> tuple[list[Cine], dict[Key, str]]:
    """Every whole stack that is as like a cine as any, the earliest first, and why the other stacks' images are not
    chosen. With no stack that beats, the best still one is.

    Args:
        asked: the user chose these series, so one that seems to be no cine is flagged and not refused.
    """
    stacks = [one for x in _stacks(find_loops(images)) for part in _by_heart_rate(x) for one in _by_pass(part)]
    unlike = [shortcomings(stack) for stack in stacks]
    least = min(list(shortfall.values()) for shortfall in unlike)
    best = [stack for stack, shortfall in zip(stacks, unlike, strict=True) if list(shortfall.values()) == least]
    best.sort(key=lambda stack: min(loop.first.acquired for loop in stack))
    most, beats = max(len(by_position(stack)) for stack in best), best[0][0].beats
    # A few localisers must not stand in for what was the study's real work.
    faulty = [stack for stack in stacks if stack[0].fault and (len(stack) >= most or stack[0].unordered)]
    if not beats and faulty and (not asked or faulty[0][0].unordered):
        stack = max(faulty, key=len)
        raise InputError(f"it has no cine: series {_numbers(stack)} {stack[0].fault}. --series chooses by number")
    along = any(abs(stack[0].plane.normal @ LONG_AXIS) < ALONG_HEART for stack in best)
    if beats and along and most < MIN_SLICES and not asked:
        series = _numbers(loop for stack in best for loop in stack)
        raise InputError(
            f"it has no short-axis stack, only long-axis views: series {series}. --series chooses by number"
        )
    whole = [stack for stack in best if len(by_position(stack)) >= max(WHOLE_STACK * most, MIN_SLICES)]
    results = whole if whole and beats else [max(best[::-1], key=lambda stack: len(by_position(stack)))]
    cines = []
    for stack in results:
        cine = make_cine(stack, study)
        if rivals := [other for other in best if other is not stack]:
            cine = replace(cine, flags=(*cine.flags, _close_choice(stack, rivals, results)))
        cines.append(cine)
    reasons: dict[Key, str] = {}
    for stack, shortfall in zip(stacks, unlike, strict=True):
        if stack not in results:
            gravest = [words for words, holds in shortfall.items() if holds]
            reason = "the loser of a close choice" if stack in best else stack[0].fault or ", ".join(gravest[:2])
            reasons |= {image.key: reason for image in _images(stack)}
    return cines, reasons
