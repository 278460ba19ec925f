"""`uavit export`: every result that came from DICOM, as Segmentations and a report."""

import logging
from pathlib import Path

from ..core.faults import InputError, parse_bool, raise_faults
from ..core.files import as_path
from ..export.dicom.export import export_subject, refuse_mixing, why_not_dicom
from ..export.keys import key_of
from ..review.report import open_study
from ..scans.formats.dicom.images import lenient

log = logging.getLogger("uavit")


@lenient()
def export(results: str | Path, output_dir: str | Path | None = None, anonymous: object = False) -> list[Path]:
    """One that fails does not stop the others."""
    anonymous, (study, subjects) = parse_bool("anonymous", anonymous), open_study(results)
    target = study.given / "dicom" if output_dir is None else as_path(output_dir)
    refuse_mixing(target, anonymous)
    key = key_of(study) if anonymous else None
    written, faults = [], []
    of_dicom = {result.subject for result in study.results() if not why_not_dicom(result)}
    for fault in subjects.left_out:
        if fault.subject in of_dicom or fault in study.damaged:
            faults.append(f"{fault.subject}: {fault}")
        else:
            log.warning("%s is skipped: %s.", fault.subject, fault)
    for name, subject in sorted(subjects.by_name.items()):
        if reason := why_not_dicom(subject.results[0]):
            log.warning("%s is skipped: %s.", name, reason)
            continue
        try:
            written += export_subject(study, name, target, key)
        except InputError as error:
            faults.append(f"{name}: {error}")
        except Exception as error:  # an odd header can make pydicom and highdicom raise nearly anything
            faults.append(f"{name}: cannot be written as DICOM ({type(error).__name__}: {error})")
    print(f"{len(written)} DICOM files in {target}" if written else "Nothing was exported.")
    if written and anonymous:
        print("Text that is burnt into an image is not removed.")
    raise_faults(faults)
    return written
