"""`methods.md`: a paragraph for a paper, written from what happened in a results folder. It names nobody."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from .. import __version__
from ..core.anatomy import VENTRICLES
from ..measures.agreement import agreement_of
from ..measures.record import Record
from ..measures.reference import shipped_ranges
from ..measures.site import Site
from ..measures.table import INDEXED, RATES, TISSUE_G_PER_ML, Measurement, from_masks
from ..study.reads import ReadPairs
from ..study.subjects import Subject, Subjects, automatic_row

# By their digests. Any other weights may have learnt other conventions.
RELEASED_WEIGHTS = {"80a5f50d70f7c1d6", "f19f5370eb982e22", "8606eca1dc1a6725"}

_PREFACE = (
    "# Methods\n\nuavit writes this file again after every change, so edit a copy. Add what it cannot know: "
    "the scanner, the sequence, and the readers' experience.\n\n"
)
_CONVENTIONS = (
    "were released with uavit and follow the labels of ACDC (Bernard et al., 2018): papillary muscles and trabeculae "
    "count as blood pool, and the septum as the left ventricle's myocardium. An outflow tract counts as far as it "
    "joins its ventricle's cavity within a slice, and is left out where it has parted from it."
)


class _Drawing(NamedTuple):
    """What drew a mask."""

    version: str | None = None
    digest: str | None = None
    precision: str | None = None


def _count(number: int, noun: str = "subject") -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if items[1:] else items[0]


def _measured(subject: Subject) -> Record:
    return next(iter(subject.view.phases.values())).record


def _drawing(subject: Subject) -> _Drawing | None:
    made = subject.result_of(_measured(subject)).made
    return made and _Drawing(made.uavit, made.weights and made.weights.digest, made.precision)


def _segmentation(subjects: Sequence[Subject], structures: Sequence[str]) -> Iterator[str]:
    words = {"LV": "the left ventricle (LV)", "RV": "the right ventricle (RV)", "MYO": "the LV's myocardium"}
    listed = _listed([*(words[x] for x in words if x in structures), *(x for x in structures if x not in words)])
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
        of_labels = "follow the conventions of the labels that they were trained on."
        yield f"{weights} {_CONVENTIONS if digest in RELEASED_WEIGHTS else of_labels}"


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
    if any_has(*(measurement.column for measurement in RATES)):
        yield "Peak rates are the steepest slopes of a smooth curve through the LV's volumes."
    if ranges := {normal for subject in subjects for normal in subject.ranges}:
        source = "those of Kawel-Boehm et al. (2025)" if ranges <= set(shipped_ranges()) else "the lab's own"
        yield f"Normal ranges for adults, by sex, were {source}."


def _by_the_site(site: Site, measurements: Sequence[Measurement]) -> str:
    errors = {x.label: site["errors"][x.column] for x in measurements}
    counts = sorted({error["patients"] for error in errors.values()})
    patients = f"{counts[0]} to {counts[-1]}" if counts[1:] else counts[0]
    trends = [label for label, error in errors.items() if "trend" in error]
    bias = f"that site's bias (for {_listed(trends)}, a line in the value)" if trends else "that site's bias"
    if site["reference"] == "labels":
        how = f"were calibrated on the labels of {patients} patients of one site, as Student's t prediction intervals"
        return f"{how}. They carry {bias}, and the values were not corrected for it."
    return (
        f"are those of the weights, widened to hold Student's t prediction intervals on the corrected masks of "
        f"{patients} patients of one site. Those masks started from uavit's own, so they narrowed no interval."
    )


def _by_the_weights(record: Record, measurement: Measurement) -> str:
    calibration, fitted = record.calibration, ""
    if calibration and measurement.column in calibration["widths"]:
        whose = "the weights that these were trained from" if calibration.get("inherited") else "the weights"
        fitted = f"{_count(calibration['patients'], 'validation patient')} of {whose}"
    if measurement.between_centres and not record.one_centre:
        scaled = f", scaled on {fitted}," if fitted else ""
        return (
            f"were not calibrated for this site. They join the network's doubt{scaled} with a fixed allowance for "
            "differences between centres, which was read off earlier releases' errors on 150 patients of M&Ms."
        )
    if fitted:
        return f"were calibrated by split conformal prediction on {fitted}."
    return "were not calibrated, and may hold less often."


def _calibrated(record: Record, measurements: Sequence[Measurement]) -> Iterator[tuple[str, str]]:
    """Which intervals, if not all, and how they were made."""
    site, by_words = record.calibration and record.calibration.get("site"), defaultdict(list)
    if site and (of_site := [x for x in measurements if x.column in site["errors"]]):
        by_words[_by_the_site(site, of_site)] = of_site
    for measurement in (x for x in measurements if not site or x.column not in site["errors"]):
        by_words[_by_the_weights(record, measurement)].append(measurement)
    for words, group in by_words.items():
        yield f" of {_listed([x.label for x in group])}" if len(by_words) > 1 else "", words


def _intervals(subjects: Sequence[Subject], structures: Sequence[str]) -> Iterator[str]:
    given = [x for x in from_masks(structures) if any(f"{x.column}_low" in subject.row for subject in subjects)]
    automatic = list(map(_measured, filter(_drawing, subjects)))
    kinds = Counter(kind for record in automatic for kind in _calibrated(record, given))
    for (which, words), count in kinds.items():
        whose = "" if count == len(automatic) else f", in {_count(count)},"
        yield f"The 90% intervals{which}{whose} {words}"
    if automatic and any(subject.row["edited"] or not _drawing(subject) for subject in subjects):
        yield "A value from a mask that a person drew or corrected has no interval."


def _were(number: int) -> str:
    return {0: "none was", 1: "1 was"}.get(number, f"{number} were")


def _review(subjects: Sequence[Subject], unread: int) -> Iterator[str]:
    def count(column: str) -> int:
        return sum(bool(subject.row[column]) for subject in subjects)

    if unread:
        yield f"Of {_count(len(subjects) + unread)}, {_were(len(subjects))} measured."
    else:
        yield f"{_count(len(subjects))} {'were' if subjects[1:] else 'was'} measured."
    corrected = [subject for subject in subjects if subject.row["edited"]]
    cleared = sum(bool((automatic_row(x) or x.row)["flags"]) - bool(x.row["flags"]) for x in corrected)
    now = f" ({count('flags')} after the corrections)" if cleared else ""
    readers = {name for subject in subjects for name in (subject.row["reader"] or "").split("; ") if name}
    by = f" by {_count(len(readers), 'named reader')}" if readers else ""
    yield f"Of these, {_were(count('flags') + cleared)} flagged for checking{now}."
    unseen = [x for x in subjects if not (x.row["edited"] or x.row["accepted"] or x.excluded)]
    if len(unseen) == len(subjects):
        yield "No subject was reviewed in uavit."
        return
    decisions = f"{_were(len(corrected))} corrected, {_were(count('accepted'))} accepted"
    yield f"In review{by}, {decisions} and {_were(count('excluded'))} excluded."
    if count("excluded"):
        yield f"That leaves {_count(len(subjects) - count('excluded'))}."
    if unseen:
        flagged = sum(bool(subject.row["flags"]) for subject in unseen)
        yield f"Among those that count, {_were(len(unseen))} not reviewed, of which {_were(flagged)} flagged."


def _second_reads(reads: Mapping[str, Subjects]) -> Iterator[str]:
    """A read may be named after its reader, so each goes by its number."""
    for (one, first), (other, second) in combinations(enumerate(reads.values(), 1), 2):
        if not (found := ReadPairs.of(first, second)).pairs:
            continue
        which = f"reads {one} and {other}" if len(reads) > 2 else "two reads"
        start = "automatic" if all(automatic_row(subject) for subject, _ in found.pairs) else "stored"
        yield (
            f"Of {_count(len(found.pairs))}, {which} were accepted, each made from the {start} result and blind to "
            f"the other; in {found.same_masks} of these both kept that mask, which flatters their agreement."
        )
        values = found.values(first.structures).items()
        shown = [_agreement(x, both, found.both_automatic(x)) for x, both in values if x.headline and len(both) > 1]
        if shown:
            yield f"The later read's bias against the earlier, with its limits of agreement, was: {'; '.join(shown)}."


def _agreement(measurement: Measurement, both: Sequence[tuple[float, float]], unchanged: int) -> str:
    figures, unit = agreement_of(both), "points" if measurement.unit == "%" else measurement.unit
    icc = "" if figures.icc is None else f", ICC {figures.icc:.3f}"
    limits = f"{figures.lower:+z.1f} to {figures.upper:+z.1f}"
    return f"{measurement.label} {figures.bias:+z.1f} {unit} ({limits}{icc}, {unchanged} changed by neither)"


def methods_text(subjects: Subjects, unread: int, reads: Mapping[str, Subjects] | None = None) -> str:
    """`unread` counts the subjects that have a row and no result."""
    measured = list(subjects.by_name.values())
    if not measured:
        return f"{_PREFACE}No subject was measured.\n"
    parts = (
        _segmentation(measured, subjects.structures),
        _measuring(measured),
        _intervals(measured, subjects.structures),
        _review(measured, unread),
        _second_reads(reads or {}),
    )
    return _PREFACE + " ".join(sentence for part in parts for sentence in part) + "\n"
