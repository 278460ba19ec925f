"""`uavit compare`: how a folder's measurements agree with a lab's own readings, or two reads with each other."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.faults import InputError
from ..core.files import as_path, write_csv
from ..core.modes import protect
from ..evaluation.figures import draw_bland_altman, save_figure
from ..evaluation.readings.pairing import Options, Readings, read_readings
from ..evaluation.reads import agreement_rows, mean_dice
from ..measures.agreement import Agreement, agreement_of
from ..measures.table import Measurement, every_measurement
from ..review.report import open_study
from ..study.log import MAIN, read_name
from ..study.reads import ReadPairs
from ..study.subjects import Subjects, automatic_row

log = logging.getLogger("uavit")

AGREEMENT, PAIRS = "agreement.csv", "agreement_pairs.csv"
PLOTS, AUTOMATIC_PLOTS = "agreement.png", "agreement_automatic.png"
TYPED = ("named_as", "heading")  # the words of the readings, which an anonymous folder must not get
PAIR_COLUMNS = ("subject", "measurement", "reading", "automatic", "corrected", "line", *TYPED)
MOST_LISTED = 20

Pairs = dict[Measurement, list[tuple[float, float]]]  # ours and theirs


def _pair_rows(readings: Readings, subjects: Subjects) -> list[dict[str, Any]]:
    """`corrected` is the value in `measurements.csv`, whether or not this subject needed a correction."""
    rows = []
    for (name, measurement), reading in sorted(readings.values.items(), key=lambda item: item[1].line):
        subject, column = subjects.by_name[name], measurement.column
        if not subject.excluded:
            ours = (automatic_row(subject) or {}).get(column), subject.row.get(column)
            values = (name, column, reading.value, *ours, reading.line, readings.typed[name], reading.heading)
            rows.append(dict(zip(PAIR_COLUMNS, values, strict=True)))
    return rows


def _pairs(rows: Sequence[Mapping[str, Any]], measurements: Sequence[Measurement]) -> dict[str, Pairs]:
    """For the automatic values and, if any differs, for the corrected ones."""
    found: dict[str, Pairs] = defaultdict(lambda: defaultdict(list))
    is_corrected = any(row["corrected"] != row["automatic"] for row in rows)
    for values in ("automatic", "corrected") if is_corrected else ("automatic",):
        for measurement in measurements:
            for row in rows:
                if row["measurement"] == measurement.column and row[values] is not None:
                    found[values][measurement].append((row[values], row["reading"]))
    return found


def _name(groups: Mapping[str, Sequence[str]]) -> None:
    for words, items in groups.items():
        if items:
            more = [f"and {len(items) - MOST_LISTED} more"] if len(items) > MOST_LISTED else []
            log.warning("%s:\n  %s", words, "\n  ".join([*items[:MOST_LISTED], *more]))


def _is_rounded(reading: float, value: float | None) -> bool:
    """Whether `reading` is `value` to the decimals that it has."""
    decimals = len(f"{reading:.4f}".rstrip("0").partition(".")[2])
    return value is not None and abs(reading - value) <= 0.5 * 10**-decimals + 0.005  # the table has two decimals


def _warn_of_own_values(rows: Sequence[Mapping[str, Any]]) -> None:
    """Readings that are copies of the automatic values agree with them, whatever the truth is."""
    by_subject = defaultdict(list)
    for row in (row for row in rows if row["automatic"] is not None):
        by_subject[row["subject"]].append(row)
    same = [
        name
        for name, readings in by_subject.items()
        if all(_is_rounded(x["reading"], x["automatic"]) for x in readings)
    ]
    beyond_chance = [name for name in same if len(by_subject[name]) > 2 or by_subject[name][0]["reading"] % 1]
    if len(same) > len(by_subject) / 2 or len(beyond_chance) > len(by_subject) / 10:
        log.warning(
            "Warning: the readings of %d of %d subjects are uavit's own unreviewed automatic values, so the agreement "
            "is partly of uavit with itself. For a second reader, use review --read NAME and compare --reads.",
            len(same),
            len(by_subject),
        )


def _name_the_rest(readings: Readings, subjects: Subjects, rows: Sequence[Mapping[str, Any]]) -> None:
    read = {name for name, _ in readings.values}
    lacking = [f"{row['measurement']} of {row['subject']}" for row in rows if row["corrected"] is None]
    groups = {
        "Not paired": readings.left_out,
        "Excluded, and so left out": sorted(name for name in read if subjects.by_name[name].excluded),
        "Subjects with no reading": sorted(subjects.by_name.keys() - read),
        "Readings of what uavit did not measure": lacking,
    }
    _name(groups)


def _in_words(measurement: Measurement, found: Agreement) -> str:
    digits = max(1, measurement.decimals)
    limits = "" if found.lower is None else f", limits {found.lower:+.{digits}f} to {found.upper:+.{digits}f}"
    icc = "" if found.icc is None else f", ICC {found.icc:.3f}"
    bias = f"bias {found.bias:+.{digits}f} {measurement.unit}"
    return f"{measurement.label}: n {found.n}, {bias}{limits}, mean absolute error {found.mae:.{digits}f}{icc}"


def _draw(folder: Path, pairs: Mapping[str, Pairs]) -> None:
    """`agreement.png` is always of the values in `measurements.csv`."""
    (folder / AUTOMATIC_PLOTS).unlink(missing_ok=True)
    for values, name in zip(reversed(list(pairs)), (PLOTS, AUTOMATIC_PLOTS), strict=False):
        figure = draw_bland_altman(pairs[values], "reading")
        figure.suptitle(f"{values.capitalize()} values")
        save_figure(figure, folder / name)


def compare(results: str | Path, readings: str | Path, **options: str | None) -> None:
    """Write the pairs, their agreement and its plots. Differences are uavit's values minus the readings."""
    (folder, subjects), path = open_study(results), as_path(readings)
    if path.resolve() in {(folder.path / name).resolve() for name in (AGREEMENT, PAIRS)}:
        raise InputError(f"{path}: would be overwritten with the results; give it another name")
    for fault in subjects.left_out:
        log.warning("Warning: %s is left out: %s.", fault.subject, fault)
    measurements = every_measurement(subjects.structures)
    theirs = read_readings(path, measurements, subjects.rows, Options(**options))
    print("Columns:", *(f"  {heading}: {role}" for heading, role in theirs.columns), sep="\n", flush=True)
    rows = _pair_rows(theirs, subjects)
    _name_the_rest(theirs, subjects, rows)
    if not (pairs := _pairs(rows, measurements)):
        cause = f" ({theirs.left_out[0]})" if theirs.left_out else ""
        raise InputError(f"{path}: none of its readings is of a subject and a measurement in {folder.path}{cause}")
    _warn_of_own_values(rows)
    table = []
    for values, by_measurement in pairs.items():
        print(f"{values.capitalize()} values minus the readings:")
        for measurement, both in by_measurement.items():
            found = agreement_of(both)
            table.append({"measurement": measurement.column, **found._asdict(), "values": values})
            print(f"  {_in_words(measurement, found)}")
    if "corrected" not in pairs:
        print("None of these values was corrected.")
    if folder.read_only:
        log.warning("Warning: %s is read-only, so the pairs and the plots are not written.", folder.path)
        return
    protect(folder.path, [path])
    with folder.locked():
        write_csv(folder.path / PAIRS, [x for x in PAIR_COLUMNS if not (folder.anonymous and x in TYPED)], rows)
        write_csv(folder.path / AGREEMENT, list(table[0]), table)
        _draw(folder.path, pairs)
    print(f"Details: {folder.path / AGREEMENT}, {PAIRS} and {PLOTS}")


def compare_reads(results: str | Path, reads: str) -> None:
    """On the subjects that both accepted. Differences are the second read's values minus the first's."""
    if len(names := reads.split(",")) != 2 or read_name(names[0]) == read_name(names[1]):
        raise InputError(f"--reads is {reads}; name two reads, as in {MAIN},second")
    (first, second), (study, subjects) = map(read_name, names), open_study(results)
    with study.locked():
        if unknown := [name for name in (first, second) if name not in study.reads()]:
            raise InputError(f"has no read {unknown[0]}; it has {', '.join(study.reads()) or 'none'}", study.given)
        pairs = ReadPairs.of(study.subjects(first), study.subjects(second))
        dice = mean_dice(study, pairs, (first, second))
    _name(pairs.left_out)
    if not pairs.pairs:
        raise InputError(f"no subject is accepted in both {first} and {second}", study.given)
    if not (values := pairs.values(subjects.structures)):
        raise InputError(f"no measurement has a value in both {first} and {second}", study.given)
    print(f"{second} minus {first}, on the {len(pairs.pairs)} subjects that both accepted:")
    for measurement, both in values.items():
        print(f"  {_in_words(measurement, agreement_of(both))}, {pairs.both_automatic(measurement)} changed by neither")
    print("  Dice at ED and ES:", ", ".join(f"{name} {score:.3f}" for name, score in dice.items()))
    print(f"{pairs.same_masks} of {len(pairs.pairs)} pairs are the same automatic mask, which flatters agreement.")
    if study.read_only:
        return log.warning("Warning: %s is read-only, so the table and the plots are not written.", study.given)
    rows = [row | {"values": f"{second} - {first}"} for row in agreement_rows(pairs, subjects.structures, dice)]
    with study.locked():
        for name in (PAIRS, AUTOMATIC_PLOTS):  # they would be of another comparison
            (study.path / name).unlink(missing_ok=True)
        write_csv(study.path / AGREEMENT, list(rows[0]), rows)
        shown = {measurement: both for measurement, both in values.items() if measurement.headline}
        save_figure(draw_bland_altman(shown or values, first, ours=second), study.path / PLOTS)
    print(f"Details: {study.path / AGREEMENT} and {PLOTS}")
