"""`uavit correct`: edits from a script."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..core.anatomy import LabelOrder
from ..core.faults import InputError, parse_bool, raise_faults
from ..core.files import as_path
from ..measures.beat import Moment
from ..measures.table import from_masks
from ..review.report import editing
from ..scans.names import phase_of, stem, without_label_ending
from ..study.editing import Editor, NoChange
from ..study.log import MAIN
from ..study.store import Study
from ..study.subjects import Subject

log = logging.getLogger("uavit")


def _slices(numbers: Any) -> list[int]:
    listed = list(numbers) if isinstance(numbers, list | tuple) else [numbers]
    if not all(type(number) is int for number in listed):
        raise InputError("--remove and --restore need --slice: a number from 1, or several, as in 1,2")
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
    read: str = MAIN,
    undo: object = False,
    redo: object = False,
) -> str:
    """Make all of the edits or none, and return the subject's main measurements in words."""
    switches = {"swap": swap, "accept": accept, "include": include, "undo": undo, "redo": redo}
    on = {name for name, value in switches.items() if parse_bool(name, value)}
    phases = {phase: number for phase, number in (("ED", ed_frame), ("ES", es_frame)) if number is not None}
    verbs = {"remove": remove, "restore": restore}
    in_slices = {verb: names for verb, names in verbs.items() if names is not None}
    misuses = {
        "--slice goes with --remove or --restore": slice is not None and not in_slices,
        "--frame goes with --remove, --restore, --mask or --valve": (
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
    study, lines = Study(folder), []
    study.refuse_if_empty()
    with editing(study, subject, reader, read) as editor:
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
        if phases:
            edits.append(partial(editor.set_phases, **{phase: editor.moment(n) for phase, n in phases.items()}))
        if "swap" in on:
            edits.append(editor.swap_phases)
        if valve is not None:  # at ED or ES as they are by then
            given = None if str(points).lower() == "none" else points
            edits.append(lambda: editor.set_valve(str(valve), _one_frame(editor, frame, "--valve"), given))
        if "accept" in on:
            edits.append(editor.accept)
        if exclude is not None:
            edits.append(partial(editor.exclude, exclude))
        for edit in edits or ([] if lines else [editor.sign]):
            try:
                edit()
            except NoChange as note:  # a script may be run twice
                log.warning("Warning: %s", note)
    subjects = study.subjects(editor.read)
    for fault in subjects.left_out:
        log.warning("Warning: %s.", fault)
    return "\n".join([*lines, _summary(subjects.by_name[subject])])
