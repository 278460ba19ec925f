"""Masks that a person has corrected or drawn, as cases to measure."""

import logging
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import torch
from monai.transforms import Transform

from ..faults import InputError
from ..files import as_path
from ..scans.info import read_info
from ..scans.labels import read_label
from ..scans.layouts import RESULT_ENDINGS, survey, walk
from ..scans.names import is_label, stem, subjects_of, without_label_ending
from ..scans.reading import SUFFIXES, read_scan
from ..scans.source import Case
from ..structures import STRUCTURES, LabelOrder, parse_label_order
from .records import RECORD_ENDING, mask_digest, read_record

log = logging.getLogger("uavit")


def find_masks(dataset_dir: object) -> list[Case]:
    """Each mask in a folder, with its record and its scan where they can be found."""
    given = as_path(dataset_dir)
    if dataset_dir is None or not given.is_dir():
        raise InputError(f"{dataset_dir}: no such folder; name the one that holds the masks")
    volumes = [path for path in walk(given) if path.name.lower().endswith(SUFFIXES)]
    by_name = defaultdict(list)
    for path in [path for path in volumes if is_label(path, given)] or volumes:
        if not path.name.endswith(RESULT_ENDINGS[::2]):
            by_name[path.with_name(without_label_ending(stem(path)))].append(path)
    if not by_name:
        raise InputError(f"{given}: holds no masks, such as NAME_seg.nii.gz")
    labelled: dict[str, Case] = {}
    with suppress(InputError):  # a folder of masks alone holds no scans
        labelled = {case["label"]: case for case in survey(given).cases if "label" in case}
    subjects = subjects_of([Path(f"{base}.nii") for base in by_name], given)
    cases = []
    for base, masks in by_name.items():
        mask = max(masks, key=lambda path: path.stat().st_mtime_ns)
        if len(masks) > 1:
            log.warning("%s is the newest of %d masks of that scan, and is the one measured.", mask, len(masks))
        case = {"name": base.relative_to(given).as_posix(), "subject": subjects[Path(f"{base}.nii")]}
        case |= {key: labelled[str(mask)][key] for key in ("image", "subject") if str(mask) in labelled}
        cases.append(case | {"mask": str(mask), "base": str(base)})
    return cases


class LoadMaskd(Transform):
    """Reads `mask`, with its scan as `image` if that is still there. A mask that is unchanged keeps its `record`."""

    def __init__(self, label_order: LabelOrder | None = None) -> None:
        self.label_order = label_order and parse_label_order(label_order)

    def __call__(self, data: Case) -> Case:
        path, record_path = Path(data["mask"]), Path(data["base"] + RECORD_ENDING)
        record = read_record(record_path) if record_path.is_file() else {}
        places = (data.get("image"), data["base"] + "_image.nii.gz", record.get("scan"))
        image = next((Path(place) for place in places if place and Path(place).is_file()), None)
        scan = image and read_scan(image)
        label_order = self.label_order or record.get("label_order", STRUCTURES)
        mask, grid = read_label(path, scan.grid if scan else None, label_order)
        facts = record.get("facts", {}) | (scan.facts if scan else {}) | read_info(path.parent)
        case = data | {"mask": mask, "grid": grid, "facts": facts, "label_order": label_order}
        case |= {"image": scan and torch.from_numpy(scan.voxels), "path": str(image or path)}
        if not record:
            return case | {"flags": scan.flags if scan else ()}
        if mask_digest(mask, label_order) == record["mask_digest"]:
            return case | {"record": record | {"facts": facts}}
        kept = {key: record[key] for key in ("subject", "scan", "fingerprint") if key in record}
        return case | {"flags": record["flags"], "kept": kept | {"corrected": True}}
