"""What Restore brings back: what was last removed, or else what the network left out, or a nearby frame has."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..core.anatomy import ENCLOSED, where
from ..measures.beat import Key
from ..measures.cardiac.end_slices import Stacks
from .log import Read, Step
from .replay import Masks
from .run_lengths import from_runs

Place = tuple[Key, int, int]  # a frame, a slice, and a structure's value


def _earlier_slices(
    masks: Mapping[str, Masks], history: Read, keys: Sequence[Key], index: int
) -> Iterator[tuple[dict[Key, np.ndarray], Step | None]]:
    """The slice as it was before each removal, with its step, the latest first. Last, as the network drew it."""
    automatic = {(name, frame): masks[name].automatic.mask[frame, index] for name, frame in keys}
    pixels, before_removals = dict(automatic), []
    for step in history.done:
        patches = ((name, frame, runs) for name in step.masks for frame, z, runs in step.masks[name] if z == index)
        after = {(name, n): from_runs(runs, pixels[name, n].shape) for name, n, runs in patches if (name, n) in pixels}
        if step.kind == "remove":
            before_removals.append(({key: pixels[key] for key in after}, step))
        pixels |= after
    yield from reversed(before_removals)
    yield automatic, None


def _removed(masks: Mapping[str, Masks], history: Read, places: Sequence[Place]) -> dict[Place, np.ndarray]:
    """Where a structure last lay, for those of these places that have lost it.

    It goes back no further than a removal from every frame, so that an earlier correction of one frame stays.
    """
    lacking = defaultdict(list)
    for (name, frame), index, value in places:
        if value not in masks[name].mask[frame, index]:
            lacking[index, value].append((name, frame))
    found: dict[Place, np.ndarray] = {}
    for (index, value), keys in lacking.items():
        for slices, step in _earlier_slices(masks, history, keys, index):
            held = {(key, index, value): pixels == value for key, pixels in slices.items() if value in pixels}
            found = held | found
            if held and step and step.every_frame:
                break
    return found


def _removed_with(masks: Mapping[str, Masks], history: Read, stacks: Stacks, lost: Place) -> list[Place]:
    """What a removal in one frame took from the others, but for those that have since lost the slices beside it."""
    key, index, value = lost
    for slices, step in _earlier_slices(masks, history, list(stacks.places), index):
        if step and key in slices and value in slices[key]:
            beside = [n for n in (index - 1, index + 1) if n in stacks.held(key, value)]
            keys = [other for other in slices if value in slices[other]] if list(step.frames) == [key] else []
            return [(other, index, value) for other in keys if set(beside) & set(stacks.held(other, value))]
    return []


def _left_out(stacks: Stacks, places: Sequence[Place], named: bool) -> dict[Place, np.ndarray]:
    lacking = ((key, index, value) for key, index, value in places if value not in stacks.frame(key)[index])
    return {place: stacks.contour(*place, named) for place in lacking}


def _erased(masks: Mapping[str, Masks], place: Place) -> np.ndarray:
    (name, frame), index, value = place
    return (masks[name].automatic.mask[frame, index] == value) & (masks[name].mask[frame, index] == 0)


def _put_back(stacks: Stacks, regions: Mapping[Place, np.ndarray]) -> None:
    """Only a cavity takes from another structure: from its wall, which closes over it at the apex."""
    for (key, index, value), region in regions.items():
        pixels, name = stacks.frame(key)[index], stacks.anatomy.structures[value - 1]
        yields = (pixels == 0) | where(pixels, stacks.anatomy, [ENCLOSED[name]] if name in ENCLOSED else [])
        pixels[region & yields] = value


def restored(
    masks: Mapping[str, Masks], history: Read, stacks: Stacks, named: Sequence[Place], key: Key | None
) -> list[Place]:
    """Restore the `named` places in `stacks`, and give all that are decided by that.

    Args:
        key: of the frame that was named alone. It also gets back what was erased of a structure that it still has.
    """
    lost = _removed(masks, history, named)
    erased = {place: _erased(masks, place) for place in named if place[0] == key}
    _put_back(stacks, lost or erased | _left_out(stacks, named, named=True))
    decided = [(frame, index, value) for frame, index, value in lost or named if value in stacks.frame(frame)[index]]
    if key is None:
        return [] if lost else decided  # to take a removal back in every frame decides nothing
    together, middle = [], len(stacks.frame(key)) / 2
    for place in sorted(lost, key=lambda place: abs(place[1] - middle)):  # outwards
        others = _removed_with(masks, history, stacks, place)
        _put_back(stacks, _removed(masks, history, others))
        together += others
    if together and stacks.view.ed and key == stacks.view.ed.key:
        return decided  # the removal is taken back, and no more
    following = []
    for value in sorted({value for *_, value in decided}):
        slices = [index for frame, index, held in decided if (frame, held) == (key, value)]
        following += [(frame, index, value) for frame, index in stacks.following(key, value, slices, inside=True)]
    _put_back(stacks, _left_out(stacks, following, named=False) | _removed(masks, history, following))
    return decided + following
