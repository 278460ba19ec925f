"""What Restore brings back: what was last removed, or else what the network left out."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..measures.beat import Key
from .masks import StoredMask
from .review import Step
from .run_lengths import from_runs


def _earlier_slices(
    masks: Mapping[str, StoredMask], history: Sequence[Step], keys: Sequence[Key], index: int
) -> Iterator[tuple[dict[Key, np.ndarray], bool]]:
    """The slice as it was before each removal, the latest first, and then as the network drew it.

    With each comes whether it was of every frame.
    """
    places = {(name, frame, masks[name].reindexed(index)) for name, frame in keys}
    for step in reversed(history):
        if step.kind == "remove":
            patches = ((name, *patch) for name, own in step.other.patches.items() for patch in own)
            held = ((name, frame, runs) for name, frame, place, runs in patches if (name, frame, place) in places)
            yield {(n, f): from_runs(runs, masks[n].mask.shape[2:]) for n, f, runs in held}, step.every_frame
    yield {(n, f): automatic.mask[f, place] for n, f, place in places if (automatic := masks[n].automatic)}, True


def removed(
    masks: Mapping[str, StoredMask], history: Sequence[Step], keys: Sequence[Key], index: int, value: int
) -> dict[Key, np.ndarray]:
    """Where a structure last lay in one slice, for those of these frames that have lost it.

    It goes back no further than a removal from every frame, so that an earlier correction of one frame stays.
    """
    lacking = [(name, frame) for name, frame in keys if value not in masks[name].slice(frame, index)]
    found: dict[Key, np.ndarray] = {}
    for slices, every_frame in _earlier_slices(masks, history, lacking, index):
        held = {key: pixels == value for key, pixels in slices.items() if value in pixels}
        found = held | found
        if held and every_frame:
            break
    return found


def left_out(masks: Mapping[str, StoredMask], keys: Sequence[Key], index: int, value: int) -> dict[Key, np.ndarray]:
    """The network's guess, for those of these frames that lack a structure in one slice.

    A frame that is named alone also gets back what was erased of it.
    """
    found = {}
    for name, frame in keys:
        stored = masks[name]
        if stored.automatic and value not in stored.slice(frame, index):
            found[name, frame] = stored.automatic.guess[frame, stored.reindexed(index)] == value
        elif stored.automatic and len(keys) == 1:
            found[name, frame] = stored.automatic.mask[frame, stored.reindexed(index)] == value
    return found
