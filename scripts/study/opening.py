"""Opening a subject: its automatic results and its log, with the mask files and the log brought into step."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..core.faults import InputError
from ..core.files import write_bytes
from ..scans.labels import read_label
from .automatic import mask_bytes, read_automatic
from .folder import Folder
from .log import MAIN, Log, Patches, Step, log_name, now
from .replay import Masks
from .result import AUTOMATIC, MASK, Result
from .run_lengths import differing, patched, patches_to

log = logging.getLogger("uavit")


def carry_to_uncut(masks: Masks, before: np.ndarray) -> None:
    """Make the same change to `uncut` as was made to `mask`. What has left a slice leaves it beyond a valve too."""
    for frame, index in differing(masks.mask, before):
        old, new, uncut = before[frame, index], masks.mask[frame, index], masks.uncut[frame, index]
        uncut[np.isin(uncut, np.setdiff1d(old, new))] = 0
        edited = np.setdiff1d([old[old != new], new[old != new]], 0)  # whole, as a valve may have added them here
        changed = (old != new) | np.isin(new, edited)
        uncut[changed] = new[changed]


def with_patches(step: Step, after: Mapping[str, Masks], before: Mapping[str, Masks]) -> Step:
    """`step`, with all that differs between two states of a subject's masks. It is seen there, unless it says where."""

    def patches(part: str) -> Patches:
        found = {scan: patches_to(getattr(state, part), getattr(before[scan], part)) for scan, state in after.items()}
        return {scan: changed for scan, changed in found.items() if changed}

    masks, uncut = patches("mask"), patches("uncut")
    return replace(
        step,
        masks=masks,
        uncut=None if uncut == masks else uncut,
        frames=step.frames or sorted({(scan, frame) for scan, changed in masks.items() for frame, *_ in changed}),
        slices=step.slices or sorted({index for changed in masks.values() for _, index, _ in changed}),
    )


class Opened:
    """Every command opens a subject this way, under the folder's lock, so that none can see a stale mask.

    If a `NAME_seg.nii.gz` is not what was last written there, another viewer has edited it, and that goes into the log.
    """

    def __init__(self, folder: Folder, results: Sequence[Result]) -> None:
        self.folder = folder
        self.results = {result.name: result for result in results}
        self.automatic = {name: read_automatic(folder.file(name, AUTOMATIC)) for name in self.results}
        self.long_axes = [view for result in results for view in result.record.long_axes]
        self.log = self._stored = folder.log(results[0].subject)
        self._take_outside_edits()
        self.save()

    def masks(self, read: str = MAIN) -> dict[str, Masks]:
        replayed = self.log.replay(read)
        try:
            return {name: Masks.replayed(automatic, replayed, name) for name, automatic in self.automatic.items()}
        except (IndexError, TypeError, ValueError, OverflowError) as error:
            path = self.folder.path / log_name(self.log.subject)
            raise InputError(f"{path}: its edits do not fit the masks; put back a copy, or delete it") from error

    def mask_file(self, name: str, mask: np.ndarray) -> bytes:
        return mask_bytes(mask, self.automatic[name].grid, self.results[name].record.anatomy.structures)

    def _in_file(self, name: str) -> np.ndarray | None:
        if not (path := self.folder.file(name, MASK)).exists():
            return None
        grid = self.automatic[name].grid
        try:
            return grid.numbered(read_label(path, grid, self.results[name].record.anatomy.structures).values)
        except InputError as error:
            raise InputError(f"{error}. Mend it, or delete it to get it back as uavit last knew it") from error

    def _take_outside_edits(self) -> None:
        before, after, behind = self.masks(), self.masks(), dict[str, int]()
        for name, masks in after.items():
            in_file, own_path = self._in_file(name), self.folder.file(name, MASK)
            if in_file is None:
                is_wanted = self.folder.mask_of(self.results[name]) == own_path or self.log.replay().patches(name)
                behind |= {name: 0} if is_wanted else {}
            elif not np.array_equal(in_file, masks.mask):
                written = patched(masks.automatic.mask, self.log.shown_by_file(name).patches(name))
                masks.mask[in_file != written] = in_file[in_file != written]
                carry_to_uncut(masks, before[name].mask)
                if not np.array_equal(in_file, masks.mask):
                    behind[name] = self.log.behind[name]
        outside = Step("outside", time=now(), words="an edit in another program", decides={"acceptance": None})
        step = with_patches(outside, after, before)
        self.log = replace(self.log.added(step) if step.masks else self.log, behind=behind)

    def add(self, step: Step) -> None:
        """Until it is saved, it is in this object's log alone."""
        before, count = self.log.replay(), len(self.log.steps)
        self.log = self.log.added(step)
        changed = [name for name in self.results if self.log.replay().patches(name) != before.patches(name)]
        self.log = replace(self.log, behind=dict.fromkeys(changed, count) | dict(self.log.behind))

    def _write_log(self) -> None:
        if self.log != self._stored and self.log.steps:
            write_bytes(self.folder.path / log_name(self.log.subject), self.log.to_bytes())
            self._stored = self.log

    def save(self) -> None:
        """An edit holds once the log has it. A mask file that cannot be written now is written by the next command."""
        if self.folder.read_only:
            return
        self._write_log()
        masks, behind = self.masks() if self.log.behind else {}, dict(self.log.behind)
        try:
            for name in self.log.behind:
                write_bytes(self.folder.file(name, MASK), self.mask_file(name, masks[name].mask))
                del behind[name]
        except InputError as error:
            log.warning("Warning: %s. Nothing is lost, and the next command writes it.", error)
        self.log = replace(self.log, behind=behind)
        try:
            self._write_log()
        except InputError as error:
            log.debug("The log still says that a mask file is behind: %s", error)


def log_files(log: Log) -> dict[str, bytes]:
    """For a commit. A subject that nobody has worked on has no file."""
    return {log_name(log.subject): log.to_bytes()} if log.steps else {}
