"""What Restore brings back: what was last removed, or else what the network left out."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..measures.beat import Key
from .log import Read
from .replay import Masks
from .run_lengths import from_runs


def _earlier_slices(
    masks: Mapping[str, Masks], history: Read, keys: Sequence[Key], index: int
) -> Iterator[tuple[dict[Key, np.ndarray], bool]]:
    """The slice as it was before each removal, the latest first, and then as the network drew it.

    With each comes whether it was of every frame.
    """
    automatic = {(name, frame): masks[name].automatic.mask[frame, index] for name, frame in keys}
    pixels, before_removals = dict(automatic), []
    for step in history.done:
        patches = ((name, frame, runs) for name, own in step.masks.items() for frame, z, runs in own if z == index)
        after = {(name, n): from_runs(runs, pixels[name, n].shape) for name, n, runs in patches if (name, n) in pixels}
        if step.kind == "remove":
            before_removals.append(({key: pixels[key] for key in after}, step.every_frame))
        pixels |= after
    yield from reversed(before_removals)
    yield automatic, True


def removed(
    masks: Mapping[str, Masks], history: Read, keys: Sequence[Key], index: int, value: int
) -> dict[Key, np.ndarray]:
    """Where a structure last lay in one slice, for those of these frames that have lost it.

    It goes back no further than a removal from every frame, so that an earlier correction of one frame stays.
    """
    lacking = [(name, frame) for name, frame in keys if value not in masks[name].mask[frame, index]]
    found: dict[Key, np.ndarray] = {}
    for slices, every_frame in _earlier_slices(masks, history, lacking, index):
        held = {key: pixels == value for key, pixels in slices.items() if value in pixels}
        found = held | found
        if held and every_frame:
            break
    return found


def left_out(masks: Mapping[str, Masks], keys: Sequence[Key], index: int, value: int) -> dict[Key, np.ndarray]:
    """The network's guess, for those of these frames that lack a structure in one slice.

    A frame that is named alone also gets back what was erased of it.
    """
    found = {}
    for name, frame in keys:
        _, drawn, guess = masks[name].automatic
        if value not in masks[name].mask[frame, index]:
            found[name, frame] = guess[frame, index] == value
        elif len(keys) == 1:
            found[name, frame] = (drawn[frame, index] == value) | (guess[frame, index] == value)
    return found
