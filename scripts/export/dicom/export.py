"""`uavit export`: finding each result's cine again, and writing its objects."""

import glob
import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydicom import Dataset

from ...core.faults import InputError, parse_bool, raise_faults
from ...core.files import as_path, atomic_write
from ...core.modes import derived_from
from ...measures.record import Record
from ...scans.archives import on_disk
from ...scans.formats.dicom.cine import Cine, Frame
from ...scans.formats.dicom.images import lenient
from ...scans.reading import read_scan
from ...study.editing import Editor
from ...study.folder import ResultFolder
from ...study.lists import open_results
from ...study.masks import StoredMask
from ...study.sources import is_gone, read_source
from ...study.subjects import Subject
from ...study.valves import cut_mask
from ..anonymous import WITHHELD
from ..keys import Key
from .anonymous import METHOD, anonymous_images, mark_undated
from .report import make_report
from .segmentation import Drawn, make_segmentation
from .sources import source_image
from .versions import encoded, read_earlier, seal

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


def _segmentations(
    subject: Subject, stored: StoredMask, cine: Cine, image_of: Callable[[Frame], Dataset]
) -> dict[str, Drawn]:
    """By phase."""
    record, view, drawn = subject.records[0], subject.view, {}
    mask = stored.grid.to_file(cut_mask(record, stored.mask, stored.grid))
    phases = {"ED": view.ed, "ES": view.es} if view.has_ventricle else {"": view.ed}
    for phase, moment in phases.items():
        if moment is None:
            continue
        if moment.record.name != record.name:
            raise InputError(
                "a frame of it is measured from another file than its DICOM cine; segment the cine by itself"
            )
        place = moment.place
        edited = moment.frame.doubt is None or any(plane.place == place for plane in record.planes)
        if own := make_segmentation(cine, image_of, place, mask[..., place], record.anatomy.structures, phase, edited):
            drawn[phase] = own
    if not drawn:
        raise InputError("its mask is empty")
    return drawn


def _datasets(subject: Subject, stored: StoredMask, cine: Cine, base: Path, key: Key | None) -> dict[Path, Dataset]:
    """By their files. With a `key` they are anonymous, and the images are among them."""
    images = anonymous_images(cine, key) if key else {}
    datasets = {Path(f"{base}_image_{image.InstanceNumber:04}.dcm"): image for image in images.values()}

    def add(kind: str, dataset: Dataset) -> None:
        path = Path(f"{base}_{kind}.dcm")
        if key:
            mark_undated(dataset)
        seal(dataset, read_earlier(path), dated=not key)
        datasets[path] = dataset

    drawn = _segmentations(subject, stored, cine, images.__getitem__ if key else source_image)
    for phase, part in drawn.items():
        add(f"seg_{phase.lower()}" if phase else "seg", part.dataset)
    add("report", make_report(subject, drawn, anonymous=bool(key)))
    return datasets


def _own_files(base: Path, cine: Callable[[], Cine] | None) -> list[Path]:
    """A subject's earlier export. With `cine`, only those of its study: other results may have used the same name."""
    found = {}
    for path in base.parent.glob(f"{glob.escape(base.name)}_*.dcm"):
        kind = path.stem.removeprefix(f"{base.name}_")
        if re.fullmatch(r"seg(_ed|_es)?|report|image_\d+", kind) and (earlier := read_earlier(path)):
            found[path] = earlier.get("StudyInstanceUID")
    if not (found and cine):
        return list(found)
    study = source_image(cine().slices[0].frames[0]).StudyInstanceUID
    return [path for path, own in found.items() if own == study]


def _export(folder: ResultFolder, name: str, target: Path, key: Key | None) -> list[Path]:
    with folder.locked():
        editor = Editor(folder, name)  # it measures a mask that another program has changed
        subject = folder.subjects().by_name[name]
    record = subject.records[0]
    base = target / (key.pseudonym(name) if key else record.name)
    cine = cache(lambda: _cine_of(folder, record))
    earlier = _own_files(base, None if key or target.resolve().is_relative_to(folder.path.resolve()) else cine)
    if subject.row.get("excluded"):
        log.warning("%s is skipped: it is excluded.%s", name, " Its earlier export is deleted." if earlier else "")
        for path in earlier:
            path.unlink()
        return []
    datasets = _datasets(subject, editor.stored[record.name], cine(), base, key)
    if foreign := [path for path in datasets if path.exists() and path not in earlier]:
        raise InputError(f"{foreign[0]} is no export of this study; move it, or choose another --output_dir")
    contents = {path: encoded(dataset) for path, dataset in datasets.items()}  # all or none
    with derived_from([*folder.results(), *map(on_disk, cine().files)], into=target):
        for path, content in contents.items():
            with atomic_write(path) as draft:
                draft.write_bytes(content)
    for path in set(earlier) - contents.keys():  # beside today's files, they would pass for current
        path.unlink()
    if key:
        print(f"{name} is {base.name}")
    return list(contents)


def _refuse_mixing(target: Path, anonymous: bool) -> None:
    """People send a folder whole."""
    for earlier in filter(None, map(read_earlier, target.rglob("*_report.dcm"))):
        if (earlier.get("DeidentificationMethod") == METHOD) != anonymous:
            kind = "not anonymous" if anonymous else "anonymous"
            raise InputError(f"{target}: holds an export that is {kind}; choose another --output_dir")


@lenient()
def export(results: str | Path, output_dir: str | Path | None = None, anonymous: object = False) -> list[Path]:
    """Write every result that came from DICOM. One that fails does not stop the others."""
    folder, anonymous = open_results(results), parse_bool("anonymous", anonymous)
    target = folder.path / "dicom" if output_dir is None else as_path(output_dir)
    _refuse_mixing(target, anonymous)
    key = folder.key() if anonymous else None
    subjects, written = folder.by_subject(), []
    faults = [str(fault) for fault in folder.left_out]
    for name, records in sorted(subjects.items()):
        if reason := _why_not_dicom(folder, records[0]):
            log.warning("%s is skipped: %s.", name, reason)
            continue
        try:
            written += _export(folder, name, target, key)
        except InputError as error:
            faults.append(f"{name}: {error}")
        except Exception as error:  # an odd header can make pydicom and highdicom raise nearly anything
            faults.append(f"{name}: cannot be written as DICOM ({type(error).__name__}: {error})")
    print(f"{len(written)} DICOM files in {target}" if written else "Nothing was exported.")
    if written and anonymous:
        print("Text that is burnt into an image is not removed.")
    raise_faults(faults)
    return written
