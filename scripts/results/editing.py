"""Correcting one subject's results.

Each edit is one commit. The mask files are what holds: if another program changes one, the next `Editor` measures it.
"""

import copy
import difflib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy import split_names
from ..faults import InputError, raise_faults
from ..inference.parts import largest_component
from ..measures.beat import Moment
from ..measures.record import Record
from ..measures.view import View, find_view
from ..scans.formats.nifti import save_nifti
from ..scans.labels import read_label
from .commits import Draft
from .folder import ResultFolder
from .masks import Automatic, StoredMask, remeasured, spans, with_walls, write_automatic
from .review import ACCEPT, Review, mask_digests
from .run_lengths import from_runs, to_runs

MOST_UNDONE = 100


def _keys(view: View) -> dict[str, list[Any]]:
    return {phase: list(moment.key) for phase, moment in (("ED", view.ed), ("ES", view.es)) if moment}


class StaleEdit(InputError):
    """The subject has changed since whoever edits it last saw it."""


class NoChange(InputError):
    """The edit would leave all as it is."""


class Editor:
    """Slices count from 0 here, in the file's order. A frame is a `Moment` of the `view`. Use it under the lock."""

    def __init__(self, folder: ResultFolder, subject: str) -> None:
        self.folder = folder
        known = folder.subjects().by_name
        raise_faults([str(fault) for fault in folder.left_out if fault.subject == subject])
        if subject not in known:
            close = difflib.get_close_matches(subject, known, n=1)
            raise InputError(f"{folder.path}: has no subject {subject}" + "".join(f"; is it {x}?" for x in close))
        self.records = {record.name: record for record in known[subject].records}
        self.review = Review.read(folder.path, subject)
        self.stored = {name: StoredMask.read(folder.path, record) for name, record in self.records.items()}
        with folder.commit() as draft:
            for name, record in self.records.items():
                self._measure(name, record, draft)

    def _measure(self, name: str, record: Record, draft: Draft) -> None:
        stored = self.stored[name]
        record = remeasured(with_walls(record, stored.mask, stored.grid), stored.mask, stored.grid, stored.automatic)
        if record != self.records[name]:
            draft.write_record(record)
        self.records[name] = record

    @property
    def view(self) -> View:
        return find_view(list(self.records.values()), self.review.phases)

    @property
    def revision(self) -> str:
        return self.review.revision(list(self.records.values()))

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
        raise InputError(f"{self.review.subject} has no frame {frame}; it has {spans(n - 1 for n in by_number)}")

    def _places(self, moment: Moment | None) -> list[tuple[str, int]]:
        """Of one frame, in each scan that holds it, or with None of all."""
        every = [Moment(record, n) for record in self.records.values() for n in range(len(record.frames))]
        same = (m for m in every if not moment or m.key == moment.key or (m.number and m.number == moment.number))
        return [m.key for m in same]

    def _slice(self, name: str, frame: int, index: object, array: np.ndarray | None = None) -> np.ndarray:
        """A view into the mask, or into `array`."""
        stored = self.stored[name]
        if type(index) is not int or not 0 <= index < stored.mask.shape[1]:
            number = index + 1 if type(index) is int else index
            raise InputError(f"{name} has no slice {number}; it has 1 to {stored.mask.shape[1]}")
        return stored.grid.numbered((stored.mask if array is None else array)[frame])[index]

    def _values(self, name: str, structures: Any) -> list[int]:
        own, asked = self.records[name].anatomy.structures, split_names(structures)
        if [text.lower() for text in asked] == ["all"] and not own.value("all"):
            return list(range(1, own.classes))
        if not asked or not all(map(own.value, asked)):
            raise InputError(f"{name} has no structure {','.join(asked)}; it has {', '.join(own)}, or say all")
        return list(map(own.value, asked))

    def _save(self, names: Sequence[str], draft: Draft) -> None:
        self.review.write(draft.path)
        for name in names:
            stored = self.stored[name]
            save_nifti(draft.file(name, "_seg.nii.gz"), stored.grid.to_file(stored.mask), stored.grid)
            self._measure(name, replace(self.records[name], mask_file=None), draft)

    @contextmanager
    def _edit(self, words: str) -> Iterator[None]:
        """Store what the block changes, with the way back."""
        before = {name: stored.mask.copy() for name, stored in self.stored.items()}
        step = {"words": words, "phases": copy.deepcopy(self.review.phases), "acceptance": self.review.acceptance}
        yield
        changed = {name: np.argwhere((old != self.stored[name].mask).any(axis=(2, 3))) for name, old in before.items()}
        names = [name for name, places in changed.items() if len(places)]
        if not names and (step["phases"], step["acceptance"]) == (self.review.phases, self.review.acceptance):
            raise NoChange(f"that changes nothing: {words}")
        slices = [[name, int(f), int(s), to_runs(before[name][f, s])] for name in names for f, s in changed[name]]
        self.review.history = [*self.review.history, step | {"slices": slices}][-MOST_UNDONE:]
        with self.folder.commit() as draft:
            for name in names:
                stored = self.stored[name]
                if stored.automatic is None and not self.records[name].edited:
                    stored.automatic = Automatic(before[name], np.zeros_like(before[name]))
                    write_automatic(draft.file(name, ""), stored.automatic)
            self._save(names, draft)

    def _in_slices(
        self,
        change: Callable[[str, int, int, int], None],
        verb: str,
        structures: Any,
        slices: Sequence[int],
        moment: Moment | None,
    ) -> None:
        where = f"frame {moment.number}" if moment and moment.number else "the frame" if moment else "every frame"
        numbers = ", ".join(str(index + 1) for index in slices)
        with self._edit(f"{verb} {','.join(split_names(structures))} in slice {numbers} of {where}"):
            for name, frame in self._places(moment):
                for index in slices:
                    for value in self._values(name, structures):
                        change(name, frame, index, value)

    def remove(self, structures: Any, slices: Sequence[int], moment: Moment | None) -> None:
        def change(name: str, frame: int, index: int, value: int) -> None:
            pixels = self._slice(name, frame, index)
            pixels[pixels == value] = 0

        self._in_slices(change, "remove", structures, slices, moment)

    def restore(self, structures: Any, slices: Sequence[int], moment: Moment | None) -> None:
        """As the automatic mask has them, or else as the network guessed."""

        def change(name: str, frame: int, index: int, value: int) -> None:
            pixels = self._slice(name, frame, index)
            if automatic := self.stored[name].automatic:
                drawn, guessed = (self._slice(name, frame, index, array) == value for array in automatic)
                if self.records[name].anatomy.structures[value - 1] in self.records[name].anatomy.single_part:
                    guessed = largest_component(guessed)
                pixels[drawn if drawn.any() else guessed & (pixels == 0)] = value

        self._in_slices(change, "restore", structures, slices, moment)

    def paint(self, structure: str | None, index: int, moment: Moment, pixels: Sequence[int]) -> None:
        """`pixels` count along the slice's rows. With no `structure`, they are erased."""
        name, frame = moment.key
        view = self._slice(name, frame, index)
        if not all(type(pixel) is int and 0 <= pixel < view.size for pixel in pixels):
            raise InputError("the brush is outside the image")
        with self._edit(f"{f'paint {structure}' if structure else 'erase'} in slice {index + 1}"):
            view.flat[list(pixels)] = self._values(name, [structure])[0] if structure else 0

    def take(self, path: Path, moment: Moment) -> None:
        """One frame's mask, from a file that another viewer saved."""
        name, frame = moment.key
        stored = self.stored[name]
        [drawn] = read_label(path, stored.grid.one_frame(), self.records[name].anatomy.structures).values
        with self._edit(f"take {path.name}"):
            stored.mask[frame] = drawn

    def set_phases(self, **moments: Moment) -> None:
        """`ED`, `ES` or both. The other stays where it is."""
        view = self.view
        chosen = {phase: moment for phase, moment in ({"ED": view.ed, "ES": view.es} | moments).items() if moment}
        if len({moment.key for moment in chosen.values()}) < len(chosen):
            raise InputError("ED and ES cannot be the same frame; set both, or move the other first")
        with self._edit(" and ".join(f"set {phase} to frame {m.number}" for phase, m in moments.items())):
            phases = {phase: list(moment.key) for phase, moment in chosen.items()}
            if phases != _keys(view):
                self.review.phases, self.review.acceptance = phases, None

    def accept(self) -> None:
        """The frames that are measured become labels."""
        records = list(self.records.values())
        frames: dict[str, list[int]] = {}
        for name, frame in (moment.key for moment in self.view.phases.values()):
            frames.setdefault(name, []).append(frame)
        with self._edit(ACCEPT):
            if not self.review.accepted(records):
                date = time.strftime("%Y-%m-%d %H:%M")
                self.review.acceptance = {"date": date, "masks": mask_digests(records), "frames": frames}
                self.review.phases = _keys(self.view)  # no later release moves what was accepted

    def undo(self) -> None:
        if not self.review.history:
            raise InputError(f"{self.review.subject} has no edit to undo")
        step = self.review.history.pop()
        for name, frame, index, runs in step["slices"]:
            pixels = self.stored[name].mask[frame, index]
            pixels[:] = from_runs(runs, pixels.shape)
        self.review.phases, self.review.acceptance = step["phases"], step["acceptance"]
        with self.folder.commit() as draft:
            self._save(list(dict.fromkeys(name for name, *_ in step["slices"])), draft)
