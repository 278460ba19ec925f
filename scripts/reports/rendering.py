"""The page, and what it is told of the subjects. It is the same offline and under `uavit review`."""

import base64
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader
from jinja2.utils import htmlsafe_json_dumps

from .. import __version__
from ..anatomy import ENCLOSED, HEART, PART_OF, VENTRICLES
from ..colours import hex_colours
from ..faults import Fault
from ..flags import Flag
from ..measures.beat import frame_ms
from ..measures.table import every_measurement, has_heart
from ..measures.view import View
from ..results.folder import ResultFolder
from ..results.subjects import Subject, Subjects, once_a_subject
from ..scans.formats.opened import IDENTIFIERS
from .views import view_files

SOURCES = Path(__file__).with_name("page")


def _flag(flag: Flag, view: View) -> dict[str, Any]:
    """With its first slice and its last frame, as places from 0 in the stack and in the timeline."""
    moment = None
    if flag.frames:
        by_number = {moment.number: moment for moment in view.timeline}
        moment = view.phases.get(flag.frames[-1]) or by_number.get(flag.frames[-1].number)
    place = moment and [own.key for own in view.timeline].index(moment.key)
    return {"text": str(flag), "slice": flag.slices[0] - 1 if flag.slices else None, "moment": place}


def _base_is_first(view: View) -> bool | None:
    """The base is the end of the LV's wider half."""
    areas = np.trim_zeros(np.array((view.ed or view.curve[0]).frame.slice_voxels.get("LV", [])))
    half = len(areas) // 2
    return bool(areas[:half].sum() >= areas[-half:].sum()) if half else None


@once_a_subject
def views_of(subject: Subject) -> list[dict[str, str]]:
    return [view_files(record) for record in subject.records]


def _moved(subject: Subject, folder: ResultFolder) -> tuple[bool, ...]:
    return tuple(not folder.image_of(record) for record in subject.records)


def describe_subject(subject: Subject, folder: ResultFolder) -> dict[str, Any]:
    return _describe(subject, _moved(subject, folder))


@once_a_subject
def _as_json(subject: Subject, moved: tuple[bool, ...]) -> str:
    return _json(_describe(subject, moved))


def _json(content: object) -> str:
    return htmlsafe_json_dumps(content, ensure_ascii=False, separators=(",", ":"))


def _describe(subject: Subject, moved: tuple[bool, ...]) -> dict[str, Any]:
    row, view, timeline = subject.row, subject.view, subject.view.timeline
    names, keys = [record.name for record in subject.records], [moment.key for moment in timeline]
    plotted = [name for name in view.structures if name in VENTRICLES] or view.structures
    return {
        "name": row["subject"],
        "values": {key: float(f"{value:.6g}") for key, value in row.items() if isinstance(value, float)},
        "flags": [_flag(flag, view) for flag in subject.flags],
        **{key: row[key] for key in ("notes", "edited", "accepted", *IDENTIFIERS)},
        "segments": [[*(x and round(x, 1) for x in segment[1:-1]), segment.reason] for segment in subject.segments],
        "revision": subject.revision,
        "lastEdit": subject.last_edit,
        "scans": [
            views | {"source": record.scan, "moved": gone, "made": record.made and record.made.stored()}
            for record, views, gone in zip(subject.records, views_of(subject), moved, strict=True)
        ],
        "timeline": [[names.index(moment.key[0]), moment.place, moment.number] for moment in timeline],
        **{name: moment and keys.index(moment.key) for name, moment in (("ed", view.ed), ("es", view.es))},
        "beats": view.has_ventricle,
        "curves": {name: [round(moment.volume(name) or 0, 2) for moment in timeline] for name in plotted},
        "unit": "ml" if timeline[0].record.voxel_ml else "voxels",
        "shares": [moment.frame.shares for moment in timeline],
        "frameMs": frame_ms(view.curve),
        "baseFirst": _base_is_first(view),
    }


def _modules() -> dict[str, Any]:
    """An import map of the modules themselves: a page that is opened from a disk may import no file."""
    sources = {path.stem: base64.b64encode(path.read_bytes()).decode() for path in sorted(SOURCES.glob("*.js"))}
    return {"imports": {name: f"data:text/javascript;base64,{source}" for name, source in sources.items()}}


def render_page(folder: ResultFolder, subjects: Subjects, faults: Sequence[Fault], editable: bool = False) -> str:
    structures = subjects.structures or HEART
    measurements = [
        {key: value for key, value in asdict(m).items() if key in ("column", "label", "unit", "decimals", "headline")}
        for m in every_measurement(structures)
    ]
    cohort = {
        "editable": editable,
        "heart": has_heart(structures),
        "measurements": measurements,
        "colours": hex_colours(structures),
        "within": ENCLOSED | PART_OF,
        "faults": [str(fault) for fault in faults],
    }
    described = ",".join(_as_json(subject, _moved(subject, folder)) for subject in subjects.by_name.values())
    data = f'{{"subjects":[{described}],{_json(cohort)[1:]}'
    pages = Environment(loader=FileSystemLoader(SOURCES), autoescape=True, trim_blocks=True)
    page = pages.get_template("report.html").render(data=data, modules=_modules(), version=__version__)
    return page.encode(errors="replace").decode()
