"""`uavit compare`: how a folder's measurements agree with a lab's own readings."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..faults import InputError, raise_faults
from ..files import as_path, write_csv
from ..measures.agreement import Agreement, agreement_of
from ..measures.table import Measurement, every_measurement
from ..results.lists import open_results
from ..results.readings import read_readings
from .figures import draw_bland_altman, save_figure
from .report import write_report

log = logging.getLogger("uavit")

Row = Mapping[str, Any]


def _plain(name: str) -> str:
    """Without letter case, punctuation, leading zeros or a file's suffix. `1_1` is still not `11`."""
    name = unicodedata.normalize("NFKC", name)
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"\.(nii(\.gz)?|nrrd|zip)$|(?<=^\d)\.0$", "", name.lower()))
    return " ".join(word.lstrip("0") or "0" for word in words)


def _matcher(rows: Sequence[Row]) -> Callable[[str], list[str]]:
    """Gives the subjects that a typed name may mean, by the strictest rule that finds any."""
    rules: list[tuple[Callable[[Row], str], Callable[[str], str]]] = [
        (lambda row: row["subject"], str),
        (lambda row: _plain(row["subject"]), _plain),
        (lambda row: _plain(row["patient_id"] or ""), _plain),
        (lambda row: _plain(row["subject"].rpartition("/")[2]), _plain),
        (lambda row: re.sub(r"^[^\d]*", "", _plain(row["subject"])), _plain),  # 7 for patient007
    ]
    tables = [defaultdict[str, list[str]](list) for _ in rules]
    for row in rows:
        for table, (key, _) in zip(tables, rules, strict=True):
            table[key(row)].append(row["subject"])

    def match(typed: str) -> list[str]:
        found = (table.get(key(typed)) for table, (_, key) in zip(tables, rules, strict=True) if key(typed))
        return next(filter(None, found), [])

    return match


def _in_words(measurement: Measurement, found: Agreement) -> str:
    limits = "" if found.lower is None else f", limits {found.lower:+.1f} to {found.upper:+.1f}"
    icc = "" if found.icc is None else f", ICC {found.icc:.3f}"
    bias = f"bias {found.bias:+.1f} {measurement.unit}"
    return f"{measurement.label}: n {found.n}, {bias}{limits}, mean absolute error {found.mae:.1f}{icc}"


def compare(results: str | Path, readings: str | Path) -> dict[str, Agreement]:
    """Write `agreement.csv` and `agreement.png`. Differences are uavit's values minus the readings."""
    folder, path = open_results(results), as_path(readings)
    subjects = write_report(folder)  # a source may have changed
    match, measurements = _matcher(subjects.rows), every_measurement(subjects.structures)
    theirs = read_readings(path, measurements, lambda name: bool(match(name)))
    meant, typed_as = {name: match(name) for name in theirs.values}, defaultdict(list)
    raise_faults([f"{path}: {x} may be {' or '.join(own)}; write which" for x, own in meant.items() if len(own) > 1])
    for name, own in meant.items():
        typed_as[own[0] if own else None].append(name)
    unmatched = typed_as.pop(None, [])
    raise_faults([f"{path}: {' and '.join(own)} are both {x}; keep one" for x, own in typed_as.items() if own[1:]])
    pairs, lacking = defaultdict(list), []
    for subject, [name] in sorted(typed_as.items()):
        for measurement, value in theirs.values[name].items():
            if (ours := subjects.by_name[subject].row.get(measurement.column)) is None:
                lacking.append(f"{measurement.label} of {subject}")
            else:
                pairs[measurement].append((ours, value))
    for words, names in {
        "Columns that name no measurement": theirs.unused,
        "Readings of no subject here": unmatched,
        "Subjects with no reading": sorted(subjects.by_name.keys() - typed_as.keys()),
        "Readings of what uavit did not measure": lacking,
    }.items():
        if names:
            log.warning("%s: %s", words, ", ".join(names))
    if not pairs:
        raise InputError(f"{path}: none of its readings is of a subject and a measurement in {folder.path}")
    ordered = {measurement: pairs[measurement] for measurement in measurements if measurement in pairs}
    found = {measurement.column: agreement_of(own) for measurement, own in ordered.items()}
    rows = [{"measurement": column} | own._asdict() for column, own in found.items()]
    write_csv(folder.path / "agreement.csv", ("measurement", *Agreement._fields), rows)
    save_figure(draw_bland_altman(ordered, "reading"), folder.path / "agreement.png")
    print(*map(_in_words, ordered, found.values()), f"Details: {folder.path / 'agreement.csv'} and .png", sep="\n")
    return found
