"""`measurements.csv` and `report.html`."""

import logging
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from .. import __version__, parallel
from ..anatomy import HEART, VENTRICLES
from ..events import CaseEvents
from ..files import atomic_write, write_csv
from ..measures.beat import Beat
from ..measures.table import from_facts, from_masks, has_heart
from ..results.table import columns, table_rows
from .pictures import TILE, hex_colours

log = logging.getLogger("uavit")

MOST_DOUBTED = 5
_CURVE = {"left": 44, "top": 12, "width": 340, "height": 130}


def _curve(beat: Beat) -> dict[str, Any] | None:
    """The volume curves in the coordinates of their plot."""
    volumes = {name: [moment.volume(name) for moment in beat.curve] for name in VENTRICLES}
    largest = max((volume for series in volumes.values() for volume in series if volume), default=0)
    if len(beat.curve) < 2 or not largest:
        return None
    top = 50 * (largest // 50 + 1)
    xs = [round(_CURVE["left"] + _CURVE["width"] * (n + 0.5) / len(beat.curve), 1) for n in range(len(beat.curve))]
    points = {
        name: [
            (x, round(_CURVE["top"] + _CURVE["height"] * (1 - volume / top), 1))
            for x, volume in zip(xs, series, strict=True)
            if volume
        ]
        for name, series in volumes.items()
    }
    numbers = [moment.number for moment in beat.curve]
    marks = [
        (name, xs[numbers.index(m.number)])
        for name, m in (("ED", beat.ed), ("ES", beat.es))
        if m and m.number and m.number in numbers
    ]
    unit = "ml" if beat.curve[0].record["voxel_ml"] else "voxels"
    return _CURVE | {"points": points, "marks": marks, "most": int(top), "unit": unit}


class ReportWriter:
    """Writes the table and the report for every subject in `folder`, and names the files that failed."""

    def __init__(self, folder: Any) -> None:
        self.folder = folder

    def attach(self, engine: Any) -> None:
        if parallel.rank() == 0:
            engine.add_event_handler(CaseEvents.ALL_READY, lambda: self.write(engine.state.faults))

    def write(self, faults: list[dict[str, Any]]) -> None:
        subjects = self.folder.subjects()
        structures = subjects.structures or HEART
        write_csv(self.folder.path / "measurements.csv", columns(structures), table_rows(subjects, faults))

        pages = Environment(
            loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        measurements = [*from_masks(structures), *from_facts(structures)]
        page = pages.get_template("report.html").stream(
            subjects=subjects,
            rows=subjects.rows,
            faults=faults,
            curve=_curve,
            title="Heart measurements" if has_heart(structures) else "Measurements",
            columns=[m for m in measurements if m.headline and any(m.column in row for row in subjects.rows)],
            further=[measurement for measurement in measurements if not measurement.headline],
            colours=hex_colours(structures),
            tile=TILE,
            version=__version__,
        )
        with atomic_write(self.folder.path / "report.html") as draft:
            page.dump(str(draft), encoding="utf-8", errors="replace")

        flagged = sum(bool(row["warnings"]) for row in subjects.rows)
        log.info("%d subjects, %d to check. Report: %s", len(subjects.rows), flagged, self.folder.path / "report.html")
        doubted = sorted((row for row in subjects.rows if row["doubt"]), key=lambda row: -row["doubt"])
        if len(doubted) > 1:
            log.info("Most uncertain first: %s", ", ".join(row["subject"] for row in doubted[:MOST_DOUBTED]))
