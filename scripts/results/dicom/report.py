"""A subject's measurements as a TID 1500 structured report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes

from ... import __version__
from ...measures.table import every_measurement, has_heart
from ..subjects import Subject
from . import codes as own
from .segmentation import FIRST_SERIES, Drawn
from .sources import EQUIPMENT, uid_of

NOTICE = "For research only; not a medical device. Strain is from contours, not from feature tracking."


def _measurement(code: Any, value: float, unit: str, **more: Any) -> hd.sr.Measurement:
    return hd.sr.Measurement(name=code, value=round(value, 2), unit=own.unit_code(unit), **more)


def _tracked(name: str, seed: object) -> dict[str, Any]:
    return {"tracking_identifier": hd.sr.TrackingIdentifier(uid=uid_of(name, seed), identifier=name)}


def _at(phase: str) -> list[hd.sr.QualitativeEvaluation] | None:
    return [hd.sr.QualitativeEvaluation(own.CYCLE_POINT, own.PHASES[phase])] if phase else None


def _regions(subject: Subject, drawn: Mapping[str, Drawn], seed: object) -> Iterator[Any]:
    """Each segment's volume, with a reference to it."""
    for phase, (dataset, names, _) in drawn.items():
        moment = subject.view.es if phase == "ES" else subject.view.ed
        for number, name in enumerate(names, 1):
            volume = moment and moment.volume(name)
            yield hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
                **_tracked(f"{name} {phase}".strip(), seed),
                referenced_segment=hd.sr.ReferencedSegment.from_segmentation(dataset, number),
                finding_sites=[hd.sr.FindingSite(own.structure_code(name))],
                measurements=[_measurement(own.VOLUME, volume, "ml")] if volume else None,
                qualitative_evaluations=_at(phase),
            )


def _function(subject: Subject, seed: object) -> Iterator[Any]:
    """The row of `measurements.csv`, by ventricle, and the wall's thickness by segment."""
    by_site = defaultdict(list)
    for m in (m for m in every_measurement(subject.view.structures) if m.column in subject.row):
        more = {"derivation": own.MAXIMUM} if m.column == "lv_wall_max_mm" else {}
        site = m.column[:2].upper() if m.column.startswith(("lv_", "rv_")) else None
        by_site[site].append(_measurement(own.measurement_code(m), subject.row[m.column], m.unit, **more))
    for site, measurements in by_site.items():
        sites = [hd.sr.FindingSite(own.structure_code(site))] if site else None
        tracked = _tracked(f"{site} function" if site else "Other measurements", seed)
        yield hd.sr.MeasurementsAndQualitativeEvaluations(**tracked, finding_sites=sites, measurements=measurements)
    for phase in own.PHASES:
        walls = [
            _measurement(own.WALL_THICKNESS, thickness, "mm", finding_sites=[hd.sr.FindingSite(code)])
            for code, segment in zip(own.SEGMENTS, subject.segments, strict=False)
            if (thickness := segment.thickness_ed_mm if phase == "ED" else segment.thickness_es_mm)
        ]
        if walls:
            yield hd.sr.MeasurementsAndQualitativeEvaluations(
                **_tracked(f"Wall {phase}", seed), measurements=walls, qualitative_evaluations=_at(phase)
            )


def _partial_slices(subject: Subject) -> Iterator[str]:
    """A Segmentation has its slices whole, so the report says why a volume is less than the segment's."""
    for when, moment in subject.view.phases.items():
        for name, shares in moment.frame.shares.items():
            parts = [f"{share:.0%} of slice {number}" for number, share in enumerate(shares, 1) if share < 1]
            if parts:
                yield f"{name} at {when}, {' and '.join(parts)}"


def _comments(subject: Subject) -> list[str]:
    row = subject.row
    lists = {"To check": row["flags"], "Note": row["notes"], "Edited": row["edited"]}
    lists |= {"Counted in part": _partial_slices(subject), "Accepted": [row["accepted"]], "Weights": [row["model"]]}
    return [NOTICE, *(f"{kind}: {text}" for kind, texts in lists.items() for text in texts if text)]


def make_report(subject: Subject, drawn: Mapping[str, Drawn]) -> Dataset:
    seed = ([part.dataset.SOPInstanceUID for part in drawn.values()], subject.row)
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=uid_of("uavit", __version__), name=f"uavit {__version__}")
    report = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=own.CARDIAC_MRI if has_heart(subject.view.structures) else own.MRI,
        imaging_measurements=[*_regions(subject, drawn, seed), *_function(subject, seed)],
        title=codes.DCM.ImagingMeasurementReport,
    )
    remarks = hd.sr.ContainerContentItem(own.EVALUATIONS, relationship_type="CONTAINS")
    remarks.ContentSequence = hd.sr.ContentSequence(
        [
            hd.sr.CodeContentItem(own.private("Intended use"), own.FOR_RESEARCH, "CONTAINS"),
            *(hd.sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS") for text in _comments(subject)),
        ]
    )
    report[0].ContentSequence.append(remarks)
    images = {image.SOPInstanceUID: image for part in drawn.values() for image in part.images}
    return hd.sr.ComprehensiveSR(
        evidence=[*images.values(), *(part.dataset for part in drawn.values())],
        content=report[0],
        series_instance_uid=uid_of("series", seed),
        series_number=FIRST_SERIES + 2,
        sop_instance_uid=uid_of("instance", seed),
        instance_number=1,
        is_complete=True,
        series_description="uavit measurements (research only)",
        content_qualification="RESEARCH",
        specific_character_set="ISO_IR 192",
        **EQUIPMENT,
    )
