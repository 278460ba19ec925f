"""A subject's copy under a pseudonym. No file is copied: each is written anew from arrays and listed fields."""

import logging
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from ..measures.record import Record
from ..scans.anonymous import bare_grid
from ..scans.formats.nifti import open_nifti, save_nifti
from ..scans.reading import naming, read_scan
from ..study.commits import UNCERTAINTY_ENDING, Draft
from ..study.folder import ResultFolder
from ..study.long_axes import read_long_axes, save_long_axes
from ..study.masks import StoredMask, write_automatic
from ..study.pseudonyms import scan_name
from ..study.records import compact
from ..study.review import Acceptance, Decisions, Review, State, Step
from ..study.steps import Steps
from .anonymous import WITHHELD, anonymous_record
from .keys import Key

log = logging.getLogger("uavit")

T = TypeVar("T")

UNDATED = "yes"  # an acceptance's date
# The kinds of step whose words are only uavit's own and the names of structures. In 0.3, `take` named its file.
OWN_WORDS = {"remove", "restore", "trace", "paint", "erase", "set_phases", "set_valve", "accept", "outside"}


class _Renaming:
    """Of a review. What it keeps of a scan that the subject no longer has is left out."""

    def __init__(self, names: Mapping[str, str], key: Key) -> None:
        self.names, self.key = names, key

    def by_scan(self, own: Mapping[str, T]) -> dict[str, T]:
        return {self.names[name]: value for name, value in own.items() if name in self.names}

    def decisions(self, own: Decisions) -> Decisions:
        acceptance = None
        if own.acceptance and own.acceptance["masks"].keys() <= self.names.keys():
            masks, frames = self.by_scan(own.acceptance["masks"]), self.by_scan(own.acceptance["frames"])
            acceptance = Acceptance(date=UNDATED, masks=masks, frames=frames)
        phases = {phase: [self.names[name], frame] for phase, (name, frame) in own.phases.items() if name in self.names}
        readers = [f"reader_{self.key.digest('reader', reader)[:6]}" for reader in own.readers]
        return Decisions(phases=phases, acceptance=acceptance, excluded=own.excluded and WITHHELD, readers=readers)

    def step(self, own: Step) -> Step:
        other = own.other
        valves = [valve | {"scan": self.names[valve["scan"]]} for valve in other.valves if valve["scan"] in self.names]
        state = State(self.decisions(other.decisions), self.by_scan(other.patches), valves, self.by_scan(other.whole))
        frames = [(self.names[name], frame) for name, frame in own.frames if name in self.names]
        return Step(
            own.kind, own.words if own.kind in OWN_WORDS else own.kind, state, frames, own.slices, own.every_frame
        )

    def review(self, own: Review, subject: str) -> Review:
        history, undone = ([self.step(step) for step in steps] for steps in (own.history, own.undone))
        masks, drawn = self.by_scan(own.masks), self.by_scan(own.drawn)
        return Review(subject, self.decisions(own.decisions), history, undone, masks, drawn)


def _voxels(folder: ResultFolder, record: Record, stored: StoredMask) -> np.ndarray | None:
    """Those that the mask was drawn on, if they are still at hand."""
    scan = read_scan(image) if (image := folder.image_of(record)) else None
    if scan and scan.grid.shape == stored.grid.shape and record.scan_digest in (scan.digest, None):
        return compact(scan.voxels)
    if not record.without_scan:
        log.warning("Warning: the scan of %s is gone or has changed, so its copy has masks and no image.", record.name)
    return None


def _write_arrays(folder: ResultFolder, record: Record, stored: StoredMask, draft: Draft, name: str) -> None:
    grid = bare_grid(stored.grid)
    save_nifti(draft.file(name, "_seg.nii.gz"), grid.to_file(stored.mask), grid)
    if (voxels := _voxels(folder, record, stored)) is not None:
        save_nifti(draft.file(name, "_image.nii.gz"), grid.to_file(voxels), grid)
    if (path := folder.file(record.name, UNCERTAINTY_ENDING)).is_file():
        with naming(path):
            uncertainty = open_nifti(path).read()
        save_nifti(draft.file(name, UNCERTAINTY_ENDING), uncertainty, grid)
    if stored.automatic:
        write_automatic(draft.file(name, ""), stored.automatic)
    if record.long_axes:
        digests = (view.digest for view in record.long_axes)
        save_long_axes(draft, name, dict(zip(digests, read_long_axes(folder.path, record), strict=True)))


def copy_subject(folder: ResultFolder, subject: str, target: ResultFolder, key: Key) -> str:
    """Returns its pseudonym."""
    pseudonym = key.pseudonym(subject)
    with folder.locked():
        opened = Steps(folder, subject)  # it measures a mask that another program has changed
        digits = len(str(len(opened.records)))  # so that they stay in their order
        names = {
            name: scan_name(pseudonym, f"{number:0{digits}}" if len(opened.records) > 1 else None, record.phase)
            for number, (name, record) in enumerate(opened.records.items(), 1)
        }
        with target.commit() as draft:
            for name, record in opened.records.items():
                _write_arrays(folder, record, opened.stored[name], draft, names[name])
                draft.write_record(anonymous_record(record, names[name], pseudonym))
            if opened.review != Review(subject):
                _Renaming(names, key).review(opened.review, pseudonym).write(draft.path)
    return pseudonym
