"""A subject's measurements as a TID 1500 structured report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ... import __version__
from ...measures.table import Measurement, every_measurement, has_heart
from ...study.subjects import Subject
from . import codes as own
from .comments import comments
from .segmentation import FIRST_SERIES, Drawn
from .sources import EQUIPMENT, uid_of


def _interval(row: Mapping[str, Any], column: str, unit: Code) -> Iterator[hd.sr.NumContentItem]:
    """The standard has codes for how far it reaches each way, and none for its ends."""
    value, low, high = (round(row[column + end], 2) for end in ("", "_low", "_high"))
    for code, number in (
        (own.BELOW, value - low),
        (own.ABOVE, high - value),
        (own.private("Lower end of interval"), low),
        (own.private("Upper end of interval"), high),
    ):
        yield hd.sr.NumContentItem(code, round(number, 2), unit, relationship_type="HAS PROPERTIES")


def _measurement(code: Code, value: float, unit: str, **more: Any) -> hd.sr.Measurement:
    return hd.sr.Measurement(name=code, value=round(value, 2), unit=own.unit_code(unit), **more)


def _of_row(row: Mapping[str, Any], m: Measurement) -> hd.sr.Measurement:
    derivation = own.MAXIMUM if m.column == "lv_wall_max_mm" else None
    measurement = _measurement(own.measurement_code(m), row[m.column], m.unit, derivation=derivation)
    if row.get(f"{m.column}_low") is not None:
        details = measurement[0].get("ContentSequence", ())
        measurement[0].ContentSequence = [*details, *_interval(row, m.column, own.unit_code(m.unit))]
    return measurement


def _tracked(name: str, seed: object) -> dict[str, Any]:
    return {"tracking_identifier": hd.sr.TrackingIdentifier(uid=uid_of(name, seed), identifier=name)}


def _at(phase: str) -> list[hd.sr.QualitativeEvaluation] | None:
    return [hd.sr.QualitativeEvaluation(own.CYCLE_POINT, own.PHASES[phase])] if phase else None


def _segment(drawn: Drawn, number: int) -> hd.sr.ReferencedSegment:
    """dcmqi reads nothing past a UID that breaks the standard, so such images are referred to by their series."""
    dataset, series = drawn.dataset, {image.SeriesInstanceUID for image in drawn.images}
    if len(series) > 1 or all(image.SOPInstanceUID.is_valid for image in drawn.images):
        return hd.sr.ReferencedSegment.from_segmentation(dataset, number)
    source = hd.sr.SourceSeriesForSegmentation(series.pop())
    return hd.sr.ReferencedSegment(dataset.SOPClassUID, dataset.SOPInstanceUID, number, source_series=source)


def _regions(subject: Subject, drawn: Mapping[str, Drawn], seed: object) -> Iterator[Any]:
    """Each segment's volume, with a reference to it."""
    for phase, part in drawn.items():
        moment = subject.view.es if phase == "ES" else subject.view.ed
        for number, name in enumerate(part.names, 1):
            volume = moment and moment.volume(name)
            yield hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
                **_tracked(f"{name} {phase}".strip(), seed),
                referenced_segment=_segment(part, number),
                finding_sites=[hd.sr.FindingSite(own.structure_code(name))],
                measurements=[_measurement(own.VOLUME, volume, "ml")] if volume else None,
                qualitative_evaluations=_at(phase),
            )


def _function(subject: Subject, seed: object) -> Iterator[Any]:
    """The row of `measurements.csv`, by ventricle."""
    by_site = defaultdict(list)
    for m in every_measurement(subject.view.structures):
        if subject.row.get(m.column) is not None:
            site = m.column[:2].upper() if m.column.startswith(("lv_", "rv_")) else None
            by_site[site].append(_of_row(subject.row, m))
    for site, measurements in by_site.items():
        sites = [hd.sr.FindingSite(own.structure_code(site))] if site else None
        tracked = _tracked(f"{site} function" if site else "Other measurements", seed)
        yield hd.sr.MeasurementsAndQualitativeEvaluations(**tracked, finding_sites=sites, measurements=measurements)


def _walls(subject: Subject, seed: object) -> Iterator[Any]:
    """A group for each AHA segment and phase: dcmqi, and so 3D Slicer, reads a site only from a group."""
    for phase in own.PHASES:
        for number, (code, segment) in enumerate(zip(own.SEGMENTS, subject.segments, strict=False), 1):
            if thickness := segment.thickness_ed_mm if phase == "ED" else segment.thickness_es_mm:
                yield hd.sr.MeasurementsAndQualitativeEvaluations(
                    **_tracked(f"Wall {phase}, segment {number}", seed),
                    finding_sites=[hd.sr.FindingSite(code)],
                    measurements=[_measurement(own.WALL_THICKNESS, thickness, "mm")],
                    qualitative_evaluations=_at(phase),
                )


def make_report(subject: Subject, drawn: Mapping[str, Drawn], anonymous: bool) -> Dataset:
    """Of sealed Segmentations. It is still to be sealed itself."""
    images = {image.SOPInstanceUID: image for part in drawn.values() for image in part.images}
    seed = min(image.SeriesInstanceUID for image in images.values())  # a corrected report tracks the same things
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=uid_of("uavit", __version__), name=f"uavit {__version__}")
    report = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=own.CARDIAC_MRI if has_heart(subject.view.structures) else own.MRI,
        imaging_measurements=[*_regions(subject, drawn, seed), *_function(subject, seed), *_walls(subject, seed)],
        title=codes.DCM.ImagingMeasurementReport,
    )
    remarks = hd.sr.ContainerContentItem(own.EVALUATIONS, relationship_type="CONTAINS")
    remarks.ContentSequence = hd.sr.ContentSequence(
        [
            hd.sr.CodeContentItem(own.private("Intended use"), own.FOR_RESEARCH, "CONTAINS"),
            *(hd.sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS") for text in comments(subject, anonymous)),
        ]
    )
    report[0].ContentSequence.append(remarks)
    state = "corrected" if subject.row["edited"] else "automatic"
    return hd.sr.ComprehensiveSR(
        evidence=[*(part.dataset for part in drawn.values()), *images.values()],
        content=report[0],
        series_instance_uid=uid_of(),
        series_number=FIRST_SERIES + 2,
        sop_instance_uid=uid_of(),
        instance_number=1,
        is_complete=True,
        series_description=f"uavit measurements, {state} (research only)",
        content_qualification="RESEARCH",
        specific_character_set="ISO_IR 192",
        **EQUIPMENT,
    )
