"""What an anonymous record keeps. Whatever is not listed here is left out, so a new field is private until it is."""

import re
from dataclasses import replace

from ..core.faults import Fault
from ..core.flags import Flag
from ..core.weights import WeightsId
from ..measures.record import Calibration, Made, Record, SourceState
from ..scans.anonymous import open_facts

WITHHELD = "(withheld)"  # an anonymous record's `scan`

# Numbers, uavit's own words, the structures' names, and digests of the voxels that lie beside the record anyway.
OPEN_FIELDS = (
    *("anatomy", "frames", "automatic_frames", "slices", "voxel_ml", "phase", "superior", "grid", "thumbnail"),
    *("walls_pending", "one_centre", "without_scan", "scan_digest", "mask_digest", "predicted"),
    *("edited", "whole", "long_axes", "valves", "planes"),
)
# The fields of a scan's flags that hold no text of a user's or a scanner's.
OWN_WORDS = {"where", "which", "cause", "others", "images"}


def _open_value(key: str, value: object) -> object:
    if key in OWN_WORDS or isinstance(value, int | float):
        return value
    if key == "words":  # of the sentences that earlier releases stored, one names a scan
        return re.sub(r"(?s)(?<=^its scan is now ).*(?=, which has)", WITHHELD, str(value))
    numbers = re.match(r"\d+(?:[,-] ?\d+)*", str(value)) if key == "series" else None  # without their description
    return numbers[0] if numbers else WITHHELD


def _open_flags(flags: tuple[Flag, ...]) -> tuple[Flag, ...]:
    return tuple(replace(x, values={key: _open_value(key, value) for key, value in x.values.items()}) for x in flags)


def _open_calibration(calibration: Calibration | None) -> Calibration | None:
    """A site goes by the name of a folder."""
    if calibration and "site" in calibration:
        return calibration | {"site": calibration["site"] | {"name": WITHHELD}}
    return calibration


def anonymous_fault(pseudonym: str | None) -> Fault:
    """Its words name the subject, as faults with the same words count as one."""
    return Fault(pseudonym or "", "a file could not be read; the messages of uavit segment name it", pseudonym)


def anonymous_record(record: Record, name: str, subject: str) -> Record:
    source, made = record.source, record.made
    return Record(
        **{field: getattr(record, field) for field in OPEN_FIELDS},
        name=name,
        subject=subject,
        scan=WITHHELD,
        calibration=_open_calibration(record.calibration),
        facts=open_facts(record.facts),
        flags=_open_flags(record.flags),
        source=source and SourceState(source.geometry, open_facts(source.facts), None, _open_flags(source.flags)),
        made=made
        and Made(WITHHELD, made.weights and WeightsId(WITHHELD, made.weights.digest), made.uavit, made.precision),
    )


def kept_anonymous(record: Record) -> Record:
    """A record as a folder keeps it. An anonymous one also has the digests by which a rerun skips it."""
    if record.scan != WITHHELD:
        return record
    bare = anonymous_record(record, record.name, record.subject)
    return replace(
        bare,
        source=bare.source and record.source and replace(bare.source, stamp=record.source.stamp),
        **{field: getattr(record, field) for field in ("fingerprint", "long_axes_stamp", "mask_file", "pictures")},
    )
