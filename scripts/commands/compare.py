"""`uavit compare`: how a folder's measurements agree with a lab's own readings."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.faults import InputError
from ..core.files import as_path, write_csv
from ..core.modes import derived_from
from ..evaluation.agreement import Agreement, agreement_of
from ..evaluation.figures import draw_bland_altman, save_figure
from ..evaluation.readings.pairing import Options, Readings, read_readings
from ..measures.table import Measurement, every_measurement
from ..review.report import write_report
from ..study.lists import open_results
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


def _name_the_rest(readings: Readings, subjects: Subjects, rows: Sequence[Mapping[str, Any]]) -> None:
    read = {name for name, _ in readings.values}
    lacking = [f"{row['measurement']} of {row['subject']}" for row in rows if row["corrected"] is None]
    for words, items in {
        "Not paired": readings.left_out,
        "Excluded, and so left out": sorted(name for name in read if subjects.by_name[name].excluded),
        "Subjects with no reading": sorted(subjects.by_name.keys() - read),
        "Readings of what uavit did not measure": lacking,
    }.items():
        if items:
            more = [f"and {len(items) - MOST_LISTED} more"] if len(items) > MOST_LISTED else []
            log.warning("%s:\n  %s", words, "\n  ".join([*items[:MOST_LISTED], *more]))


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
    folder, path = open_results(results), as_path(readings)
    if path.resolve() in {(folder.path / name).resolve() for name in (AGREEMENT, PAIRS)}:
        raise InputError(f"{path}: would be overwritten with the results; give it another name")
    subjects = folder.subjects() if folder.read_only else write_report(folder)  # a source may have changed
    for fault in folder.left_out:
        log.warning("Warning: %s is left out: %s.", fault.subject, fault)
    measurements = every_measurement(subjects.structures)
    theirs = read_readings(path, measurements, subjects.rows, Options(**options))
    print("Columns:", *(f"  {heading}: {role}" for heading, role in theirs.columns), sep="\n", flush=True)
    rows = _pair_rows(theirs, subjects)
    _name_the_rest(theirs, subjects, rows)
    if not (pairs := _pairs(rows, measurements)):
        cause = f" ({theirs.left_out[0]})" if theirs.left_out else ""
        raise InputError(f"{path}: none of its readings is of a subject and a measurement in {folder.path}{cause}")
    table = []
    for values, by_measurement in pairs.items():
        print(f"{values.capitalize()} values minus the readings:")
        for measurement, own in by_measurement.items():
            found = agreement_of(own)
            table.append({"measurement": measurement.column, **found._asdict(), "values": values})
            print(f"  {_in_words(measurement, found)}")
    if "corrected" not in pairs:
        print("None of these values was corrected.")
    if folder.read_only:
        log.warning("Warning: %s is read-only, so the pairs and the plots are not written.", folder.path)
        return
    with folder.locked(), derived_from([path], into=folder.path):
        write_csv(folder.path / PAIRS, [x for x in PAIR_COLUMNS if not (folder.anonymous and x in TYPED)], rows)
        write_csv(folder.path / AGREEMENT, list(table[0]), table)
        _draw(folder.path, pairs)
    print(f"Details: {folder.path / AGREEMENT}, {PAIRS} and {PLOTS}")
