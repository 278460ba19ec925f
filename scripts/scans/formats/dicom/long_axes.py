"""Which of a study's other cines are long-axis views of its short-axis stack."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...grid import Grid, grid_of
from ...planes import crosses
from .choosing import FEW_SLICES, NOT_ACROSS, PARALLEL, Stack, best_take, by_position, make_cine, shortcomings
from .cine import Cine
from .images import Image
from .loops import Loop, find_loops

MOST_PARALLEL = 5  # of a stack with more slices, only the middle one is a view


def _grid(cine: Cine) -> Grid:
    return grid_of(cine.open().header, sized=True)


def _unlike_a_cine(loop: Loop) -> set[str]:
    return {words for words, holds in shortcomings([loop]).items() if holds} - {FEW_SLICES, NOT_ACROSS}


def _views(cine: Cine, loops: Sequence[Loop], stack_loop: Loop) -> Iterator[Cine]:
    """They are as like a cine as the stack is, so no flow or tagging. A plane that was scanned twice counts once."""
    grid, allowed = _grid(cine), _unlike_a_cine(stack_loop)
    groups: list[Stack] = []
    for loop in loops:
        if not _unlike_a_cine(loop) <= allowed or not crosses(_grid(make_cine([loop], cine.study)), grid):
            continue
        if group := next(
            (members for members in groups if abs(members[0].plane.normal @ loop.plane.normal) > PARALLEL), None
        ):
            group.append(loop)
        else:
            groups.append([loop])
    for positions in map(by_position, groups):
        for _, takes in positions if len(positions) <= MOST_PARALLEL else [positions[len(positions) // 2]]:
            yield make_cine([best_take(takes, max(map(len, takes)), stack_loop.beat_ms or 0)], cine.study)


def with_long_axes(cines: Sequence[Cine], images: Sequence[Image]) -> list[Cine]:
    """Each of a study's cines with its `views`, from among all the images that a cine could be made of."""
    used = {key for cine in cines for key in cine.keys}
    loops = [loop for loop in find_loops([image for image in images if image.key not in used]) if loop.beats]
    if not loops:
        return list(cines)
    by_key, found = {image.key: image for image in images}, []
    for cine in cines:
        middle = cine.slices[len(cine.slices) // 2]
        stack_loop = Loop(tuple(by_key[frame.path, frame.place] for frame in middle.frames))
        found.append(replace(cine, views=tuple(_views(cine, loops, stack_loop))))
    return found
