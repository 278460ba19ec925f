"""What the page is told of one subject. Slices count from 0, and a frame is its place in the subject's timeline.

Files go by their names alone, as a subject may be saved or printed, and then leave this computer.
"""

from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Any

from ..core.anatomy import VENTRICLES
from ..core.faults import Fault
from ..core.flags import Flag, When
from ..measures.beat import Moment, frame_ms
from ..measures.cardiac.cutting import planes_through
from ..measures.record import Valve
from ..measures.table import every_measurement
from ..measures.view import View
from ..scans.formats.opened import IDENTIFIERS
from ..study.folder import Folder
from ..study.log import Step
from ..study.result import Result
from ..study.subjects import Subject
from .views import files_of

WORDS = ("notes", "edited", "accepted", "reader", "excluded", "calibration", *IDENTIFIERS)
WHO_AND_WHEN = ("patient", "visit", "days_from_first", "sex", "age_years")


def _short(value: float | None) -> float | None:
    """Finer than the page ever shows it, so that it is rounded once."""
    return value and float(f"{value:.6g}")


def _file_name(path: str) -> str:
    """Of a path of any system, as results may have been made on another."""
    return PureWindowsPath(path).name


def describe_fault(fault: Fault) -> dict[str, Any]:
    """`text` is for the list on the screen alone."""
    return {"subject": fault.subject, "text": str(fault), "brief": str(fault._replace(path=_file_name(fault.path)))}


def _places(view: View, keys: Sequence[Sequence[Any]]) -> list[int]:
    return [place for place, moment in enumerate(view.timeline) if moment.key in map(tuple, keys)]


def _moment(view: View, when: When) -> Moment | None:
    shown = (x for own, x in zip(view.curve, view.timeline, strict=False) if own.number == when.number)
    return view.phases.get(when) or next(shown, None)


def _flag(flag: Flag, view: View) -> dict[str, Any]:
    moments = filter(None, (_moment(view, when) for when in flag.frames))
    return {
        "text": str(flag),
        "structure": flag.structure,
        "slices": [number - 1 for number in flag.slices],
        "moments": _places(view, [moment.key for moment in moments]),
    }


def describe_step(step: Step, view: View) -> dict[str, Any]:
    return {"words": step.words, "slices": list(step.slices), "moments": _places(view, step.frames)}


def _by_slice(view: View, structures: Sequence[str]) -> Iterator[dict[str, Any]]:
    """For each structure at ED and ES, what each slice adds to its volume, and the slices that may be wrong."""
    for name in structures:
        for moment in view.phases.values():
            unsure = [end["slice"] - 1 for end in moment.frame.unsure_ends if end["structure"] == name]
            volumes = [_short(volume) for volume in moment.frame.counted_by_slice(name) * moment.unit]
            if volumes and moment.record.slices > 1:
                [place] = _places(view, [moment.key])
                yield {"structure": name, "moment": place, "volumes": volumes, "unsure": sorted(set(unsure))}


def _long_axes(subject: Subject) -> list[list[int]]:
    """For each view, its frame at each moment."""
    views = (own for record in subject.records for own in record.long_axes)
    return [[own.frames_for(moment.record)[moment.place] for moment in subject.view.timeline] for own in views]


def _valves(view: View, valves: Sequence[Valve]) -> Iterator[dict[str, Any]]:
    """Each frame's planes, with their points where a reader set them."""
    for structure in VENTRICLES:
        planes = planes_through(structure, valves, view)
        for place, moment in enumerate(view.timeline):
            if (plane := planes.get(moment.key)) and plane.weight == 1:
                valve = moment.valve(structure)
                cut = {"height": list(map(_short, plane.height)), "apex": plane.apex, "points": valve and valve.points}
                yield {"structure": structure, "moment": place} | cut


def _made(result: Result) -> dict[str, Any] | None:
    if not result.made:
        return None
    weights = result.made.weights
    return result.made._asdict() | {"weights": weights and str(weights._replace(file=_file_name(weights.file)))}


def describe_changes(subject: Subject) -> dict[str, Any]:
    """All that an edit of another of the patient's visits can change."""
    headlines = {own.column for own in every_measurement(subject.view.structures) if own.headline}
    rows = [own for own in subject.changes if own.measurement in headlines]
    changes = rows and {
        "baseline": rows[0].baseline,
        "rows": [[own.measurement, *map(_short, (own.before, own.after, own.change))] for own in rows],
        "flags": list(dict.fromkeys(flag for own in rows for flag in own.flags)),
    }
    return {"flags": [_flag(flag, subject.view) for flag in subject.flags], "changes": changes or None}


def moved_scans(subject: Subject, folder: Folder) -> tuple[bool, ...]:
    return tuple(not folder.image_of(result) for result in subject.results)


def describe_subject(subject: Subject, moved: Sequence[bool]) -> dict[str, Any]:
    row, view, timeline = subject.row, subject.view, subject.view.timeline
    names, keys = [record.name for record in subject.records], [moment.key for moment in timeline]
    plotted = [name for name in VENTRICLES if name in view.structures] or view.structures
    return {
        "name": row["subject"],
        "values": {key: _short(value) for key, value in row.items() if isinstance(value, float)},
        **describe_changes(subject),
        **{key: row.get(key) for key in (*WORDS, *WHO_AND_WHEN)},
        "segments": [[*map(_short, segment[1:-1]), segment.reason] for segment in subject.segments],
        "revision": subject.revision,
        "undo": next((step.words for step in subject.read.done[-1:]), None),
        "redo": next((step.words for step in subject.read.undone[-1:]), None),
        "scans": [
            files | {"source": _file_name(result.source.place or ""), "moved": gone, "made": _made(result)}
            for result, files, gone in zip(subject.results, files_of(subject), moved, strict=True)
        ],
        "timeline": [[names.index(moment.key[0]), moment.place, moment.number] for moment in timeline],
        **{name: moment and keys.index(moment.key) for name, moment in (("ed", view.ed), ("es", view.es))},
        "beats": view.has_ventricle,
        "curves": {name: [_short(moment.volume(name) or 0) for moment in timeline] for name in plotted},
        "smooth": {"LV": [_short(subject.smooth_ml.get(key)) for key in keys]} if subject.smooth_ml else {},
        "reference": {own.measurement: [own.low, own.high] for own in subject.ranges},
        "bySlice": list(_by_slice(view, plotted)),
        "unit": "ml" if timeline[0].record.voxel_ml else "voxels",
        "slices": max(record.slices for record in subject.records),
        "corrected": _places(view, list(subject.corrected_frames)),
        "frameMs": frame_ms(view.curve),
        "baseFirst": view.apex_side > 0 if view.apex_side else None,
        "axisFrames": _long_axes(subject),
        "valves": list(_valves(view, [valve for record in subject.records for valve in record.valves])),
    }
