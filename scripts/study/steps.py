"""One read of an opened subject while it is edited: what an edit changes becomes a step, which can be undone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..core.faults import InputError
from ..measures.beat import Key
from ..measures.record import Record
from ..measures.view import View, find_view
from .log import MAIN, Read, Step, now, plain_text, read_name
from .opening import Opened, carry_to_uncut, with_patches
from .replay import changes_of
from .subjects import revision_of

KEEP_ACCEPTANCE = ("accept", "exclude", "include", "sign")
NAME_THE_READER = ("accept", "sign")  # a new reader is change enough


class NoChange(InputError):
    """The edit would leave all as it is."""


class Steps:
    """Within `_edit`, a subclass changes `masks` in place, and calls `_decide`."""

    def __init__(self, opened: Opened, reader: str | None = None, read: str = MAIN) -> None:
        self.opened, self.subject = opened, opened.log.subject
        self.read = read_name(read)
        self.reader = None if reader is None else plain_text(reader, "the reader's name")
        self.step_id: str | None = None  # for the next step, by which its sender can tell that it was made
        self._replay()

    def _replay(self) -> None:
        self.history: Read = self.opened.log.replay(self.read)
        self.decisions, self.masks = self.history.decisions, self.opened.masks(self.read)
        self._records: dict[str, Record] = {}

    @property
    def records(self) -> dict[str, Record]:
        """As they were measured after the last step."""
        if not self._records:
            masks = self.opened.masks(self.read)
            for name, result in self.opened.results.items():
                changes = changes_of(result.record, masks[name], self.history, self.opened.long_axes)
                self._records[name] = changes.of(result.record)
        return self._records

    @property
    def view(self) -> View:
        return find_view(list(self.records.values()), self.decisions.phases_of(self.records))

    @property
    def revision(self) -> str:
        return revision_of(list(self.opened.results.values()), self.opened.log, self.read)

    def has_step(self, step_id: str) -> bool:
        return any(step.id == step_id for step in self.opened.log.steps)

    def _decide(self, **decisions: Any) -> None:
        self.decisions = replace(self.decisions, **decisions)

    def _step(self, kind: str, **fields: Any) -> Step:
        return Step(kind, self.read, self.reader, now(), id=self.step_id, **fields)

    def _decided(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self.decisions).items() if value != vars(self.history.decisions)[key]}

    @contextmanager
    def _edit(
        self, kind: str, words: str, frames: Sequence[Key] = (), every_frame: bool = False, cuts: bool = False
    ) -> Iterator[None]:
        """Make a step of what the block changes. It is seen in `frames`, or else where masks have changed.

        Args:
            cuts: the change to the masks is a valve's, so the uncut ones stay as they are.
        """
        before = self.opened.masks(self.read)
        try:
            yield
            for name, masks in () if cuts else self.masks.items():
                carry_to_uncut(masks, before[name].mask)
            step = with_patches(self._step(kind, words=words, frames=list(frames)), self.masks, before)
            signs = kind in NAME_THE_READER and self.reader not in (None, *self.history.readers)
            if not (step.masks or self._decided() or signs):
                raise NoChange(f"that changes nothing: {words}")
            if kind not in KEEP_ACCEPTANCE:
                self._decide(acceptance=None)
            self.opened.add(replace(step, decides=self._decided(), every_frame=every_frame))
        finally:
            self._replay()

    def _take(self, kind: str, steps: Sequence[Step]) -> Step:
        if not steps:
            raise InputError(f"{self.subject} has no edit to {kind}")
        self.opened.add(self._step(kind))
        self._replay()
        return steps[-1]

    def undo(self) -> Step:
        return self._take("undo", self.history.done)

    def redo(self) -> Step:
        return self._take("redo", self.history.undone)
