"""`measurements.csv` and `report.html`."""

import logging
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from .. import __version__, parallel
from ..events import CaseEvents
from ..files import whole, write_csv
from ..measures.beat import Beat
from .pictures import COLOURS, TILE

log = logging.getLogger("uavit")

TABLE_FORMAT = 2
LABEL_NEXT = 5
_SIDES = ("lv", "rv")
_MAIN = [*(f"{s}_{name}" for s in _SIDES for name in ("edv_ml", "esv_ml", "sv_ml", "ef_percent")), "lv_mass_g"]
_OUTPUT = [f"{side}_co_l_min" for side in _SIDES]
COLUMNS = [
    *("subject", *_MAIN, "flags", "doubt", "ed_frame", "es_frame", "heart_rate_bpm", *_OUTPUT, "bsa_m2"),
    *(f"{name}_m2" for name in (*_MAIN, *_OUTPUT) if "percent" not in name),
    *(f"{name}_{end}" for name in _MAIN for end in ("low", "high")),
    *("format_version", "notes"),
]
_CURVE = {"left": 44, "top": 12, "width": 340, "height": 130}


def _curve(beat: Beat) -> dict[str, Any] | None:
    """The volume curves in the coordinates of their plot."""
    volumes = {name: [moment.volume(name) for moment in beat.curve] for name in ("LV", "RV")}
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


def _tabled(row: dict[str, Any]) -> dict[str, Any]:
    rounded = {key: round(value, 3 if key == "doubt" else 2) for key, value in row.items() if isinstance(value, float)}
    words = {key: "; ".join(row.get(key, ())) for key in ("flags", "notes")}
    return row | rounded | words | {"format_version": TABLE_FORMAT}


class ReportWriter:
    """Writes the table and the report for every subject in `folder`, and names the files that failed."""

    def __init__(self, folder: Any) -> None:
        self.folder = folder

    def attach(self, engine: Any) -> None:
        if parallel.rank() == 0:
            engine.add_event_handler(CaseEvents.ALL_READY, lambda: self.write(engine.state.faults))

    def write(self, faults: list[dict[str, Any]]) -> None:
        subjects = self.folder.subjects()
        rows = {row["subject"]: row for row in subjects.rows}
        for fault in (fault for fault in faults if fault["subject"]):
            row = rows.setdefault(fault["subject"], {"subject": fault["subject"], "flags": []})
            row["flags"].append(f"not read: {fault['cause']}")
        write_csv(self.folder.path / "measurements.csv", COLUMNS, map(_tabled, rows.values()))

        pages = Environment(
            loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        colours = {
            name: "#{:02x}{:02x}{:02x}".format(*rgb)
            for name, rgb in zip(("RV", "MYO", "LV"), COLOURS.values(), strict=True)
        }
        page = pages.get_template("report.html").stream(
            subjects=subjects,
            rows=subjects.rows,
            faults=faults,
            curve=_curve,
            colours=colours,
            tile=TILE,
            version=__version__,
        )
        with whole(self.folder.path / "report.html") as draft:
            page.dump(str(draft), encoding="utf-8", errors="replace")

        flagged = sum(bool(row["warnings"]) for row in subjects.rows)
        log.info("%d subjects, %d to check. Report: %s", len(subjects.rows), flagged, self.folder.path / "report.html")
        doubtful = sorted((row for row in subjects.rows if row["doubt"]), key=lambda row: -row["doubt"])
        if len(doubtful) > 1:
            log.info(
                "To label next, most uncertain first: %s", ", ".join(row["subject"] for row in doubtful[:LABEL_NEXT])
            )
