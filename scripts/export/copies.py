"""A subject's copy under a pseudonym. No file is copied: each is written anew from arrays and listed fields."""

import logging
from collections.abc import Collection
from dataclasses import replace

from ..scans.anonymous import bare_grid
from ..scans.formats.nifti import nifti_bytes, open_nifti
from ..scans.reading import naming, read_scan
from ..study.automatic import automatic_bytes, mask_bytes
from ..study.log import Log
from ..study.long_axes import long_axes_bytes, read_long_axes
from ..study.opening import log_files
from ..study.records import compact
from ..study.replay import Masks
from ..study.result import AUTOMATIC, IMAGE, LONG_AXES, MASK, RECORD, UNCERTAINTY, Result, Visit, result_bytes
from ..study.store import Study
from ..study.subjects import Subject
from .anonymous import anonymous_result, anonymous_step
from .keys import Key

log = logging.getLogger("uavit")


def _scan_name(subject: str, number: str | None, phase: int | str | None) -> str:
    """The scans of a subject that has several are numbered."""
    ending = f"_frame{phase:02}" if isinstance(phase, int) else f"_{phase}" if phase else ""
    return subject + ending if number is None else f"{subject}/{number}{ending}"


def _arrays(study: Study, result: Result, masks: Masks) -> dict[str, bytes]:
    """By their files' endings."""
    grid = bare_grid(masks.automatic.grid)
    files = {
        AUTOMATIC: automatic_bytes(masks.automatic._replace(grid=grid)),
        MASK: mask_bytes(masks.mask, grid, result.record.anatomy.structures),
    }
    scan = read_scan(image) if (image := study.image_of(result)) else None
    if scan and scan.grid.shape == grid.shape and result.source.digest in (scan.digest, None):
        files[IMAGE] = nifti_bytes(grid.to_file(compact(scan.voxels)), grid)
    elif result.source.digest:
        log.warning("Warning: the scan of %s is gone or has changed, so its copy has masks and no image.", result.name)
    if (path := study.file(result.name, UNCERTAINTY)).is_file():
        with naming(path):
            files[UNCERTAINTY] = nifti_bytes(open_nifti(path).read(), grid)
    if views := read_long_axes(study, result.record):
        files[LONG_AXES] = long_axes_bytes(views)
    return files


def copy_subject(study: Study, subject: Subject, target: Study, key: Key, keep: Collection[str] = ()) -> str:
    """Returns its pseudonym. `keep` are the facts that leave only on request."""
    pseudonym, count, row = key.pseudonym(subject.name), len(subject.results), subject.row
    visit = Visit(f"patient_{key.digest('patient', row['patient'])[:10]}", row["visit"], row["days_from_first"])
    names = {  # with so many digits that they stay in their order
        result.name: _scan_name(pseudonym, f"{number:0{len(str(count))}}" if count > 1 else None, result.record.phase)
        for number, result in enumerate(subject.results, 1)
    }
    with study.locked():
        opened = study.open(subject)
    files = log_files(Log(pseudonym, tuple(anonymous_step(step, names, key) for step in opened.log.steps)))
    for result, masks in zip(subject.results, opened.masks().values(), strict=True):
        name = names[result.name]
        files |= {name + ending: content for ending, content in _arrays(study, result, masks).items()}
        files[name + RECORD] = result_bytes(replace(anonymous_result(result, name, pseudonym, keep), visit=visit))
    target.commit(files)
    return pseudonym
