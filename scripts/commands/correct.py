"""Edits from a script: `uavit correct`, and the frames that `uavit measure` finds beside a cine's mask."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..core.anatomy import LabelOrder
from ..core.faults import InputError, parse_bool, raise_faults
from ..core.files import as_path
from ..core.modes import made_of
from ..measures.beat import Moment
from ..measures.table import from_masks
from ..review.report import write_report
from ..review.views import fill_views
from ..scans.names import SUFFIXES, phase_of, stem, without_label_ending
from ..scans.walking import walk
from ..study.editing import Editor, NoChange
from ..study.folder import ResultFolder
from ..study.lists import open_results
from ..study.refreshing import refresh
from ..study.stored_records import RECORD_ENDING
from ..study.subjects import Subject

log = logging.getLogger("uavit")


@contextmanager
def editing(folder: ResultFolder, subject: str, reader: str | None = None) -> Iterator[Editor]:
    """One at a time, in any process. The table and the page follow, however the edit ends."""
    folder.refuse_if_read_only()
    with folder.one_look():
        try:
            refresh(folder, subject)
            editor = Editor(folder, subject, reader)
            yield editor
            for name, record in editor.records.items():
                with made_of(folder.sources_of(record)):
                    fill_views(folder, record, editor.stored[name])
        finally:
            write_report(folder)


def _slices(numbers: Any) -> list[int]:
    listed = list(numbers) if isinstance(numbers, list | tuple) else [numbers]
    if not all(type(number) is int for number in listed):
        raise InputError("--remove, --restore and --whole need --slice: a number from 1, or several, as in 1,2")
    return [number - 1 for number in listed]


def _one_frame(editor: Editor, frame: object, what: object) -> Moment:
    if frame is None and len(editor.view.timeline) > 1:
        raise InputError(f"{what}: say which frame it is, with --frame")
    return editor.view.timeline[0] if frame is None else editor.moment(frame)


def _summary(subject: Subject) -> str:
    row = subject.row
    shown = (m for m in from_masks(subject.view.structures) if m.headline and m.column in row)
    numbers = ", ".join(f"{m.label} {row[m.column]:.{max(1, m.decimals)}f} {m.unit}" for m in shown)
    lines = [f"{row['subject']}: {numbers}", f"Edited: {'; '.join(row['edited']) or 'nothing'}"]
    return "\n".join(lines + [f"{key.title()}: {row[key]}" for key in ("accepted", "excluded", "reader") if row[key]])


def correct(
    folder: str | Path,
    subject: str,
    *,
    remove: Any = None,
    restore: Any = None,
    whole: Any = None,
    slice: Any = None,
    frame: object = None,
    mask: str | Path | None = None,
    label_order: LabelOrder | None = None,
    valve: object = None,
    points: Any = None,
    ed_frame: object = None,
    es_frame: object = None,
    swap: object = False,
    accept: object = False,
    exclude: str | None = None,
    include: object = False,
    reader: str | None = None,
    undo: object = False,
    redo: object = False,
) -> str:
    """Make all of the edits or none, and return the subject's main measurements in words."""
    switches = {"swap": swap, "accept": accept, "include": include, "undo": undo, "redo": redo}
    on = {name for name, value in switches.items() if parse_bool(name, value)}
    phases = {phase: number for phase, number in (("ED", ed_frame), ("ES", es_frame)) if number is not None}
    verbs = {"remove": remove, "restore": restore, "count_whole": whole}
    in_slices = {verb: names for verb, names in verbs.items() if names is not None}
    misuses = {
        "--slice goes with --remove, --restore or --whole": slice is not None and not in_slices,
        "--frame goes with --remove, --restore, --whole, --mask or --valve": (
            frame is not None and not (in_slices or mask or valve)
        ),
        "--label_order goes with --mask": label_order is not None and not mask,
        "--valve and --points go together": (valve is None) != (points is None),
        "give --undo or --redo, not both": on >= {"undo", "redo"},
        "give --exclude or --include, not both": exclude is not None and "include" in on,
        "give --swap, or --ed_frame and --es_frame, not both": bool(phases) and "swap" in on,
    }
    raise_faults([words for words, wrong in misuses.items() if wrong])
    if not (in_slices or phases or mask or on) and (valve, exclude, reader) == (None, None, None):
        raise InputError("name an edit, such as --remove, --mask, --valve or --accept; see uavit correct --help")
    results, lines = open_results(folder), []
    with editing(results, subject, reader) as editor, editor.together():
        if "undo" in on:
            lines.append(f"Undone: {editor.undo().words}")
        if "redo" in on:
            lines.append(f"Redone: {editor.redo().words}")
        edits: list[Callable[[], None]] = [editor.include] if "include" in on else []
        if mask:
            named = phase_of(without_label_ending(stem(as_path(mask)))) if frame is None else frame
            edits.append(partial(editor.take, as_path(mask), _one_frame(editor, named, mask), label_order))
        for verb, names in in_slices.items():
            where = _slices(slice), None if frame is None else editor.moment(frame)
            edits.append(partial(getattr(editor, verb), names, *where))
        if valve is not None:
            given = None if str(points).lower() == "none" else points
            edits.append(partial(editor.set_valve, str(valve), _one_frame(editor, frame, "--valve"), given))
        if phases:
            edits.append(partial(editor.set_phases, **{phase: editor.moment(n) for phase, n in phases.items()}))
        if "swap" in on:
            edits.append(editor.swap_phases)
        if "accept" in on:
            edits.append(editor.accept)
        if exclude is not None:
            edits.append(partial(editor.exclude, exclude))
        for edit in edits or ([] if lines else [editor.sign]):
            try:
                edit()
            except NoChange as note:  # a script may be run twice
                log.warning("Warning: %s", note)
    after = results.subjects().by_name[subject]
    for fault in results.left_out:
        log.warning("Warning: %s.", fault)
    return "\n".join([*lines, _summary(after)])


def take_frames(dataset_dir: str | Path | None) -> None:
    """Bring any results among the masks up to date, and take each `NAME_frameN_seg` into the cine `NAME` beside it."""
    folder = ResultFolder(dataset_dir)
    if dataset_dir is None or folder.read_only or not folder.records():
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
