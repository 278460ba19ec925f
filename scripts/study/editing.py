"""The edits that a reader can make to one subject. Each becomes a step in its log."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..core.anatomy import LabelOrder, split_names
from ..core.faults import InputError
from ..measures.beat import Key, Moment
from ..measures.record import Valve
from ..measures.view import View
from . import tracing
from .log import Acceptance, now, plain_text
from .outside import read_frame
from .replay import spans
from .restoring import left_out, removed
from .steps import NoChange, Steps
from .valves import BOUNDED, LOGGED, cut_at_valves, make_valve

__all__ = ["Editor", "NoChange"]


def _keys(view: View) -> dict[str, Key]:
    return {phase: moment.key for phase, moment in (("ED", view.ed), ("ES", view.es)) if moment}


def _frame_words(moment: Moment | None) -> str:
    return f"frame {moment.number}" if moment and moment.number else "the frame" if moment else "every frame"


class Editor(Steps):
    """Slices count from 0 here, in the file's order. A frame is a `Moment` of the `view`, and None is every frame."""

    def moment(self, frame: object) -> Moment:
        """By its number from 1, or as `ED` or `ES`. Frames that have no numbers go by their order."""
        view = self.view
        timeline, named = view.timeline, {"ED": view.ed, "ES": view.es}
        numbered = all(isinstance(moment.number, int) for moment in timeline)
        by_number: dict[Any, Moment] = {
            moment.number if numbered else place: moment for place, moment in enumerate(timeline, 1)
        }
        if found := named.get(str(frame).upper()) or (type(frame) is int and by_number.get(frame)):
            return found
        raise InputError(f"{self.subject} has no frame {frame}; it has {spans(n - 1 for n in by_number)}")

    def _frames(self, moment: Moment | None) -> list[Key]:
        """Of one frame, in each scan that holds it, or with None of all."""
        every = [Moment(record, n) for record in self.records.values() for n in range(len(record.frames))]
        same = (m for m in every if not moment or m.key == moment.key or (m.number and m.number == moment.number))
        return [m.key for m in same]

    def _slice(self, key: Key, index: object) -> np.ndarray:
        """A view into the mask."""
        name, frame = key
        mask = self.masks[name].mask
        if type(index) is not int or not 0 <= index < mask.shape[1]:
            number = index + 1 if type(index) is int else index
            raise InputError(f"{name} has no slice {number}; it has 1 to {mask.shape[1]}")
        return mask[frame, index]

    def _values(self, name: str, structures: Any) -> list[int]:
        own, asked = self.records[name].anatomy.structures, split_names(structures)
        if [text.lower() for text in asked] == ["all"] and not own.value("all"):
            return list(range(1, own.classes))
        if not asked or not all(map(own.value, asked)):
            raise InputError(f"{name} has no structure {','.join(asked)}; it has {', '.join(own)}, or say all")
        return list(map(own.value, asked))

    def _settle(self, keys: Sequence[Key], index: int, value: int) -> None:
        """A reader has decided this slice, so the network's doubt of it no longer counts."""
        for name, place in keys:
            record = self.records[name]
            structure, ends = record.anatomy.structures[value - 1], record.frames[place].unsure_ends
            if any((end["structure"], end["slice"]) == (structure, index + 1) for end in ends):
                self._decide(settled=[*self.decisions.settled, (name, place, structure, index)])

    @contextmanager
    def _in_slices(
        self, kind: str, structures: Any, slices: Sequence[int], moment: Moment | None
    ) -> Iterator[tuple[list[Key], list[tuple[int, int]]]]:
        """An edit of whole structures. It gives the frames, and each slice with each structure's value."""
        keys = self._frames(moment)
        parts = list(product(slices, self._values(keys[0][0], structures)))
        for key, index in product(keys, slices):
            self._slice(key, index)
        numbers = ", ".join(str(index + 1) for index in slices)
        words = f"{kind} {','.join(split_names(structures))} in slice {numbers} of {_frame_words(moment)}"
        with self._edit(kind, words, every_frame=moment is None):
            yield keys, parts
            for part in parts:
                self._settle(keys, *part)

    def _put_back(self, regions: Mapping[Key, np.ndarray], index: int, value: int) -> None:
        for key, region in regions.items():
            pixels = self._slice(key, index)
            pixels[region & (pixels == 0)] = value

    def remove(self, structures: Any, slices: Sequence[int], moment: Moment | None) -> None:
        with self._in_slices("remove", structures, slices, moment) as (keys, parts):
            for key, (index, value) in product(keys, parts):
                pixels = self._slice(key, index)
                pixels[pixels == value] = 0

    def restore(self, structures: Any, slices: Sequence[int], moment: Moment | None) -> None:
        """Bring back what was removed. If nothing was, add what the network left out."""
        with self._in_slices("restore", structures, slices, moment) as (keys, parts):
            lost = {part: removed(self.masks, self.history, keys, *part) for part in parts}
            for part in parts:
                self._put_back(lost[part] if any(lost.values()) else left_out(self.masks, keys, *part), *part)

    def trace(self, structure: str, index: int, moment: Moment, points: Any) -> None:
        """Replace a structure in one slice by what a contour encloses. `points` are as `tracing.inside` takes them."""
        name, pixels = moment.record.name, self._slice(moment.key, index)
        value, region = self._values(name, [structure])[0], tracing.inside(points, pixels.shape)
        with self._edit("trace", f"trace {structure} in slice {index + 1} of {_frame_words(moment)}"):
            tracing.trace(pixels, region, self.records[name].anatomy, value)
            if value not in pixels[region]:
                raise InputError(f"that contour lies within another structure, and would leave no {structure}")

    def paint(self, structure: str | None, index: int, moment: Moment, pixels: Sequence[int]) -> None:
        """`pixels` count along the slice's rows. With no `structure`, they are erased."""
        view = self._slice(moment.key, index)
        if not all(type(pixel) is int and 0 <= pixel < view.size for pixel in pixels):
            raise InputError("the brush is outside the image")
        value = self._values(moment.record.name, [structure])[0] if structure else 0
        verb = f"paint {structure}" if structure else "erase"
        with self._edit("paint", f"{verb} in slice {index + 1} of {_frame_words(moment)}"):
            tracing.paint(view, pixels, self.records[moment.record.name].anatomy, value)

    def take(self, path: Path, moment: Moment, label_order: LabelOrder | None = None) -> None:
        """One frame's mask, from a file that another viewer saved."""
        name, frame = moment.key
        drawn = read_frame(path, self.masks[name], frame, self.records[name].anatomy.structures, label_order)
        with self._edit("take", f"take {_frame_words(moment)} from a file"):
            self.masks[name].mask[frame] = drawn

    def _cut(self, structure: str) -> None:
        """Give a ventricle what its valves leave of it, between today's ED and ES."""
        valves = [Valve(**valve) for valve in self.decisions.valves if valve["structure"] == structure]
        uncut = {name: masks.uncut for name, masks in self.masks.items()}
        grids = {name: masks.automatic.grid for name, masks in self.masks.items()}
        for name, cut in cut_at_valves(structure, valves, uncut, grids, self.view).items():
            mask, anatomy = self.masks[name].mask, self.records[name].anatomy
            mask[tracing.where(mask, anatomy, BOUNDED[structure])] = 0
            kept = tracing.where(cut, anatomy, BOUNDED[structure]) & (mask == 0)
            mask[kept] = cut[kept]

    def set_phases(self, **moments: Moment) -> None:
        """`ED`, `ES` or both. The other stays where it is, unless there are only two frames and they must swap."""
        view = self.view
        phases = _keys(view) | {phase: moment.key for phase, moment in moments.items()}
        if len(set(phases.values())) < len(phases):
            if len(moments) == 1 and len(view.timeline) == 2:
                return self.swap_phases()
            raise InputError("ED and ES cannot be the same frame; set both, or swap them")
        words = " and ".join(f"set {phase} to {_frame_words(moment)}" for phase, moment in moments.items())
        with self._edit("set_phases", words, [moment.key for moment in moments.values()], cuts=True):
            if phases != _keys(view):
                self._decide(phases=phases, acceptance=None)
                for structure in {valve["structure"] for valve in self.decisions.valves}:
                    self._cut(structure)

    def swap_phases(self) -> None:
        view = self.view
        if not (view.ed and view.es):
            raise InputError(f"{self.subject} has no ED and ES to swap")
        self.set_phases(ED=view.es, ES=view.ed)

    def set_valve(self, structure: str, moment: Moment, points: Any) -> None:
        """`points` are in the mm of the mask's affine, as text or as a list. None takes the valve away."""
        name = str(structure).upper()
        if name not in BOUNDED:
            raise InputError(f"there is no valve of {structure}; say LV or RV")
        valves = [x for x in self.decisions.valves if (x["structure"], x["scan"], x["place"]) != (name, *moment.key)]
        if points is not None:
            masks, records = self.masks[moment.record.name], list(self.records.values())
            valve = make_valve(name, points, moment, masks.uncut, masks.automatic.grid, records)
            valves.append({key: getattr(valve, key) for key in LOGGED})
        words = f"{'take away' if points is None else 'set'} the {name}'s valve in {_frame_words(moment)}"
        with self._edit("set_valve", words, [moment.key], cuts=True):
            self._decide(valves=sorted(valves, key=lambda valve: (valve["structure"], valve["scan"], valve["place"])))
            self._cut(name)

    def accept(self) -> None:
        """The frames that are measured become labels."""
        if reason := self.decisions.excluded:
            raise InputError(f"{self.subject} is excluded ({reason}); include it before you accept it")
        with self._edit("accept", "accept"):
            if not self.history.accepted(self.records):
                self._decide(acceptance=Acceptance(date=now(), scans=sorted(self.records), phases=_keys(self.view)))

    def exclude(self, reason: str) -> None:
        """It keeps its row, and is left out of agreement, calibration and labels."""
        reason = plain_text(reason, "the reason to exclude a subject")
        with self._edit("exclude", "exclude"):
            self._decide(excluded=reason)

    def include(self) -> None:
        with self._edit("include", "include"):
            self._decide(excluded=None)

    def sign(self) -> None:
        """Only say that the reader has seen it."""
        with self._edit("sign", "name the reader"):
            pass
