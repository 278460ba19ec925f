"""`uavit calibrate`: how far off some weights are at a site, and a model with that site's intervals."""

import logging
import os
import shlex
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..core.anatomy import LabelOrder
from ..core.faults import InputError
from ..core.files import (
    as_path,
    atomic_write,
    bundle_root,
    output_folder,
    weights_path,
    write_csv,
    write_json,
    write_text,
)
from ..core.modes import protect
from ..core.weights import WeightsId
from ..evaluation.calibration_page import bias_in_words, calibration_page, cautions
from ..evaluation.cohorts import Cohort, accepted_cohort, labelled_cohort, pairs_of
from ..evaluation.figures import draw_bland_altman, save_figure
from ..evaluation.omissions import omitted_subjects
from ..evaluation.site_agreement import Finding, Pair, find_agreement, fit_site
from ..inference.model import Model
from ..measures.intervals import with_site
from ..measures.site import SITE_PATIENTS
from ..measures.table import OF_WALL, from_masks
from ..scans.entries import EntryReader
from ..scans.label_orders import default_label_order
from ..scans.scan import Entry
from ..scans.splits import split_scans
from ..study.labels import current_entries
from ..study.sources import source_files
from ..study.store import Study

log = logging.getLogger("uavit")

PAGE = "calibration.html"
FAR_OFF = 3  # standard deviations from the bias

Remarks = dict[str, list[str]]  # subjects, by what is to be said of them


def _shipped() -> Path:
    return Path(bundle_root(), "models", "model.pt")


def _weights_of(folder: Study, accepted: Sequence[Entry]) -> Path:
    """Those that segmented most of the accepted subjects."""
    made = (result.made for entry in accepted if (result := folder.result(entry["name"])))
    used = Counter(origin.weights for origin in made if origin and origin.weights)
    if not used:
        return _shipped()
    [(weights, _)] = used.most_common(1)
    for path in (Path(weights.file), _shipped()):
        if path.is_file() and WeightsId.of(path).digest == weights.digest:
            return path
    raise InputError(
        f"{folder.path}: the weights that segmented it are no longer at {weights.file}. "
        f"Name the weights to calibrate with --checkpoint; the shipped ones are {_shipped()}"
    )


def _refuse_unusable(target: Path) -> None:
    if target.exists() and (not target.is_dir() or any(target.glob("[!.]*"))):
        raise InputError(f"{target}: already holds something; name a new or empty folder")
    nearest = next(path for path in (target, *target.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{target}: cannot be written, as {nearest} is no folder that you may write in")


def _refuse_too_few(scans: Path, cohort: Cohort) -> None:
    if (count := len(cohort.patients)) >= SITE_PATIENTS:
        return
    left_out = "".join(f" {len(names)} are left out, as {reason}." for reason, names in cohort.left_out.items())
    raise InputError(
        f"{scans}: calibrating takes {SITE_PATIENTS} patients that are labelled or accepted, and {count} count here: "
        f"it needs {SITE_PATIENTS - count} more.{left_out}"
    )


def _row(finding: Finding) -> dict[str, Any]:
    row = {"measurement": finding.measurement.column} | finding.agreement._asdict()
    row |= {"unit": finding.measurement.unit, "missed": finding.missed}
    row |= dict(zip(("bias_low", "bias_high"), finding.bias_range, strict=True))
    for when, intervals in (("before", finding.before), ("after", finding.after)):
        row[f"coverage_{when}"] = intervals and intervals.held / finding.agreement.n
        row[f"width_{when}"] = intervals and intervals.mean_width
    return row


def _write_model(
    target: Path, weights: Path, description: Mapping[str, Any], findings: Sequence[Finding], remarks: Remarks
) -> None:
    """Whole or not at all. The weights' file is copied, so that results know it for the same weights."""
    try:
        with tempfile.TemporaryDirectory(dir=target, prefix=".part-") as scratch:
            draft = Path(scratch)
            with atomic_write(draft / "model.pt") as copy:
                shutil.copyfile(weights, copy)
            write_json(draft / "model.json", description)
            rows = list(map(_row, findings))
            write_csv(draft / "agreement.csv", list(rows[0]), rows)
            readings = {finding.measurement: finding.readings for finding in findings}
            save_figure(draw_bland_altman(readings, "yours"), plots := draft / "bland_altman.png")
            counts = {words: len(names) for words, names in remarks.items()}
            site = description["calibration"]["site"]
            write_text(draft / PAGE, calibration_page(site, findings, counts, WeightsId.of(weights), plots))
            for path in sorted(draft.iterdir(), key=lambda path: path.name == "model.json"):  # which makes it a model
                path.rename(target / path.name)
    except OSError as error:
        raise InputError(f"{target}: cannot be written: {error.strerror or error}") from error


def _name(remarks: Remarks, everyone: int | None = None) -> None:
    for words, names in remarks.items():
        log.warning("%s: %s", words, f"all {everyone} patients" if len(names) == everyone else ", ".join(sorted(names)))


def _name_outliers(pairs: Sequence[Pair], findings: Sequence[Finding]) -> None:
    """Only here: the model's files may travel, and name no patient."""
    far_off: dict[str, list[str]] = {}
    for finding in findings:
        column, found = finding.measurement.column, finding.agreement
        deviation = ((found.upper or 0) - found.bias) / 1.96
        for pair in pairs:
            ours, theirs = pair.ours.get(column), pair.theirs.get(column)
            if not finding.after or ours is None or theirs is None:
                continue
            if abs(ours - theirs - found.bias) > FAR_OFF * deviation:
                far_off.setdefault(pair.subject, []).append(finding.measurement.label)
    for subject, labels in far_off.items():
        log.warning("%s differs far more than the others, in %s: check its contours.", subject, ", ".join(labels))


def calibrate(
    scans: str | Path,
    output_dir: str | Path | None = None,
    checkpoint: str | Path | None = None,
    *,
    label_order: LabelOrder | None = None,
    datalist: str | Path | None = None,
    split: str = "validation",
    ignore_value: int | None = None,
    complete_labels: bool = False,
    views: int | None = None,
    device: str = "auto",
    precision: str = "fp32",
) -> Path:
    """From labelled scans, or a results folder's accepted subjects. Returns the model's folder."""
    scans, target = as_path(scans), output_folder(output_dir, "calibrated_")
    _refuse_unusable(target)
    in_results = current_entries(scans) if datalist is None else None
    if entries := [entry for entry in in_results or () if "label" in entry]:
        folder = Study(scans)
        model = Model.load(weights := weights_path(checkpoint or _weights_of(folder, entries)))
        cohort = accepted_cohort(folder, entries, model)
    else:
        model = Model.load(weights := weights_path(checkpoint or _shipped()))
        label_order = label_order or default_label_order(scans, model.structures)
        found = split_scans(scans, datalist, label_order=label_order)
        entries = found.scored(split) if found.labeled or found.validation or found.listed or found.faults else []
        reader = EntryReader(label_order, None, ignore_value, complete_labels)
        cohort = labelled_cohort(entries, reader, model)
    left_out = {f"Left out, as {reason}": names for reason, names in cohort.left_out.items()}
    _name(left_out)
    _refuse_too_few(scans, cohort)

    each = pairs_of(cohort, model, views=views, device=device, precision=precision)
    pairs = list(tqdm(each, "Calibrating", len(cohort.patients), unit="patient", disable=None))
    remarks = omitted_subjects(pairs, from_masks(model.structures))
    remarks |= {f'Counted, though a label has the warning "{x}"': names for x, names in cohort.warnings.items()}
    _name(remarks, len(pairs))
    site, earlier = fit_site(pairs, target.resolve().name, cohort.reference), model.description.get("calibration")
    findings = find_agreement(pairs, [*from_masks(model.structures), *OF_WALL], site, earlier)
    most = max((finding.agreement.n for finding in findings if finding.before), default=0)
    if most < SITE_PATIENTS:
        raise InputError(
            f"{scans}: calibrating takes {SITE_PATIENTS} patients with the same measurement, and at most {most} have "
            f"one: it needs {SITE_PATIENTS - most} more. A volume takes a voxel size and more than one slice"
        )
    description = model.description | {"calibration": with_site(earlier, site)}
    if views is not None:  # the intervals are of masks that are made in this way
        description["prediction"] = description["prediction"] | {"views": views}
    sources = (
        file for entry in entries for place in (entry["image"], entry["label"]) for file in source_files(Path(place))
    )
    protect(target, [weights, *sources])
    _write_model(target, weights, description, findings, left_out | remarks)

    _name_outliers(pairs, findings)
    print(f"The weights {weights}, on {len(pairs)} patients:")
    biases = [bias_in_words(finding, site) for finding in findings if finding.before]
    print(*biases, *cautions(site, findings), sep="\n")
    print(f"What was found: {target / PAGE}. For this site's intervals:")
    print(f"  uavit segment SCANS --checkpoint {shlex.quote(str(target))} --output_dir OUT")
    return target
