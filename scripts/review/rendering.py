"""The page. It is the same offline and under `uavit review`."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader
from jinja2.utils import htmlsafe_json_dumps

from .. import __version__
from ..core.anatomy import ENCLOSED, HEART, PART_OF
from ..core.colours import hex_colours
from ..core.faults import Fault
from ..export.columns import meanings
from ..measures.table import every_measurement, has_heart
from ..study.folder import Folder
from ..study.log import MAIN
from ..study.subjects import Subject, Subjects, once_a_subject
from .describing import describe_fault, describe_subject, moved_scans
from .guard import Guard

SOURCES = Path(__file__).with_name("page")
LINKED = ("measurements.csv", "segments.csv", "volumes.csv", "changes.csv", "data_dictionary.csv", "methods.md")
OF_A_MEASUREMENT = ("column", "label", "unit", "decimals", "headline", "meaning")


def _json(content: object) -> str:
    return htmlsafe_json_dumps(content, ensure_ascii=False, separators=(",", ":"))


@once_a_subject
def _as_json(subject: Subject, moved: tuple[bool, ...]) -> str:
    return _json(describe_subject(subject, moved))


def _modules() -> dict[str, Any]:
    """An import map of the modules themselves: a page that is opened from a disk may import no file."""
    sources = {path.stem: base64.b64encode(path.read_bytes()).decode() for path in sorted(SOURCES.glob("*.js"))}
    return {"imports": {name: f"data:text/javascript;base64,{source}" for name, source in sources.items()}}


def render_page(folder: Folder, subjects: Subjects, faults: Sequence[Fault], guard: Guard | None = None) -> str:
    """With the `guard` of a server, it can edit. Only the main read links to the folder's tables, which are its own."""
    structures = subjects.structures or HEART
    cohort = {
        "editable": guard is not None,
        "server": guard and {"key": guard.key, "port": guard.port},
        "read": None if subjects.read == MAIN else subjects.read,
        "heart": has_heart(structures),
        "measurements": [{key: getattr(own, key) for key in OF_A_MEASUREMENT} for own in every_measurement(structures)],
        "meanings": meanings(structures),
        "colours": hex_colours(structures),
        "rangesFrom": "Kawel-Boehm et al., JCMR 2025" if folder.own_ranges() is None else "this lab's own table",
        "within": ENCLOSED | PART_OF,
        "faults": list(map(describe_fault, faults)),
        "links": [name for name in LINKED if subjects.read == MAIN and (folder.path / name).is_file()],
    }
    described = ",".join(_as_json(subject, moved_scans(subject, folder)) for subject in subjects.by_name.values())
    data = f'{{"subjects":[{described}],{_json(cohort)[1:]}'
    pages = Environment(loader=FileSystemLoader(SOURCES), autoescape=True, trim_blocks=True)
    page = pages.get_template("report.html").render(data=data, modules=_modules(), version=__version__)
    return page.encode(errors="replace").decode()
