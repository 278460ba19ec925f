"""The label order that a folder states itself, in the `dataset.json` of nnU-Net or the Decathlon."""

import json
import logging
import re
from pathlib import Path

from ..core.anatomy import LabelOrder, heart_name, parse_label_order
from ..core.faults import InputError
from ..core.files import as_path
from .archives import read_limited
from .names import is_sorting_folder
from .reading import naming
from .walking import unzipped, walk

log = logging.getLogger("uavit")

DATASET = "dataset.json"
MOST_BYTES = 2**26
_NO_STRUCTURE = re.compile(r"background|bg|ignored?", re.IGNORECASE)


def _pairs(labels: object) -> dict[str, int]:
    """nnU-Net gives each name its value, or a region its values. The Decathlon gives each value its name."""
    if isinstance(labels, list):
        labels = dict(enumerate(labels))
    if not isinstance(labels, dict):
        raise InputError("its labels name no values")
    pairs = {}
    for key, item in labels.items():
        name, value = (item, key) if isinstance(item, str) and not item.strip().isdigit() else (key, item)
        number = re.fullmatch(r"\[?\s*(\d+)(\.0*)?\s*\]?", str(value))
        if not number:
            raise InputError(f"its label {name!r} is {value!r}, and not one value")
        name = " ".join(re.split(r"[\s,;:=]+", name.strip()))
        if int(number[1]) and not _NO_STRUCTURE.fullmatch(name):
            # nnU-Net's own script for M&Ms calls the wall LVM.
            pairs[heart_name(name) or ("MYO" if name == "LVM" else name)] = int(number[1])
    return pairs


def _stated_order(path: Path) -> str | None:
    """None for a file with no `labels`, which is only a datalist."""
    with naming(path):
        try:
            content = json.loads(read_limited(path, MOST_BYTES))
            fields = {key.strip().lower(): item for key, item in content.items()} if isinstance(content, dict) else {}
            return parse_label_order(_pairs(fields["labels"])).text if fields.get("labels") else None
        except (ValueError, RecursionError) as error:
            cause = error if isinstance(error, InputError) else f"not valid JSON ({error})"
            raise InputError(f"{cause}. Mend it, or name the values with --label_order") from error


def default_label_order(dataset_dir: str | Path | None, otherwise: LabelOrder) -> str:
    """That of a `dataset.json` in the folder, or beside it if the folder is one such as `labelsTr`."""
    files = []
    if dataset_dir not in (None, "") and (folder := as_path(dataset_dir)).exists():
        files = list(unzipped(list(walk(folder)) if folder.is_dir() else [folder], []))
        if is_sorting_folder(folder.resolve().name) and (folder.resolve().parent / DATASET).is_file():
            files.append(folder.resolve().parent / DATASET)
    orders = {order: path for path in files if path.name.lower() == DATASET and (order := _stated_order(path))}
    if len(orders) > 1:
        stated = ", and ".join(f"{path} has {order}" for order, path in orders.items())
        raise InputError(f"the folder's labels are in several orders: {stated}. Use one of those folders at a time")
    for order, path in orders.items():
        log.info("label_order is %s, as %s says.", order, path)
    return next(iter(orders), parse_label_order(otherwise).text)
