"""What is kept of a scan that may not say whose it is. Whatever is not listed here is left out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from .formats.opened import Facts
from .grid import Grid

# Those that measurements and labels depend on.
OPEN_FACTS = {
    *("ed_frame", "es_frame", "frame_ms", "beat_share", "heart_rate_bpm", "height_cm", "weight_kg"),
    *("typed_heart_rate_bpm", "rr_interval_ms", "labelled_slices", "unlabelled"),
}
GEOMETRY = (
    *("dim", "dim_info", "pixdim", "xyzt_units", "datatype", "bitpix", "intent_code"),
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)


def open_facts(facts: Mapping[str, Any]) -> Facts:
    return cast(Facts, {key: value for key, value in facts.items() if key in OPEN_FACTS})


def bare_grid(grid: Grid) -> Grid:
    """In a new header: converters leave names and times in its text, its spare fields and its extensions."""
    header = type(grid.header)()
    for field in GEOMETRY:
        header[field] = grid.header[field]
    return replace(grid, header=header)
