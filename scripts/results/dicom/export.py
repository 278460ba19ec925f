"""`uavit export`: finding each result's cine again, and writing its objects."""

import logging
from dataclasses import replace
from pathlib import Path

from ...faults import InputError, parse_bool, raise_faults
from ...files import as_path, atomic_write
from ...measures.record import Record
from ...scans.formats.dicom import Cine
from ...scans.formats.dicom.images import lenient
from ...scans.reading import read_scan
from ..editing import Editor
from ..folder import ResultFolder
from ..lists import open_results
from ..review import short_digest
from ..sources import WITHHELD, cine_key, is_gone, read_source
from .report import make_report
from .segmentation import make_segmentation

log = logging.getLogger("uavit")


def _why_not_dicom(folder: ResultFolder, record: Record) -> str | None:
    if record.scan == WITHHELD:
        return "it is anonymous, and keeps no way back to its images"
    # Earlier releases did not say, but only a DICOM cine went by a folder.
    by_folder = folder.file(record.name, "_image.nii.gz").exists() and not record.scan.endswith((".h5", ".hdf5"))
    is_cine = record.cine or (by_folder and not record.scan_digest)
    return None if is_cine else "it did not come from DICOM"


def _cine_of(folder: ResultFolder, record: Record) -> Cine:
    """With the very voxels that were segmented."""
    if is_gone(record):
        raise InputError(f"its images are no longer at {record.scan}; run uavit segment on their new folder")
    place, digest = Path(record.scan), read_scan(folder.file(record.name, "_image.nii.gz")).digest
    scan = read_source(replace(record, scan_digest=digest), place)
    if scan and scan.digest == digest and isinstance(scan.source, Cine):
        return scan.source
    raise InputError(f"the images at {place} have changed since they were segmented; run uavit segment again")


def _export(folder: ResultFolder, name: str, target: Path, anonymous: bool) -> list[Path]:
    with folder.locked():
        editor = Editor(folder, name)  # it measures a mask that another program has changed
        subject = folder.subjects().by_name[name]
    record, drawn = subject.records[0], {}
    cine, stored = _cine_of(folder, record), editor.stored[record.name]
    mask, structures = stored.grid.to_file(stored.mask), record.anatomy.structures
    phases = {"ED": subject.view.ed, "ES": subject.view.es} if subject.view.has_ventricle else {"": subject.view.ed}
    if any(moment and moment.record.name != record.name for moment in phases.values()):
        raise InputError("a frame of it is measured from another file than its DICOM cine; segment the cine by itself")
    with lenient():
        for phase, moment in phases.items():
            edited = bool(moment and moment.frame.doubt is None)
            if moment and (
                own := make_segmentation(
                    cine, moment.place, mask[..., moment.place], structures, phase, edited, anonymous
                )
            ):
                drawn[phase] = own
        if not drawn:
            raise InputError("its mask is empty")
        datasets = {f"seg_{phase}".rstrip("_").lower(): part.dataset for phase, part in drawn.items()}
        base = f"subject_{short_digest(cine_key(cine))[:10]}" if anonymous else record.name
        paths = []
        for kind, dataset in (datasets | {"report": make_report(subject, drawn)}).items():
            paths.append(target / f"{base}_{kind}.dcm")
            with atomic_write(paths[-1]) as draft:
                dataset.save_as(draft)
    return paths


def export(results: str | Path, output_dir: str | Path | None = None, anonymous: object = False) -> list[Path]:
    """Write every result that came from DICOM. One that fails does not stop the others."""
    folder, anonymous = open_results(results), parse_bool("anonymous", anonymous)
    target = folder.path / "dicom" if output_dir is None else as_path(output_dir)
    written, faults = [], []
    for name, records in sorted(folder.by_subject().items()):
        if reason := _why_not_dicom(folder, records[0]):
            log.warning("%s is skipped: %s.", name, reason)
            continue
        try:
            written += _export(folder, name, target, anonymous)
        except InputError as error:
            faults.append(f"{name}: {error}")
    print(f"{len(written)} DICOM files in {target}" if written else "Nothing was exported.")
    raise_faults(faults)
    return written
