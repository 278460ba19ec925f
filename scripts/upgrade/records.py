"""A `NAME_record.json` of formats 1 to 4, which also held a scan's edits."""

import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..core.anatomy import Anatomy, Structures
from ..core.files import read_json
from ..core.flags import Flag, Kind, When
from ..core.weights import WeightsId
from ..measures.frames import Frame
from ..measures.record import LongAxis, Record
from ..study.result import Made, read_flag
from .walls import migrated_wall

_REWORDED = (Kind.NOT_SHORT_AXIS, Kind.MISSING, Kind.GAP, Kind.BROKEN_RING, Kind.PART_DROPPED, Kind.OTHER_WEIGHTS)


def _from_sentence(words: str) -> Flag:
    """Before format 4, a flag was stored as its words."""
    slices = re.search(r"\bslice (\d+(?:, \d+)*)", words)
    numbers = tuple(map(int, slices[1].split(", "))) if slices else ()
    structure = re.search(r": no (.+) (?:was found|in slice)", words)
    for kind in _REWORDED:
        flag = Flag(kind, structure[1] if structure else "", numbers)
        if str(flag) == words:
            return flag
    frame = re.search(r"\bframe (\d+)", words)
    return Flag(Kind.IN_WORDS, "", numbers, (When(None, int(frame[1])),) if frame else (), {"words": words})


def flags_of(stored: Mapping[str, Any]) -> tuple[Flag, ...]:
    return tuple(_from_sentence(flag) if isinstance(flag, str) else read_flag(flag) for flag in stored["flags"])


def read_as_format_4(path: Path) -> dict[str, Any]:
    stored = read_json(path)
    frames = [*stored["frames"], *stored.get("automatic_frames", ())]
    if stored["format_version"] < 3:  # a record had no anatomy, and said no more of edits than `corrected`
        stored = Anatomy.usual(Structures(stored["label_order"])).stored() | stored
        stored["edited"] = stored.get("corrected")
        for frame in frames:
            frame["unsure_ends"] = frame.get("doubtful_ends", [])
    if stored["format_version"] < 4:
        stored |= {"one_centre": True, "predicted": "fingerprint" in stored, "walls_pending": "superior" not in stored}
        for frame in frames:
            frame["wall"] = frame.get("wall") and migrated_wall(frame["wall"])
            frame["open_ends"] = [end | {"slenderness": None} for end in frame.get("open_ends", ())]
    return stored


def automatic_frames(stored: Mapping[str, Any]) -> list[dict[str, Any]]:
    return stored.get("automatic_frames") or stored["frames"]


def _known(stored: Mapping[str, Any], kind: type) -> dict[str, Any]:
    return {field.name: stored[field.name] for field in fields(kind) if field.name in stored}


def automatic_record(stored: Mapping[str, Any], name: str) -> Record:
    """With every slice counted whole."""
    frames = [Frame(**_known(frame | {"flags": flags_of(frame)}, Frame)) for frame in automatic_frames(stored)]
    parts = {
        **{key: stored[key] for key in ("subject", "facts")},
        "name": name,
        "anatomy": Anatomy.from_stored(stored),
        "frames": frames,
        "flags": flags_of(stored),
        "long_axes": tuple(LongAxis(**view) for view in stored.get("long_axes", ())),
        "automatic_frames": (),
        "valves": (),
    }
    return Record(**_known(stored, Record) | parts)


def weights_in(text: str | None) -> WeightsId | None:
    """From `FILE (DIGEST)`."""
    file, _, digest = (text or "").removesuffix(")").rpartition(" (")
    return WeightsId(file, digest) if text else None


def made_by(stored: Mapping[str, Any]) -> Made | None:
    if made := stored.get("made"):
        return Made(**made | {"weights": weights_in(made["weights"])})
    return Made(None, None, None) if stored["predicted"] else None
