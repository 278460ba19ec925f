"""What a shared result and its log keep. Whatever is not listed here is left out, so a new field is private."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ..core.faults import Fault
from ..core.flags import Flag
from ..core.weights import WeightsId
from ..measures.record import Calibration, Record
from ..scans.anonymous import open_facts
from ..study.log import MAIN, Step
from ..study.result import Made, Result, Source
from .keys import Key

WITHHELD = "(withheld)"
UNDATED = "yes"  # an acceptance's date

# Of a record: numbers, uavit's own words, the structures' names, and digests of the voxels that lie beside it anyway.
OPEN_FIELDS = (
    *("anatomy", "frames", "slices", "voxel_ml", "phase", "superior", "grid", "thumbnail", "long_axes"),
    *("one_centre", "extremes"),
)
# Of a step. Its words are only uavit's own and the names of structures.
OPEN_OF_A_STEP = ("kind", "words", "masks", "uncut", "frames", "slices", "every_frame", "replaced")
OPEN_DECISIONS = ("phases", "valves", "settled")
# The fields of a scan's flags that hold no text of a user's or a scanner's.
OWN_WORDS = {"where", "which", "cause", "others", "images"}
ON_REQUEST = ("sex", "age_years", "group")  # among the facts
OLDEST = 90  # so few are older than 89 that an age could tell who


def _open_value(key: str, value: object) -> object:
    if key in OWN_WORDS or isinstance(value, int | float):
        return value
    if key == "words":  # of the flags that are whole sentences, one names a scan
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


def anonymous_record(record: Record, name: str, subject: str, keep: Collection[str] = ()) -> Record:
    """`keep` are those of `ON_REQUEST` that may leave too."""
    kept: Any = {key: value for key, value in record.facts.items() if key in keep}
    if kept.get("age_years", 0) > OLDEST - 1:
        kept["age_years"] = float(OLDEST)
    return Record(
        **{field: getattr(record, field) for field in OPEN_FIELDS},
        name=name,
        subject=subject,
        calibration=_open_calibration(record.calibration),
        facts=open_facts(record.facts) | kept,
        flags=_open_flags(record.flags),
    )


def anonymous_result(result: Result, name: str, subject: str, keep: Collection[str] = ()) -> Result:
    made = result.made
    return Result(
        anonymous_record(result.record, name, subject, keep),
        Source(digest=result.source.digest, geometry=result.source.geometry),
        made and Made(WITHHELD, made.weights and WeightsId(WITHHELD, made.weights.digest), made.uavit, made.precision),
        anonymous=True,
        corrected_before=result.corrected_before,
    )


def anonymous_step(step: Step, names: Mapping[str, str], key: Key) -> Step:
    """`names` are the scans' new ones. A read may be named after its reader."""
    step = step.renamed(names)
    decides = {name: value for name, value in step.decides.items() if name in OPEN_DECISIONS}
    if "acceptance" in step.decides:
        decides["acceptance"] = (acceptance := step.decides["acceptance"]) and acceptance | {"date": UNDATED}
    if "excluded" in step.decides:
        decides["excluded"] = step.decides["excluded"] and WITHHELD
    return Step(
        **{field: getattr(step, field) for field in OPEN_OF_A_STEP},
        read=step.read if step.read in (MAIN, None) else f"read_{key.digest('read', step.read)[:6]}",
        reader=step.reader and f"reader_{key.digest('reader', step.reader)[:6]}",
        decides=decides,
    )
