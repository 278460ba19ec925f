"""Results that no network made here: masks from elsewhere, and another folder's results with their logs."""

import logging
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.anatomy import Anatomy, Structures
from ..core.faults import InputError
from ..inference.prediction import Prediction
from ..scans.masks import label_files, read_mask
from ..scans.scan import Entry
from .automatic import Automatic, automatic_bytes, mask_bytes, read_automatic
from .following import follow
from .log import log_name
from .long_axes import has_long_axes, with_long_axes
from .opening import Opened
from .records import make_record
from .result import AUTOMATIC, ENDINGS, LONG_AXES, MASK, RECORD, Imported, Result, Source
from .saving import Unsaved, image_files, replace_results
from .sources import content_digest, describe_source, stamp_of
from .store import Study
from .subjects import Subject

log = logging.getLogger("uavit")


def _unsaved(study: Study, entry: Entry, structures: Structures, imported: Imported) -> Unsaved:
    stamp = stamp_of(Path(os.path.abspath(entry["image"])))
    (scan, mask), anatomy = read_mask(entry, structures), Anatomy.usual(structures)
    drawn = Prediction(scan, anatomy, mask)
    source = describe_source(scan, entry, stamp) if len(scan.voxels) else Source(patient=entry.get("patient"))
    result, files = with_long_axes(Result(make_record(drawn, anatomy), source, imported=imported), entry, drawn)
    automatic = Automatic(scan.grid, scan.grid.numbered(mask), np.zeros_like(mask))
    files |= image_files(scan) | {AUTOMATIC: automatic_bytes(automatic)}
    if not imported.stands_in:
        files[MASK] = mask_bytes(automatic.mask, scan.grid, structures)
    return Unsaved(result, automatic, files)


def refuse_another_order(result: Result, structures: Structures, advice: str) -> None:
    if (stored := result.record.anatomy.structures).text != structures.text:
        raise InputError(f"the masks of {result.subject} hold {stored.text}, and not {structures.text}; {advice}")


def import_mask(study: Study, entry: Entry, structures: Structures, folder: Path) -> None:
    """Make a mask the automatic result of its scan, unless it is that already. `folder` is resolved, and holds it."""
    file = Path(entry["label"]).resolve()
    is_own_file = file == study.file(entry["name"], MASK).resolve()  # what changes in that goes into the log
    files, is_plain = [path.resolve() for path in label_files(entry)], not entry.keys() & {"source", "label_source"}
    digest, stands_in = None if is_own_file else content_digest(files), is_plain and folder == study.path.resolve()
    imported = Imported(list(map(str, files)), str(folder), digest, stands_in)
    with study.locked():
        earlier, reviewed = study.readable(entry["name"]), study.log(entry["subject"]).reviewed
        other = earlier and Path(earlier.imported.files[0] if earlier.imported else study.file(earlier.name, MASK))
        if earlier and other and (earlier.made or (other.exists() and other.resolve().parent != file.parent)):
            raise InputError(f"{other} has a result of that name here; choose another --output_dir", file)
        if earlier and reviewed:
            refuse_another_order(earlier, structures, "they have been reviewed as that, so choose another --output_dir")
        is_same = earlier and earlier.imported and earlier.imported.digest == imported.digest
        if earlier and is_same and earlier.record.anatomy.structures.text == structures.text:
            with suppress(InputError):  # if it is damaged, or its scan has changed, it is made again
                read_automatic(study.file(earlier.name, AUTOMATIC))
                [earlier] = follow(study, [earlier], stamp_of)
                return _renew(study, replace(earlier, imported=imported), entry, structures)
        new = _unsaved(study, entry, structures, imported)
        if not earlier and not is_own_file and MASK in new.files and study.file(entry["name"], MASK).exists():
            raise InputError("it would be overwritten; choose another --output_dir", study.file(entry["name"], MASK))
        replace_results(study, [new], keep_old=not is_own_file and (reviewed or MASK not in new.files))


def _renew(study: Study, result: Result, entry: Entry, structures: Structures) -> None:
    """An unchanged mask may have moved, or have new long-axis views beside it."""
    if not has_long_axes(study, result, entry) and result.imported:
        new = _unsaved(study, entry, structures, result.imported)
        result = result.with_record(long_axes=new.result.record.long_axes)
        result = result.with_source(long_axes_stamp=new.result.source.long_axes_stamp)
        study.commit(new._replace(result=result).named(RECORD, LONG_AXES))
    elif result != study.result(result.name):
        study.update(result)


def copy_subject(study: Study, subject: Subject, target: Study) -> None:
    """Its automatic results and its whole log. What was decided in `target` alone is never overwritten."""
    with study.locked(), target.locked():
        opened = study.open(subject)
        for result in subject.results:
            if (other := target.readable(result.name)) and other.source.digest != result.source.digest:
                raise InputError(f"holds another result named {result.name}; choose another --output_dir", target.path)
            if not other and target.file(result.name, MASK).exists():
                raise InputError("it would be overwritten; choose another --output_dir", target.file(result.name, MASK))
        if copies := [copy for result in subject.results if (copy := target.readable(result.name))]:
            Opened(target, copies)  # this logs what another viewer has edited there
        theirs = target.log(subject.name).steps
        if theirs != opened.log.steps[: len(theirs)]:
            return log.warning(
                "Warning: %s was reviewed in %s too, and stays as it is there.", subject.name, target.path
            )
        names = [result.name + ending for result in subject.results for ending in ENDINGS if ending != MASK]
        files = {name: (study.path / name).read_bytes() for name in names if (study.path / name).is_file()}
        for name, masks in opened.masks().items():
            files[name + MASK] = opened.mask_file(name, masks.mask)
        if opened.log.steps:
            files[log_name(subject.name)] = replace(opened.log, behind={}).to_bytes()
        target.commit(files)
