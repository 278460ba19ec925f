"""A site's own values, from its labels or its accepted subjects, each beside what a model gives with no help."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..core.anatomy import HEART, anatomy_of
from ..core.faults import InputError, raise_faults
from ..inference.model import Model
from ..measures.intervals import estimates
from ..measures.record import Record
from ..measures.site import Reference
from ..measures.subjects import Measured, measure_subject
from ..measures.view import View
from ..scans.entries import EntryReader, checked_and_emptied, read_each
from ..scans.findings import warn_of_mistakes
from ..scans.heart_shapes import contradicts_order, has_round_rv
from ..scans.scan import Entry, Label, Scan
from ..study.records import make_record
from ..study.result import Result
from ..study.store import Study
from ..study.subjects import Subject, automatic_records
from .labelled import label_records, was_trained_on
from .omissions import omissions
from .site_agreement import Pair

TRAINED_ON = "the weights were trained on them"
REPEATED = "another scan of the same patient, or a copy, is counted"
NO_VOLUMES = "their labels leave slices out, or have no structure that the weights know"
NO_SCAN = "these weights did not segment them, and their scans have moved"


@dataclass
class Patient:
    subject: str
    identities: set[str | None]  # whoever shares one of these is the same person
    theirs: Sequence[Record] | Subject  # the labels' records, or an accepted subject
    entries: Sequence[Entry] = ()  # of the scans to segment
    automatic: Sequence[Record] = ()  # if these weights have segmented them already
    lone_frame: int | None = None  # if the label is of one frame of a cine


@dataclass
class Cohort:
    """The patients that count. Gathering them reads every file, and segments none."""

    reference: Reference
    patients: list[Patient] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # subjects, by the reason
    warnings: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # subjects, by their labels'

    def add(self, patient: Patient) -> None:
        if any((patient.identities & other.identities) - {None} for other in self.patients):
            self.left_out[REPEATED].append(patient.subject)
        else:
            self.patients.append(patient)


def _by_subject(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    subjects = defaultdict(list)
    for entry in entries:
        subjects[entry["subject"]].append(entry)
    return subjects


def _refuse_another_order(labels: Sequence[Label]) -> None:
    """The intervals would carry the mistake as the site's bias."""
    hearts = (label.structures.values_in(HEART)[label.values] for label in labels)
    odd = [x.path for x, heart in zip(labels, hearts, strict=True) if contradicts_order(heart) or has_round_rv(heart)]
    if len(odd) > len(labels) / 2:
        raise InputError(
            f"{odd[0]}: read as {','.join(labels[0].structures)}, this and {len(odd) - 1} more labels are not shaped "
            "like a heart. Name their values with --label_order: ACDC's is RV,MYO,LV, and M&Ms' is LV,MYO,RV"
        )


def labelled_cohort(entries: Sequence[Entry], reader: EntryReader, model: Model) -> Cohort:
    read, faults = read_each(entries, lambda entry: checked_and_emptied(reader.read(entry)))
    raise_faults(faults)
    _refuse_another_order([scan.label for scan in read if scan.label])
    warn_of_mistakes(read)
    cohort = Cohort("labels")
    for subject, its_entries in _by_subject(entries).items():
        scans = [scan for scan in read if scan.subject == subject]
        if any(was_trained_on(scan, model.description) for scan in scans):
            cohort.left_out[TRAINED_ON].append(subject)
        elif records := label_records(scans, anatomy_of(model.network)):
            identities = {its_entries[0].get("patient"), *(scan.digest for scan in scans)}
            frames = [frame for scan in scans for frame in scan.frames]
            lone_frame = frames[0] if len(frames) == 1 < scans[0].grid.shape[0] else None
            cohort.add(Patient(subject, identities, records, its_entries, lone_frame=lone_frame))
            for warning in dict.fromkeys(warning for scan in scans if scan.label for warning in scan.label.warnings):
                cohort.warnings[warning].append(subject)
        else:
            cohort.left_out[NO_VOLUMES].append(subject)
    return cohort


def _made_by(model: Model, result: Result) -> bool:
    weights = result.made and result.made.weights
    return bool(weights and model.weights and weights.digest == model.weights.digest)


def accepted_cohort(folder: Study, entries: Sequence[Entry], model: Model) -> Cohort:
    """`entries` are the folder's accepted frames. What other weights segmented is to be segmented again."""
    cohort, subjects, reader = Cohort("corrections"), folder.subjects().by_name, EntryReader(model.structures)
    for name, accepted in _by_subject(entries).items():
        subject = subjects[name]
        scans = (reader.read(dict(entry)) for entry in accepted if os.path.isfile(entry["image"]))
        patient = Patient(
            name, {subject.row["patient"], *(result.source.digest for result in subject.results)}, subject
        )
        automatic = all(_made_by(model, result) for result in subject.results) and automatic_records(subject)
        images = list(map(folder.image_of, subject.results))
        if any(was_trained_on(scan, model.description) for scan in scans):
            cohort.left_out[TRAINED_ON].append(name)
        elif automatic:
            cohort.add(replace(patient, automatic=automatic))
        elif all(images):
            names = (record.name for record in subject.records)
            again = [
                Entry(image=str(image), name=scan, subject=name) for image, scan in zip(images, names, strict=True)
            ]
            cohort.add(replace(patient, entries=again))
        else:
            cohort.left_out[NO_SCAN].append(name)
    return cohort


def _segmented(patient: Patient, model: Model, settings: Mapping[str, Any]) -> list[Record]:
    """As `uavit segment` would: of a cine, every frame, whichever are labelled."""
    scans: list[Scan] = [EntryReader(None).read(dict(entry)) for entry in patient.entries]
    if isinstance(patient.theirs, Subject):  # a folder's copy of a DICOM cine has none of its header's facts
        scans = [replace(scan, facts=record.facts) for scan, record in zip(scans, patient.theirs.records, strict=True)]
    return [make_record(prediction, prediction.anatomy) for prediction in model.predict_subject(scans, **settings)]


def _theirs(patient: Patient, ours: View) -> Measured | Subject:
    """A cine's only labelled frame is ED or ES, whichever its automatic mask is nearer to in size."""
    if isinstance(patient.theirs, Subject):
        return patient.theirs
    if patient.lone_frame is None or not ours.ed or not ours.es:
        return measure_subject(patient.theirs)
    size = ours.curve[patient.lone_frame].size
    phase = "ED" if abs(size - ours.ed.size) <= abs(size - ours.es.size) else "ES"
    return measure_subject([replace(record, phase=phase) for record in patient.theirs])


def pairs_of(cohort: Cohort, model: Model, **settings: Any) -> Iterator[Pair]:
    """`settings` are those of `Model.predict_subject`."""
    for patient in cohort.patients:
        ours = measure_subject(patient.automatic or _segmented(patient, model, settings))
        theirs = _theirs(patient, ours.view)
        yield Pair(patient.subject, estimates(ours.view), ours.row, theirs.row, omissions(ours.view, theirs.view))
