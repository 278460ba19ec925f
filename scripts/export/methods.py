"""`methods.md`: a paragraph for a paper, written from what happened in a results folder. It names nobody."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from .. import __version__
from ..core.anatomy import HEART, VENTRICLES
from ..measures.agreement import agreement_of
from ..measures.record import Record
from ..measures.table import INDEXED, TISSUE_G_PER_ML, from_masks
from ..study.subjects import Subject, Subjects, accepted_in_both, automatic_row, is_automatic

# By their digests. Any other weights may have learnt other conventions.
RELEASED_WEIGHTS = {"80a5f50d70f7c1d6", "f19f5370eb982e22", "8606eca1dc1a6725"}

_PREFACE = (
    "# Methods\n\nuavit writes this file again after every change, so edit a copy. Add what it cannot know: "
    "the scanner, the sequence, and the readers' experience.\n\n"
)
_CONVENTIONS = (
    "were released with uavit and follow the labels of ACDC (Bernard et al., 2018): papillary muscles and trabeculae "
    "count as blood pool, and the septum as the left ventricle's myocardium."
)


class _Drawing(NamedTuple):
    """What drew a mask."""

    version: str | None = None
    digest: str | None = None
    precision: str | None = None


def _count(number: int, noun: str = "subject") -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _measured(subject: Subject) -> Record:
    return next(iter(subject.view.phases.values())).record


def _drawing(subject: Subject) -> _Drawing | None:
    made = subject.result_of(_measured(subject)).made
    return made and _Drawing(made.uavit, made.weights and made.weights.digest, made.precision)


def _segmentation(subjects: Sequence[Subject], structures: Sequence[str]) -> Iterator[str]:
    words = {"LV": "the left ventricle (LV)", "RV": "the right ventricle (RV)", "MYO": "the LV's myocardium"}
    *others, last = [*(words[x] for x in words if x in structures), *(x for x in structures if x not in words)]
    listed = f"{', '.join(others)} and {last}" if others else last
    yield f"Masks of {listed} were measured with uavit {__version__}."
    drawings = Counter(map(_drawing, subjects))
    for drawing, count in drawings.most_common():
        if drawing is None:
            yield f"The masks of {_count(count)} were made outside uavit."
            continue
        program = f"uavit {drawing.version}" if drawing.version else "an earlier uavit"
        weights = f"the weights sha256:{drawing.digest}" if drawing.digest else "weights that it did not record"
        precision = f", in {drawing.precision}" if drawing.precision else ""
        yield f"The masks of {_count(count)} were drawn automatically by {program}, with {weights}{precision}."
    digests = {drawing.digest for drawing in drawings if drawing and drawing.digest}
    for digest in sorted(digests):
        weights = f"The weights sha256:{digest}" if len(drawings) > 1 else "These weights"
        own = "follow the conventions of the labels that they were trained on."
        yield f"{weights} {_CONVENTIONS if digest in RELEASED_WEIGHTS else own}"


def _measuring(subjects: Sequence[Subject]) -> Iterator[str]:
    def any_has(*columns: str) -> bool:
        return any(subject.row.get(column) is not None for subject in subjects for column in columns)

    measured = [list(subject.view.phases.values()) for subject in subjects]
    yield "Volumes are sums over the slices of the masks' voxels."
    if cut := sum(any(moment.valve(name) for moment in moments for name in VENTRICLES) for moments in measured):
        yield f"In {_count(cut)}, volumes were cut at a valve plane that a reader set."
    if any(subject.view.ed and subject.view.es for subject in subjects):
        yield (
            "End-diastole and end-systole were the frames of the largest and the smallest LV, "
            "unless the data or a reader named them. Function was measured only on one whole heartbeat."
        )
    if any_has("lv_mass_g"):
        yield f"LV mass is the myocardium's volume times {TISSUE_G_PER_ML} g/ml."
    if any_has(*(measurement.column for measurement in INDEXED)):
        yield "Indices use Mosteller's body surface area."
    if any_has("lv_gcs_percent", "lv_grs_percent"):
        yield "Strain comes from the contours, without feature tracking."


def _calibrated(record: Record) -> str:
    calibration = record.calibration
    if calibration and (site := calibration.get("site")):
        reference = "labels" if site["reference"] == "labels" else "corrected masks, which start from uavit's own,"
        return (
            f"were calibrated on the {reference} of {_count(site['patients'], 'patient')} of one site, as Student's t "
            "prediction intervals. They carry that site's bias, and the values were not corrected for it."
        )
    if not calibration or not calibration["widths"]:
        return "were not calibrated, and may hold less often."
    whose = "the weights that these were trained from" if calibration.get("inherited") else "the weights"
    is_widened = HEART.among(record.anatomy.learnt) and not record.one_centre
    centres = ", and widened for the differences between centres" if is_widened else ""
    patients = _count(calibration["patients"], "validation patient")
    return f"were calibrated by split conformal prediction on {patients} of {whose}{centres}."


def _intervals(subjects: Sequence[Subject]) -> Iterator[str]:
    kinds = Counter(_calibrated(record) for record in map(_measured, filter(_drawing, subjects)))
    for words, count in kinds.most_common():
        whose = "" if count == len(subjects) else f" of {_count(count)}"
        yield f"The 90% intervals{whose} {words}"
    if kinds and any(subject.row["edited"] or not _drawing(subject) for subject in subjects):
        yield "A value from a mask that a person drew or corrected has no interval."


def _were(number: int) -> str:
    return {0: "none was", 1: "1 was"}.get(number, f"{number} were")


def _review(subjects: Sequence[Subject], unread: int) -> Iterator[str]:
    def count(column: str) -> int:
        return sum(bool(subject.row[column]) for subject in subjects)

    if unread:
        yield f"Of {_count(len(subjects) + unread)}, {_were(len(subjects))} read and measured."
    else:
        yield f"{_count(len(subjects))} {'were' if subjects[1:] else 'was'} read and measured."
    corrected = [subject for subject in subjects if subject.row["edited"]]
    cleared = sum(bool((automatic_row(x) or x.row)["flags"]) - bool(x.row["flags"]) for x in corrected)
    now = f" ({count('flags')} after the corrections)" if cleared else ""
    readers = {name for subject in subjects for name in (subject.row["reader"] or "").split("; ") if name}
    by = f" by {_count(len(readers), 'named reader')}" if readers else ""
    yield f"Of these, {_were(count('flags') + cleared)} flagged for checking{now}."
    decisions = f"{_were(len(corrected))} corrected, {_were(count('accepted'))} accepted"
    yield f"In review{by}, {decisions} and {_were(count('excluded'))} excluded."
    if count("excluded"):
        yield f"That leaves {_count(len(subjects) - count('excluded'))}."


def _second_reads(reads: Mapping[str, Subjects]) -> Iterator[str]:
    for first, second in combinations(reads.values(), 2):
        if pairs := accepted_in_both(first, second):
            same = sum(all(map(is_automatic, pair)) for pair in pairs)
            yield (
                f"Of {_count(len(pairs))}, two reads were accepted, each made from the automatic result and blind "
                f"to the other; in {same} of these both kept the automatic mask, which flatters their agreement."
            )
            yield from _agreement(pairs)


def _agreement(pairs: Sequence[tuple[Subject, Subject]]) -> Iterator[str]:
    found = []
    for measurement in (own for own in from_masks(pairs[0][0].view.structures) if own.headline):
        values = [(second.row.get(measurement.column), first.row.get(measurement.column)) for first, second in pairs]
        if len(both := [(x, y) for x, y in values if x is not None and y is not None]) > 1:
            own, unit = agreement_of(both), "points" if measurement.unit == "%" else measurement.unit
            icc = "" if own.icc is None else f", ICC {own.icc:.3f}"
            found.append(f"{measurement.label} {own.bias:+z.1f} {unit} ({own.lower:+z.1f} to {own.upper:+z.1f}{icc})")
    if found:
        yield f"The second read's bias against the first, with its limits of agreement, was: {'; '.join(found)}."


def methods_text(subjects: Subjects, unread: int, reads: Mapping[str, Subjects] | None = None) -> str:
    """`unread` counts the subjects that have a row and no result."""
    measured = list(subjects.by_name.values())
    if not measured:
        return f"{_PREFACE}No subject was measured.\n"
    parts = (
        _segmentation(measured, subjects.structures),
        _measuring(measured),
        _intervals(measured),
        _review(measured, unread),
        _second_reads(reads or {}),
    )
    return _PREFACE + " ".join(sentence for part in parts for sentence in part) + "\n"
