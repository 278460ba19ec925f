"""Edits from a script: `uavit correct`, and the frames that `uavit measure` finds beside a cine's mask."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..faults import InputError, parse_bool
from ..files import as_path
from ..measures.table import from_masks
from ..results.editing import Editor, NoChange
from ..results.folder import ResultFolder
from ..results.lists import open_results
from ..results.refreshing import refresh
from ..results.stored_records import RECORD_ENDING
from ..scans.names import SUFFIXES, phase_of, stem, without_label_ending
from ..scans.walking import walk
from .report import write_report
from .views import fill_views

log = logging.getLogger("uavit")


@contextmanager
def editing(folder: ResultFolder, subject: str) -> Iterator[Editor]:
    """One at a time, in any process. The table and the page follow, however the edit ends."""
    with folder.locked():
        try:
            refresh(folder, subject)
            editor = Editor(folder, subject)
            yield editor
            for name, record in editor.records.items():
                fill_views(folder, record, editor.stored[name])
        finally:
            write_report(folder)


def _slices(numbers: Any) -> list[int]:
    listed = list(numbers) if isinstance(numbers, list | tuple) else [numbers]
    if not all(type(number) is int for number in listed):
        raise InputError("--remove and --restore need --slice: a number from 1, or several, as in 1,2")
    return [number - 1 for number in listed]


def correct(
    folder: str | Path,
    subject: str,
    *,
    remove: Any = None,
    restore: Any = None,
    slice: Any = None,
    frame: object = None,
    mask: str | Path | None = None,
    ed_frame: object = None,
    es_frame: object = None,
    accept: object = False,
    undo: object = False,
) -> str:
    """Make the edits, and return the subject's main measurements in words."""
    results, accept, undo = open_results(folder), parse_bool("accept", accept), parse_bool("undo", undo)
    phases = {phase: number for phase, number in (("ED", ed_frame), ("ES", es_frame)) if number is not None}
    in_slices = {verb: names for verb, names in (("remove", remove), ("restore", restore)) if names is not None}
    if not (in_slices or phases or mask or accept or undo):
        raise InputError("name an edit: --remove, --restore, --mask, --ed_frame, --es_frame, --accept or --undo")
    if (slice is not None and not in_slices) or (frame is not None and not (in_slices or mask)):
        raise InputError("--slice goes with --remove or --restore, and --frame with those or --mask")
    with editing(results, subject) as editor:
        edits: list[Callable[[], None]] = [editor.undo] if undo else []
        if mask:
            named = phase_of(without_label_ending(stem(as_path(mask)))) if frame is None else frame
            if named is None and len(editor.view.timeline) > 1:
                raise InputError(f"{mask}: say which frame it is, with --frame")
            moment = editor.view.timeline[0] if named is None else editor.moment(named)
            edits.append(partial(editor.take, as_path(mask), moment))
        for verb, names in in_slices.items():
            where = _slices(slice), None if frame is None else editor.moment(frame)
            edits.append(partial(getattr(editor, verb), names, *where))
        if phases:
            edits.append(partial(editor.set_phases, **{phase: editor.moment(n) for phase, n in phases.items()}))
        if accept:
            edits.append(editor.accept)
        for edit in edits:
            try:
                edit()
            except NoChange as note:  # a script may be run twice
                log.warning("Warning: %s", note)
        after = results.subjects().by_name[subject]
    shown = (m for m in from_masks(after.view.structures) if m.headline and m.column in after.row)
    numbers = ", ".join(f"{m.label} {after.row[m.column]:.{max(1, m.decimals)}f} {m.unit}" for m in shown)
    return f"{subject}: {numbers}\nEdited: {'; '.join(after.row['edited']) or 'nothing'}"


def take_frames(dataset_dir: str | Path | None) -> None:
    """Bring any results among the masks up to date, and take each `NAME_frameN_seg` into the cine `NAME` beside it."""
    folder = ResultFolder(dataset_dir)
    if dataset_dir is None or not os.access(folder.path, os.W_OK) or not folder.records():
        return
    refresh(folder)
    for path in [path for path in walk(folder.path) if path.name.lower().endswith(SUFFIXES)]:
        name = without_label_ending(stem(path))
        match = re.fullmatch(r"(.+)_frame_?(\d+)", name, re.IGNORECASE)
        if not match or name == stem(path) or path.with_name(name + RECORD_ENDING).exists():
            continue
        cine = folder.record(path.with_name(match[1]).relative_to(folder.path).as_posix())
        if cine and not cine.outdated:
            with editing(folder, cine.subject) as editor:
                with suppress(NoChange):
                    editor.take(path, editor.moment(int(match[2])))
                with folder.commit() as draft:
                    kept = draft.put_aside(path)
            log.info("%s is now frame %d of its cine, and is kept in %s.", path, int(match[2]), kept)
