"""A ventricle's end slices through the beat. It is longest at ED and shortest at ES, so one decision holds for many.

Slices count from 0, in the file's order.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ...core.anatomy import CINE_FRAMES, ENCLOSED, HEART, VENTRICLES, Anatomy, where
from ..beat import Key
from ..view import View

MOST_GROWTH = 2  # of a borrowed contour's area
FRAGMENT = 0.5  # of the nearest frame's contour: in a cine, a smaller guess is only a piece of the structure


def places_on_curve(view: View) -> dict[Key, int]:
    """Of each frame, as ED and ES may be files beside a cine. Empty unless the frames are one beat."""
    moments = (*view.curve, view.beat.ed, view.beat.es) if view.beat else ()
    return {moment.key: place for moment in moments if (place := view.place_of(moment.key)) is not None}


def filling(view: View) -> np.ndarray:
    """Along the curve, the ventricle's automatic voxels in the slices that always hold it, so with no steps."""
    name = next(name for name in VENTRICLES if name in view.structures)
    areas = np.array([moment.record.unedited_frames[moment.place].slice_voxels[name] for moment in view.curve])
    return areas[:, areas.all(axis=0)].sum(axis=1)


def _resized(lender: np.ndarray, borrower: np.ndarray, index: int) -> np.ndarray:
    """A slice of one frame's region, grown or shrunk evenly by as much as another frame's is in the nearest slice."""
    lender_areas, borrower_areas = (np.count_nonzero(region, axis=(1, 2)) for region in (lender, borrower))
    region, shared = lender[index], np.setdiff1d(np.flatnonzero(lender_areas * borrower_areas), index)
    if not shared.size or not region.any():
        return region
    nearest = shared[np.abs(shared - index).argmin()]
    count = round(lender_areas[index] * min(borrower_areas[nearest] / lender_areas[nearest], MOST_GROWTH))
    outside = ndimage.distance_transform_edt(~region) - ndimage.distance_transform_edt(region)
    resized = np.zeros_like(region)
    resized.flat[np.argsort(outside, axis=None, kind="stable")[:count]] = True
    return resized


@dataclass(frozen=True)
class Stacks:
    """A subject's masks by scan, as (frames, slices, rows, columns)."""

    view: View
    masks: Mapping[str, np.ndarray]
    guesses: Mapping[str, np.ndarray]  # what the network left out

    @property
    def anatomy(self) -> Anatomy:
        return self.view.curve[0].record.anatomy

    def frame(self, key: Key) -> np.ndarray:
        return self.masks[key[0]][key[1]]

    def held(self, key: Key, value: int) -> np.ndarray:
        """The slices in which a frame has that structure."""
        return np.flatnonzero((self.frame(key) == value).any(axis=(1, 2)))

    @cached_property
    def places(self) -> dict[Key, int]:
        return places_on_curve(self.view)

    def _by_nearness(self, key: Key) -> list[Key]:
        """The beat's other frames."""
        if key not in self.places:
            return []
        count = len(self.view.curve)
        steps = {other: (place - self.places[key]) % count for other, place in self.places.items() if other != key}
        return sorted(steps, key=lambda other: min(steps[other], count - steps[other]))

    def _borrowed(self, key: Key, index: int, value: int) -> np.ndarray:
        """From the nearest frame that has it. A wall is what lies between its two borders, each resized by itself."""
        anatomy, name = self.anatomy, self.anatomy.structures[value - 1]
        lender = next((other for other in self._by_nearness(key) if value in self.frame(other)[index]), None)
        if lender is None or name not in HEART:
            return np.zeros(self.frame(key).shape[1:], dtype=bool)

        def resized(names: Sequence[str]) -> np.ndarray:
            return _resized(where(self.frame(lender), anatomy, names), where(self.frame(key), anatomy, names), index)

        cavities = [cavity for cavity, wall in ENCLOSED.items() if wall == name]
        return resized([name, *cavities]) & ~resized(cavities)

    def contour(self, key: Key, index: int, value: int, named: bool = True) -> np.ndarray:
        """A structure's pixels in a slice that lacks it: the network's guess, or else the nearest frame's.

        In a cine, the guesses of a doubtful slice flicker. So only the frame that a reader has `named` prefers its own.
        """
        guessed, borrowed = self.guesses[key[0]][key[1], index] == value, self._borrowed(key, index, value)
        if not guessed.any() or not borrowed.any():
            return guessed | borrowed
        is_whole = guessed.sum() >= FRAGMENT * borrowed.sum()
        return guessed if len(self.view.curve) < CINE_FRAMES or (named and is_whole) else borrowed

    def _side(self, key: Key, other: Key) -> list[Key]:
        """Of ED or ES: the unbroken run of frames around it that are more like it in size than like the `other`."""
        sizes, place = filling(self.view), self.places[key]
        alike = np.abs(sizes - sizes[place]) < np.abs(sizes - sizes[self.places[other]])
        alike = np.roll(alike, -place)
        run = np.logical_and.accumulate(alike) | np.logical_and.accumulate(alike[::-1])[::-1]
        return [frame for frame, at in self.places.items() if run[at - place] or at == place]

    def _ends(self, key: Key, value: int, slices: Sequence[int], inside: bool) -> Iterator[tuple[int, range]]:
        """Those of the `slices` that are at an end of the structure, each with the slices that must go its way.

        What lies beyond a slice that is out is out too, and what lies short of one that is in is in.
        """
        count, body = len(self.frame(key)), np.setdiff1d(self.held(key, value), slices)
        for index in slices if body.size else ():
            if index < body[0]:
                yield index, range(index, body[0] + 1) if inside else range(index + 1)
            elif index > body[-1]:
                yield index, range(body[-1], index + 1) if inside else range(index, count)

    def following(self, key: Key, value: int, slices: Sequence[int], inside: bool) -> list[tuple[Key, int]]:
        """Every frame and slice for which it follows that a structure is `inside` or not, from these `slices` of one.

        Nothing follows but from an end slice of the heart at ED or ES.
        """
        beat, name = self.view.beat, self.anatomy.structures[value - 1]
        if not beat or name not in HEART or not {beat.ed.key, beat.es.key} <= self.places.keys():
            return []
        ed, es = beat.ed.key, beat.es.key
        if self.places.get(key) not in (self.places[ed], self.places[es]):
            return []
        at_ed = self.places[key] == self.places[ed]
        other, found = es if at_ed else ed, []
        for index, along in self._ends(key, value, slices, inside):
            out_at_ed_or_in_at_es = at_ed != inside
            other_agrees = (index in self.held(other, value)) == inside
            frames = list(self.places) if out_at_ed_or_in_at_es or other_agrees else self._side(key, other)
            found += [(frame, place) for frame in frames for place in along]
        return found
