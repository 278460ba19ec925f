"""The edits that a reader can make to one subject. Each becomes a step in its log."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..core.anatomy import LabelOrder, split_names, where
from ..core.faults import InputError
from ..measures.beat import Key, Moment
from ..measures.cardiac.cutting import BOUNDED, cut_at_valves
from ..measures.cardiac.end_slices import Stacks
from ..measures.cardiac.hinges import make_valve
from ..measures.record import Valve
from ..measures.view import View
from . import tracing
from .log import Acceptance, now, plain_text
from .outside import read_frame
from .replay import spans
from .restoring import Place, restored
from .steps import NoChange, Steps

__all__ = ["Editor", "NoChange"]

LOGGED = ("structure", "scan", "place", "voxels", "height", "apex")  # of a `Valve`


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
        known, asked = self.records[name].anatomy.structures, split_names(structures)
        if [text.lower() for text in asked] == ["all"] and not known.value("all"):
            return list(range(1, known.classes))
        if not asked or not all(map(known.value, asked)):
            raise InputError(f"{name} has no structure {','.join(asked)}; it has {', '.join(known)}, or say all")
        return list(map(known.value, asked))

    def _stacks(self, uncut: bool = False) -> Stacks:
        masks = {name: scan.uncut if uncut else scan.mask for name, scan in self.masks.items()}
        return Stacks(self.view, masks, {name: scan.automatic.guess for name, scan in self.masks.items()})

    def _settle(self, places: Iterable[Place]) -> None:
        """A reader has decided these slices, so the network's doubt of them no longer counts."""
        for (name, frame), index, value in places:
            record = self.records[name]
            mark = (name, frame, record.anatomy.structures[value - 1], index)
            ends = self.opened.results[name].record.frames[frame].unsure_ends
            doubted = [(name, frame, end["structure"], end["slice"] - 1) for end in ends]
            if mark in doubted and mark not in self.decisions.settled:
                self._decide(settled=[*self.decisions.settled, mark])

    @contextmanager
    def _in_slices(
        self, kind: str, structures: Any, slices: Sequence[int], moment: Moment | None
    ) -> Iterator[tuple[list[Key], list[int]]]:
        """An edit of whole structures. It gives the frames that are named, and the structures' values."""
        keys = self._frames(moment)
        values = self._values(keys[0][0], structures)
        for key, index in product(keys, slices):
            self._slice(key, index)
        numbers = ", ".join(str(index + 1) for index in slices)
        words = f"{kind} {','.join(split_names(structures))} in slice {numbers} of {_frame_words(moment)}"
        with self._edit(kind, words, [moment.key] if moment else [], every_frame=moment is None):
            yield keys, values

    def remove(self, structures: Any, slices: Sequence[int], moment: Moment | None) -> None:
        """An end slice of the heart at ED or ES also leaves the frames for which that follows."""
        with self._in_slices("remove", structures, slices, moment) as (keys, values):
            places, stacks = list(product(keys, slices, values)), self._stacks()
            for value in values:
                following = stacks.following(moment.key, value, slices, inside=False) if moment else []
                places += [(key, index, value) for key, index in following]
            # The doubt of a slice that is drawn goes with its voxels, and comes back with them.
            self._settle((key, index, value) for key, index, value in places if value not in stacks.frame(key)[index])
            for (name, frame), index, value in places:
                for pixels in (self.masks[name].mask[frame, index], self.masks[name].uncut[frame, index]):
                    pixels[pixels == value] = 0

    def restore(self, structures: Any, slices: Sequence[int], moment: Moment | None) -> None:
        """Bring back what was removed, or else add what the network left out. An end slice holds as in `remove`."""
        with self._in_slices("restore", structures, slices, moment) as (keys, values):
            named = list(product(keys, slices, values))
            self._settle(restored(self.masks, self.history, self._stacks(), named, moment and moment.key))

    @contextmanager
    def _drawing(self, kind: str, verb: str, index: int, moment: Moment) -> Iterator[np.ndarray]:
        """An edit of one slice's pixels."""
        pixels, uncut = self._slice(moment.key, index), self.masks[moment.record.name].uncut[moment.place, index]
        with self._edit(kind, f"{verb} in slice {index + 1} of {_frame_words(moment)}"):
            before = pixels.copy()
            yield pixels
            # A valve has added only a part of its contour. It needs the whole of it when it is moved.
            edited = np.union1d(before[before != pixels], pixels[before != pixels])
            for value in np.setdiff1d(np.intersect1d(edited, before), [0, *np.unique(uncut)]).tolist():
                uncut[self._stacks(uncut=True).contour(moment.key, index, value) & (uncut == 0)] = value

    def trace(self, structure: str, index: int, moment: Moment, points: Any) -> None:
        """Give a structure in one slice a new outline. `points` are as `tracing.inside` takes them."""
        value = self._values(moment.record.name, [structure])[0]
        with self._drawing("trace", f"trace {structure}", index, moment) as pixels:
            region = tracing.inside(points, pixels.shape)
            tracing.trace(pixels, region, moment.record.anatomy, value)
            if value not in pixels[region]:
                raise InputError(f"that contour lies within another structure, and would leave no {structure}")

    def paint(self, structure: str | None, index: int, moment: Moment, pixels: Sequence[int]) -> None:
        """`pixels` count along the slice's rows. With no `structure`, they are erased."""
        value = self._values(moment.record.name, [structure])[0] if structure else 0
        with self._drawing("paint", f"paint {structure}" if structure else "erase", index, moment) as drawn:
            if not all(type(pixel) is int and 0 <= pixel < drawn.size for pixel in pixels):
                raise InputError("the brush is outside the image")
            tracing.paint(drawn, pixels, moment.record.anatomy, value)

    def take(self, path: Path, moment: Moment, label_order: LabelOrder | None = None) -> None:
        """One frame's mask, from a file that another viewer saved."""
        name, frame = moment.key
        drawn = read_frame(path, self.masks[name], frame, self.records[name].anatomy.structures, label_order)
        with self._edit("take", f"take {_frame_words(moment)} from a file"):
            self.masks[name].mask[frame] = drawn

    def _hold(self, valves: Sequence[dict[str, Any]], structures: Collection[str], moved: Key | None = None) -> None:
        """Keep just these valves, and cut the `structures` anew between today's ED and ES.

        A frame with a valve that has not `moved` stays as it is, with what was drawn in it since.
        """
        self._decide(valves=sorted(valves, key=lambda valve: (valve["structure"], valve["scan"], valve["place"])))
        for structure in sorted(structures):
            its_valves = [Valve(**valve) for valve in valves if valve["structure"] == structure]
            cut = cut_at_valves(structure, its_valves, self._stacks(uncut=True))
            stays = {valve.key for valve in its_valves} - {moved}
            for name, frame in set(self._frames(None)) - stays:
                mask, new, anatomy = self.masks[name].mask[frame], cut[name][frame], self.records[name].anatomy
                mask[where(mask, anatomy, BOUNDED[structure])] = 0
                kept = where(new, anatomy, BOUNDED[structure]) & (mask == 0)
                mask[kept] = new[kept]

    def set_phases(self, **moments: Moment) -> None:
        """`ED`, `ES` or both. The other stays where it is, unless there are only two frames and they must swap.

        A frame that is no longer either loses its valves, which would go on cutting where nobody looks.
        """
        view, valves = self.view, self.decisions.valves
        phases = _keys(view) | {phase: moment.key for phase, moment in moments.items()}
        if len(set(phases.values())) < len(phases):
            if len(moments) == 1 and len(view.timeline) == 2:
                return self.swap_phases()
            raise InputError("ED and ES cannot be the same frame; set both, or swap them")
        kept = [valve for valve in valves if (valve["scan"], valve["place"]) in phases.values()]
        words = " and ".join(f"set {phase} to {_frame_words(moment)}" for phase, moment in moments.items())
        words += "" if kept == valves else ", and take away the valves of the earlier frame"
        with self._edit("set_phases", words, [moment.key for moment in moments.values()], cuts=True):
            if phases != _keys(view):
                self._decide(phases=phases, acceptance=None)
                self._hold(kept, {valve["structure"] for valve in valves})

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
            if moment.key not in _keys(self.view).values():
                raise InputError(f"a valve is set at ED or ES, and {_frame_words(moment)} is neither")
            masks = self.masks[moment.record.name]
            valve = make_valve(name, points, moment, masks.uncut, masks.automatic.grid, self.opened.long_axes)
            valves.append({key: getattr(valve, key) for key in LOGGED})
        words = f"{'take away' if points is None else 'set'} the {name}'s valve in {_frame_words(moment)}"
        with self._edit("set_valve", words, [moment.key], cuts=True):
            if points is not None or valves != self.decisions.valves:
                self._hold(valves, [name], moved=moment.key)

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
