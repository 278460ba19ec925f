"""Finding a result's cine again, and writing its objects."""

import glob
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from pydicom import Dataset

from ...core.faults import InputError
from ...core.files import write_bytes
from ...core.modes import protect
from ...scans.archives import on_disk
from ...scans.formats.dicom.cine import Cine, Frame
from ...study.replay import Masks
from ...study.result import RECORD, Result, Source
from ...study.sources import holds_dicom, is_gone, read_source
from ...study.store import Study
from ...study.subjects import Subject
from ..keys import Key
from .anonymous import METHOD, anonymous_images, mark_undated
from .report import make_report
from .segmentation import Drawn, make_segmentation
from .sources import source_image
from .versions import encoded, read_earlier, seal

log = logging.getLogger("uavit")


def why_not_dicom(result: Result) -> str | None:
    if result.anonymous:
        return "it is anonymous, and keeps no way back to its images"
    place = result.source.place
    return None if result.source.cine or (place and holds_dicom(Path(place))) else "it did not come from DICOM"


def _cine_of(source: Source) -> Cine:
    """With the very voxels that were segmented."""
    if not source.place or is_gone(source):
        raise InputError(f"its images are no longer at {source.place}; run uavit segment on their new folder")
    scan = read_source(source, Path(source.place))
    if scan and scan.digest == source.digest and isinstance(scan.source, Cine):
        return scan.source
    raise InputError(f"the images at {source.place} have changed since they were segmented; run uavit segment again")


def _segmentations(
    subject: Subject, masks: Masks, cine: Cine, image_of: Callable[[Frame], Dataset]
) -> dict[str, Drawn]:
    """By phase."""
    record, view, drawn = subject.records[0], subject.view, {}
    mask = masks.automatic.grid.to_file(masks.automatic.grid.numbered(masks.mask))
    phases = {"ED": view.ed, "ES": view.es} if view.has_ventricle else {"": view.ed}
    for phase, moment in phases.items():
        if moment is None:
            continue
        if moment.record.name != record.name:
            raise InputError(
                "a frame of it is measured from another file than its DICOM cine; segment the cine by itself"
            )
        place = moment.place
        edited = moment.frame.doubt is None or moment.key in subject.corrected_frames
        if own := make_segmentation(cine, image_of, place, mask[..., place], record.anatomy.structures, phase, edited):
            drawn[phase] = own
    if not drawn:
        raise InputError("its mask is empty")
    return drawn


def _datasets(subject: Subject, masks: Masks, cine: Cine, base: Path, key: Key | None) -> dict[Path, Dataset]:
    """By their files. With a `key` they are anonymous, and the images are among them."""
    images = anonymous_images(cine, key) if key else {}
    datasets = {Path(f"{base}_image_{image.InstanceNumber:04}.dcm"): image for image in images.values()}

    def add(kind: str, dataset: Dataset) -> None:
        path = Path(f"{base}_{kind}.dcm")
        if key:
            mark_undated(dataset)
        seal(dataset, read_earlier(path), dated=not key)
        datasets[path] = dataset

    drawn = _segmentations(subject, masks, cine, images.__getitem__ if key else source_image)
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


def export_subject(study: Study, name: str, target: Path, key: Key | None) -> list[Path]:
    with study.locked():
        subject, masks = study.with_masks(name)
    result = subject.results[0]
    base = target / (key.pseudonym(name) if key else result.name)
    cine = cache(lambda: _cine_of(result.source))
    earlier = _own_files(base, None if key or target.resolve().is_relative_to(study.given.resolve()) else cine)
    if subject.row.get("excluded"):
        log.warning("%s is skipped: it is excluded.%s", name, " Its earlier export is deleted." if earlier else "")
        for path in earlier:
            path.unlink()
        return []
    datasets = _datasets(subject, masks[result.name], cine(), base, key)
    if foreign := [path for path in datasets if path.exists() and path not in earlier]:
        raise InputError(f"{foreign[0]} is no export of this study; move it, or choose another --output_dir")
    contents = {path: encoded(dataset) for path, dataset in datasets.items()}  # all or none
    protect(target, [study.file(result.name, RECORD), *map(on_disk, cine().files)])
    for path, content in contents.items():
        write_bytes(path, content)
    for path in set(earlier) - contents.keys():  # beside today's files, they would pass for current
        path.unlink()
    if key:
        print(f"{name} is {base.name}")
    return list(contents)


def refuse_mixing(target: Path, anonymous: bool) -> None:
    """People send a folder whole."""
    for earlier in filter(None, map(read_earlier, target.rglob("*_report.dcm"))):
        if (earlier.get("DeidentificationMethod") == METHOD) != anonymous:
            kind = "not anonymous" if anonymous else "anonymous"
            raise InputError(f"{target}: holds an export that is {kind}; choose another --output_dir")
