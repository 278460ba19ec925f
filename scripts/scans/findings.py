"""What `check` and `train` say of the scans that they read: what the labels hold, and what may be a mistake."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..core.anatomy import HEART
from .heart_shapes import contradicts_order, has_round_rv
from .scan import Label, Scan

log = logging.getLogger("uavit")

_KEEP_ONE = "Keep one, or it counts twice"
_SUSPECT_SHAPES = {
    "the myocardium does not surround the LV": contradicts_order,
    "what is read as the RV is round, like an LV": has_round_rv,
}


def describe_labels(scans: Sequence[Scan]) -> Iterator[str]:
    """A line for each value, and one for the labels that leave slices out."""
    if not (labels := [scan.label for scan in scans if scan.label]):
        return
    drawn = [label.drawn for label in labels]
    for value, name in zip(labels[0].structures.file_values, labels[0].structures, strict=True):
        present = sum(name in names for names in drawn)
        unlabelled = sum(name in label.unlabelled for label in labels)
        rest = {"absent from": len(labels) - present - unlabelled, "not labelled in": unlabelled}
        more = "".join(f", {words} {count}" for words, count in rest.items() if count)
        yield f"Value {value}, {name}: in {present} of {len(labels)} labelled scans{more}"
    if partial := [label.path for label in labels if label.partial]:
        yield f"Partial labels: {len(partial)}, such as {partial[0]}. Their other slices count as unlabelled"


def _label_warnings(labels: Sequence[Label]) -> Iterator[str]:
    yield from (f"{label.path}: {warning}" for label in labels for warning in label.warnings)
    if not labels:
        return
    structures = labels[0].structures
    if nowhere := sorted(set(structures).difference(*(label.drawn for label in labels)), key=structures.index):
        names = " or ".join(nowhere)
        yield f"no label has the value of {names}. If that was drawn, check label_order, which is {structures.text}"
    for words, is_suspect in _SUSPECT_SHAPES.items():
        if odd := [label.path for label in labels if is_suspect(structures.values_in(HEART)[label.values])]:
            yield (
                f"in {len(odd)} labels, such as {odd[0]}, {words}. Check label_order: ACDC's is RV,MYO,LV, "
                "M&Ms' is LV,MYO,RV, and that of a label of the LV alone is LV."
            )


def warn_of_mistakes(scans: Sequence[Scan]) -> None:
    by_voxels: dict[str, dict[str, None]] = defaultdict(dict)
    for scan in scans:
        by_voxels[scan.digest][str(scan.path)] = None
    copies = [paths for paths in by_voxels.values() if len(paths) > 1]
    for warning in (
        *(f"{scan.path}: {flag}" for scan in scans for flag in scan.flags),
        *(f"the same scan under {len(paths)} names: {', '.join(paths)}. {_KEEP_ONE}" for paths in copies),
        *_label_warnings([scan.label for scan in scans if scan.label]),
    ):
        log.warning("Warning: %s", warning)
