"""One subject's masks, records and review while it is edited: each change is a step that can be undone and redone.

The mask files are what holds. What another program has changed in one becomes a step when the subject is next opened.
"""

import difflib
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.faults import InputError, raise_faults
from ..measures.beat import Key
from ..measures.record import Record, Valve
from ..measures.view import View, find_view
from ..scans.formats.nifti import save_nifti
from .folder import ResultFolder
from .masks import Automatic, StoredMask, counted, remeasured, with_walls, write_automatic
from .outside import last_seen
from .review import Review, State, Step, mask_digests, review_path
from .run_lengths import patched, patches_to
from .valves import valves_of, with_valves

log = logging.getLogger("uavit")

MOST_UNDONE = 100
LONGEST_TEXT = 500
KEEP_ACCEPTANCE = ("accept", "exclude", "include", "sign")


class NoChange(InputError):
    """The edit would leave all as it is."""


def plain_text(text: object, what: str) -> str:
    """On one line, for a table's cell."""
    words = " ".join(text.split()) if isinstance(text, str) else ""
    if not 0 < len(words) <= LONGEST_TEXT or words in ("True", "False"):  # as an option with no value arrives
        raise InputError(f"give {what} in words, of up to {LONGEST_TEXT} characters")
    return words


def _records_of(folder: ResultFolder, subject: str) -> list[Record]:
    known = folder.by_subject()
    raise_faults([str(fault) for fault in folder.left_out if fault.subject == subject])
    if subject not in known:
        close = "".join(f"; is it {name}?" for name in difflib.get_close_matches(subject, known, n=1))
        raise InputError(f"{folder.path}: has no subject {subject}{close}")
    raise_faults([record.outdated for record in known[subject] if record.outdated])
    return known[subject]


class Steps:
    """Use it under the folder's lock. Each step is one commit."""

    def __init__(self, folder: ResultFolder, subject: str, reader: str | None = None) -> None:
        self.folder = folder
        self.reader = None if reader is None else plain_text(reader, "the reader's name")
        self.records = {record.name: record for record in _records_of(folder, subject)}
        self.review = Review.read(folder.path, subject)
        self.stored = {name: StoredMask.read(folder.path, record) for name, record in self.records.items()}
        self._saved = dict(self.records)
        self._unsaved_masks: set[str] = set()
        self._unsaved_automatic: dict[str, Automatic] = {}
        self._waiting = False
        self._catch_up()

    @property
    def view(self) -> View:
        return find_view(list(self.records.values()), self.review.decisions.phases)

    @property
    def valves(self) -> list[Valve]:
        return valves_of(list(self.records.values()))

    @property
    def revision(self) -> str:
        return self.review.revision(list(self.records.values()))

    def _catch_up(self) -> None:
        state, before = self._state(), {}
        for name, record in self.records.items():
            stored = self.stored[name]
            measured = with_walls(record, stored.mask, stored.grid)
            self.records[name] = remeasured(measured, stored.mask, stored.grid, stored.automatic)
            before[name] = last_seen(stored, self.records[name].mask_digest, record, self.review)
        if (state := self._leading_back(state, before)).patches:
            self._decide(acceptance=None)
            self._remember(Step("outside", "an edit in another program", state, *self._places(state)))
        self._save(with_review=bool(state.patches) and not self.folder.read_only)

    def _decide(self, **decisions: Any) -> None:
        self.review.decisions = replace(self.review.decisions, **decisions)

    def _sign(self) -> None:
        if self.reader and self.reader not in self.review.decisions.readers:
            self._decide(readers=[*self.review.decisions.readers, self.reader])

    def _hold(self, valves: Sequence[Valve]) -> None:
        """These valves and no others, with the planes that they give between today's ED and ES."""
        self.records = {own.name: own for own in with_valves(list(self.records.values()), valves, self.view)}

    def _state(self) -> State:
        whole = {name: list(map(list, record.whole)) for name, record in self.records.items() if record.whole}
        valves = [
            {key: vars(x)[key] for key in ("structure", "scan", "place", "voxels", "height", "apex")}
            for x in self.valves
        ]
        return State(self.review.decisions, {}, valves, whole)

    def _leading_back(self, state: State, masks: Mapping[str, np.ndarray]) -> State:
        """`state`, with the patches that turn today's masks into `masks`."""
        patches = {name: patches_to(mask, self.stored[name].mask) for name, mask in masks.items()}
        return replace(state, patches={name: own for name, own in patches.items() if own})

    def _places(self, before: State) -> tuple[list[Key], list[int]]:
        """The frames and the slices that have changed since."""
        places = set()
        for name, record in self.records.items():
            stored, patches = self.stored[name], before.patches.get(name, ())
            places |= {(name, frame, stored.reindexed(index)) for frame, index, _ in patches}
            marks = set(map(tuple, record.whole)) ^ set(map(tuple, before.whole.get(name, ())))
            places |= {(name, frame, index) for frame, _, index in marks}
        return sorted({(name, frame) for name, frame, _ in places}), sorted({index for *_, index in places})

    def _remember(self, step: Step) -> None:
        self.review.history, self.review.undone = [*self.review.history, step][-MOST_UNDONE:], []

    def _measure(self, before: State) -> None:
        """Bring the records up to date with what has changed since."""
        changed = defaultdict(set)
        for name, patches in before.patches.items():
            changed[name] = {frame for frame, *_ in patches}
            self.records[name] = replace(self.records[name], mask_file=None)
        self._unsaved_masks |= before.patches.keys()
        self._hold(self.valves)
        for name, record in self.records.items():
            stored = self.stored[name]
            if changed[name]:
                self.records[name] = remeasured(record, stored.mask, stored.grid, stored.automatic, changed[name])
            else:
                self.records[name] = counted(record, stored.mask, stored.grid)

    def _save(self, with_review: bool = True) -> None:
        if self._waiting:
            return
        # A new file takes its mode from the records beside it in the commit, or else from the whole folder.
        first_review = with_review and not review_path(self.folder.path, self.review.subject).exists()
        with self.folder.commit() as draft:
            for name, automatic in self._unsaved_automatic.items():
                write_automatic(draft.file(name, ""), automatic)
            for name, record in self.records.items():
                stored = self.stored[name]
                if name in self._unsaved_masks:
                    save_nifti(draft.file(name, "_seg.nii.gz"), stored.grid.to_file(stored.mask), stored.grid)
                if record != self._saved[name] or (first_review and self.records == self._saved):
                    draft.write_record(record)
            if with_review:
                self.review.masks = mask_digests(list(self.records.values()))
                self.review.drawn = {name: stored.drawn() for name, stored in self.stored.items()}
                self.review.write(draft.path)
        self._saved, self._unsaved_masks, self._unsaved_automatic = dict(self.records), set(), {}

    @contextmanager
    def together(self) -> Iterator[None]:
        """The block's steps are stored in one commit, or if it fails not at all. The editor is then of no more use."""
        steps, self._waiting = (self.review.history, self.review.undone), True
        yield
        self._waiting = False
        self._save(with_review=steps != (self.review.history, self.review.undone))

    @contextmanager
    def _edit(self, kind: str, words: str, frames: Sequence[Key] = (), every_frame: bool = False) -> Iterator[None]:
        """Make a step of what the block changes. It is seen in `frames`, or else where masks have changed."""
        state, masks = self._state(), {name: stored.mask.copy() for name, stored in self.stored.items()}
        yield
        before = self._leading_back(state, masks)
        if before == self._state():
            raise NoChange(f"that changes nothing: {words}")
        self._sign()
        if kind not in KEEP_ACCEPTANCE:
            self._decide(acceptance=None)
        for name in before.patches:
            if self.stored[name].automatic is None and not self.records[name].edited:
                automatic = Automatic(masks[name], np.zeros_like(masks[name]))
                self.stored[name].automatic = self._unsaved_automatic[name] = automatic
        changed_frames, slices = self._places(before)
        self._remember(Step(kind, words, before, list(frames) or changed_frames, slices, every_frame))
        self._measure(before)
        self._save()

    def _take(self, step: Step) -> Step:
        """Go to a step's other state. Returns the step that leads back."""
        state, other = self._state(), step.other
        masks = {name: self.stored[name].mask for name in other.patches if name in self.stored}
        gone = {name: patches for name, patches in other.patches.items() if name not in self.stored}
        for name in gone:
            log.warning("Warning: the files of %s are gone, so only the subject's other scans change.", name)
        try:
            drawn = {name: patched(mask, other.patches[name]) for name, mask in masks.items()}
            valves = [Valve(**valve) for valve in other.valves]
        except (IndexError, TypeError, ValueError) as error:
            path = review_path(self.folder.path, self.review.subject)
            raise InputError(f"{path}: what it keeps of '{step.words}' does not fit the masks") from error
        for name, mask in drawn.items():
            self.stored[name].mask = mask
        self.records = {name: replace(own, whole=other.whole.get(name, ())) for name, own in self.records.items()}
        self.review.decisions = other.decisions
        self._hold([valve for valve in valves if valve.scan in self.records])
        self._measure(before := self._leading_back(state, masks))
        return replace(step, other=replace(before, patches=before.patches | gone))

    def undo(self) -> Step:
        history = self.review.history
        if not history:
            raise InputError(f"{self.review.subject} has no edit to undo")
        undone = self.review.redoable(list(self.records.values()))
        self.review.history, self.review.undone = history[:-1], [*undone, self._take(history[-1])]
        self._save()
        return history[-1]

    def redo(self) -> Step:
        undone = self.review.redoable(list(self.records.values()))
        if not undone:
            raise InputError(f"{self.review.subject} has no edit to redo")
        self.review.history, self.review.undone = [*self.review.history, self._take(undone[-1])], undone[:-1]
        self._save()
        return undone[-1]
