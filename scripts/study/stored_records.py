"""A record as JSON. Nothing outside this module knows of the earlier formats."""

import math
import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..core.anatomy import Anatomy, Structures
from ..core.faults import InputError
from ..core.files import read_json, versioned
from ..core.flags import Flag, Kind, When
from ..core.weights import WeightsId
from ..export.anonymous import kept_anonymous
from ..measures.frames import Frame
from ..measures.record import LongAxis, Made, Plane, Record, SourceState, Valve
from ..upgrade.walls import migrated_wall

RECORD_FORMAT = 4
RECORD_ENDING = "_record.json"
_NUMERIC_FACTS = ("heart_rate_bpm", "height_cm", "weight_kg", "frame_ms", "beat_share")
_OF_LONG_AXIS = {"long_axes": LongAxis, "valves": Valve, "planes": Plane}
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


def _flag(stored: Mapping[str, Any] | str) -> Flag:
    if isinstance(stored, str):
        return _from_sentence(stored)
    frames = tuple(When(*frame) for frame in stored["frames"])
    return Flag(Kind[stored["kind"]], stored["structure"], tuple(stored["slices"]), frames, stored["values"])


def _known(stored: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """The keys that are fields of a dataclass, with the flags among them read."""
    known = {field.name: stored[field.name] for field in fields(kind) if field.name in stored}
    return known | {"flags": tuple(map(_flag, stored["flags"]))}


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    frames = [*stored["frames"], *stored.get("automatic_frames", ())]
    if stored["format_version"] < 3:  # a record had no anatomy, and said no more of edits than `corrected`
        stored = Anatomy.usual(Structures(stored["label_order"])).stored() | stored
        if stored.get("corrected"):
            stored["edited"] = ["corrected mask"]
        for frame in frames:
            frame["unsure_ends"] = frame.get("doubtful_ends", [])
    if stored["format_version"] < 4:
        stored |= {"one_centre": True, "predicted": "fingerprint" in stored, "walls_pending": "superior" not in stored}
        for frame in frames:
            frame["wall"] = frame.get("wall") and migrated_wall(frame["wall"])
            frame["open_ends"] = [end | {"slenderness": None} for end in frame.get("open_ends", ())]
    return stored


def _record(stored: Mapping[str, Any]) -> Record:
    known = _known(stored, Record) | {key: stored[key] for key in ("subject", "scan", "facts")}
    for key in known.keys() & {"frames", "automatic_frames"}:
        known[key] = [Frame(**_known(frame, Frame)) for frame in known[key]]
    for key, kind in _OF_LONG_AXIS.items():
        known[key] = tuple(kind(**own) for own in stored.get(key, ()))
    if stored.get("source"):
        known["source"] = SourceState(**_known(stored["source"], SourceState))
    if stored.get("made"):
        known["made"] = Made(**stored["made"] | {"weights": WeightsId.parse(stored["made"]["weights"])})
    return Record(anatomy=Anatomy.from_stored(stored), **known)


def _is_whole(record: Record) -> bool:
    """Whether what the tables are made of has the types that they need."""
    frames = [*record.frames, *record.automatic_frames]
    by_slice: list[Any] = [own for frame in frames for own in (*frame.slice_voxels.values(), *frame.shares.values())]
    numbers: list[Any] = [
        *(record.slices, record.voxel_ml or 0, *(frame.doubt or 0 for frame in frames)),
        *(record.facts.get(key) or 0 for key in _NUMERIC_FACTS),
        *(count for frame in frames for count in (*frame.voxels.values(), *(frame.unsure_voxels or {}).values())),
        *(number for own in by_slice for number in own),
    ]
    return (
        bool(record.frames and frames[0].voxels)
        and all(frame.voxels.keys() == frames[0].voxels.keys() for frame in frames)
        and all(isinstance(text, str) for text in (record.subject, record.scan, *record.edited))
        and all(len(own) == record.slices for own in by_slice)
        and math.isfinite(math.fsum(numbers))
    )


def read_record(path: Path) -> Record:
    stored = versioned(read_json(path), path, "record", RECORD_FORMAT)
    try:
        if _is_whole(record := _record(_migrated(stored))):
            return kept_anonymous(record)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        pass
    raise InputError(f"{path}: not a whole record")


def _as_json(part: Record | Frame | SourceState) -> dict[str, Any]:
    return vars(part) | {"flags": [vars(flag) | {"kind": flag.kind.name} for flag in part.flags]}


def stored_record(record: Record) -> dict[str, Any]:
    """Without its name, which is its file's: a record may be renamed with its masks."""
    stored = {"format_version": RECORD_FORMAT} | _as_json(record) | record.anatomy.stored()
    del stored["name"], stored["anatomy"]
    if not record.pictures:
        del stored["pictures"]
    return stored | {
        "frames": list(map(_as_json, record.frames)),
        "automatic_frames": list(map(_as_json, record.automatic_frames)),
        "long_axes": list(map(vars, record.long_axes)),
        "valves": list(map(vars, record.valves)),
        "planes": list(map(vars, record.planes)),
        "source": record.source and _as_json(record.source),
        "made": record.made and record.made.stored(),
    }
