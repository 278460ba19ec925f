"""Every column of a results folder's tables. The tables, their data dictionary and the page's help all follow it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..measures.table import Measurement, from_contours, from_facts, from_masks, from_valves, has_heart


class Column(NamedTuple):
    name: str
    meaning: str
    method: str
    type: Literal["text", "number", "integer"] = "text"
    unit: str = ""


def _value(measurement: Measurement) -> Column:
    return Column(measurement.column, measurement.meaning, measurement.method, "number", measurement.unit)


def _bounds(measurement: Measurement) -> list[Column]:
    method = "Nine intervals in ten should hold the value from an expert's mask. `calibration` says for which site."
    return [
        Column(
            f"{measurement.column}_{end}",
            f"The {words} end of the 90% interval of {measurement.label}. Empty for a mask that a person changed.",
            method,
            "number",
            measurement.unit,
        )
        for end, words in (("low", "lower"), ("high", "upper"))
    ]


_STATED = "From DICOM or Info.cfg."
_SUBJECT = Column("subject", "One person on one occasion.", "Named after its files or folder, or by a pseudonym.")
_TO_CHECK = (
    Column(
        "flags", "Reasons to check the subject, the most urgent first.", "Rules on the scan, the mask and its values."
    ),
    Column(
        "doubt",
        "How unsure the network is of its mask: 0 is sure, and 1 is a structure that it did not find.",
        "A structure's sum of p(1 - p) over its number of voxels, averaged over structures, in the worse of ED and ES.",
        "number",
    ),
)
_FRAMES = tuple(
    Column(
        f"{phase.lower()}_frame",
        f"The frame of {words} ({phase}), counted from 1. Empty if its file is only named {phase}.",
        f"As a reader, Info.cfg or the files' names give it, or else the frame with the {size} left ventricle.",
        "integer",
    )
    for phase, words, size in (("ED", "end-diastole", "largest"), ("ES", "end-systole", "smallest"))
)
_STATE = (
    Column(
        "format_version", "The version of this table's layout.", "Later versions add columns at the end.", "integer"
    ),
    Column("notes", "Why a value is missing, and findings that need no action.", "Rules on the scan and the mask."),
    Column("edited", "What a reader corrected. Empty if the values are the automatic ones.", "From the review."),
    Column("accepted", "When a reader accepted the result as it now is.", "From the review."),
)
_ORIGIN = (
    Column("patient_id", "The patient's id. Empty in a shared copy.", "From DICOM."),
    Column("study_date", "The date of the scan, as year-month-day. Empty in a shared copy.", "From DICOM."),
    Column("series", "The numbers and descriptions of the series. Empty in a shared copy.", "From DICOM."),
    Column("model", "The weights that drew the mask. Empty for a mask from elsewhere.", "The start of their SHA-256."),
)
_STUDY = (
    Column("reader", "Who reviewed the subject.", "As given with --reader."),
    Column("excluded", "Why a reader left the subject out of the study. Empty if it is in.", "From the review."),
    Column(
        "calibration",
        "Whose patients the intervals were fitted to: a site's, the weights' own, the initial weights', or none.",
        "Stored with the weights, by uavit calibrate or by training.",
    ),
    Column("precision", "The arithmetic that the network ran in: fp32, bf16 or fp16.", "Recorded when it ran."),
)
_LONG_AXIS = Column("long_axis_views", "The long-axis cines found: 2ch, 3ch, 4ch or other.", "Named by their geometry.")

_WHO_AND_WHEN = (
    Column("patient", "The person, the same in all their visits.", "DICOM's id, or else the name of their folder."),
    Column(
        "visit",
        "Which of the patient's visits, from 1. Empty if nothing orders them.",
        "By date, or else by name.",
        "integer",
    ),
    Column("days_from_first", "The time since the patient's first visit.", "From the dates.", "integer", "days"),
    Column("sex", "F, M or O.", _STATED),
    Column("age_years", "The age at the scan. A shared copy gives any over 89 as 90.", _STATED, "number", "years"),
    Column("height_cm", "The patient's height.", _STATED, "number", "cm"),
    Column("weight_kg", "The patient's weight.", _STATED, "number", "kg"),
    Column("group", "The patient's group in the study.", "From Info.cfg."),
)
_OUTSIDE_REFERENCE = Column(
    "outside_reference",
    "The columns whose values lie outside the normal range for the sex. Empty too with no sex, or under 18 years.",
    "By the shipped ranges (Kawel-Boehm et al., 2025), or by those that were given with --reference.",
)
_READ = Column(
    "read", "One sequence of edits on the automatic result. main is that of measurements.csv.", "As given with --read."
)
_AS_MEASURED = "In the measurement's own unit. Its 90% interval is about another reader, and cannot judge a change."
_CHANGES = (
    _WHO_AND_WHEN[0],
    Column(
        "baseline", "The subject that is the patient's first visit.", "The first that has numbers and is not excluded."
    ),
    _SUBJECT._replace(meaning="The subject that is a later visit."),
    Column("measurement", "A column of measurements.csv.", "Each that both visits have."),
    Column("before", "Its value at the first visit.", _AS_MEASURED, "number"),
    Column("after", "Its value at the later visit.", _AS_MEASURED, "number"),
    Column("change", "After minus before.", _AS_MEASURED, "number"),
    Column(
        "flags",
        "Reasons why the change may not be the heart's.",
        "A doubtful end slice, other weights, or one visit alone corrected.",
    ),
)

_THICKNESS = "The mean distance from endocardium to epicardium within the slices."
_SEGMENTS = (
    _SUBJECT,
    Column("segment", "A segment of the left ventricle's wall, from 1 to 16.", "The AHA's model.", "integer"),
    Column("thickness_ed_mm", "The wall's thickness at end-diastole.", _THICKNESS, "number", "mm"),
    Column("thickness_es_mm", "The wall's thickness at end-systole.", _THICKNESS, "number", "mm"),
    Column(
        "thickening_percent",
        "How much the wall thickens in a beat.",
        "100 x (ES - ED) / ED, of the part of the wall that both frames show.",
        "number",
        "%",
    ),
    Column("reason", "Why a value of this segment is missing.", "Rules on how much of the wall is seen."),
)
_VOLUMES = (
    _SUBJECT,
    Column("frame", "The frame, counted from 1. Empty if its file is only named ED or ES.", "In time.", "integer"),
    Column("time_ms", "The time since the first frame.", "From DICOM, the NIfTI header or Info.cfg.", "number", "ms"),
    Column("lv_ml", "The blood in the left ventricle in this frame.", "As for lv_edv_ml.", "number", "ml"),
    Column("rv_ml", "The blood in the right ventricle in this frame.", "As for rv_edv_ml.", "number", "ml"),
    Column("phase", "ED or ES, in the two frames that are measured.", "As for ed_frame and es_frame."),
    Column(
        "lv_smooth_ml",
        "The smooth curve through lv_ml that the peak rates come from.",
        "Fitted to one beat of 10 frames or more, with the valve moving evenly through the slices.",
        "number",
        "ml",
    ),
)


def table_columns(structures: Sequence[str]) -> dict[str, tuple[Column, ...]]:
    """By the name of each table. New columns come last, for programs that go by their places."""
    heart, measured = has_heart(structures), from_masks(structures)
    measurements = (
        _SUBJECT,
        *map(_value, measured),
        *_TO_CHECK,
        *(_FRAMES if heart else ()),
        *map(_value, from_facts(structures)),
        *(bound for measurement in measured for bound in _bounds(measurement)),
        *_STATE,
        *map(_value, from_contours(structures)),
        *_ORIGIN,
        *_STUDY,
        *([_LONG_AXIS] if heart else ()),
        *map(_value, from_valves(structures)),
        *_WHO_AND_WHEN,
        *([_OUTSIDE_REFERENCE] if heart else ()),
    )
    of_heart = {"segments.csv": _SEGMENTS, "volumes.csv": _VOLUMES} if heart else {}
    reads = (_SUBJECT, _READ, *measurements[1:])
    return {"measurements.csv": measurements, **of_heart, "changes.csv": _CHANGES, "reads.csv": reads}


def meanings(structures: Sequence[str]) -> dict[str, str]:
    """What each column of any table means, in plain words."""
    return {column.name: column.meaning for columns in table_columns(structures).values() for column in columns}
