"""Files that would each pass for a subject, and are parts of one scan: its channels, echoes, slices or frames."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from ..core.faults import InputError
from ..core.flags import Flag, Kind
from .grid import SAME_DIRECTION, Grid
from .names import is_sorting_folder, names_a_patient, names_a_visit, stem
from .reading import grid_if_readable, read_scan
from .scan import Entry, Scan

log = logging.getLogger("uavit")

MOST_CHANNELS = 8  # more files that are numbered from 0000 are patients, or frames
ALIKE = 0.9  # the correlation of two frames of a heart. That of two people's scans is less
MOST_VISITS = 4  # more files named `t1`, `t2`, ... are frames
APART_MM = 1.0

_CHANNEL = re.compile(r"(.+)_(\d{4})")
# As dcm2niix and BIDS name them.
_ECHO = re.compile(r"[_-]e(?:cho[_-]?)?(\d{1,2})(?=[_-]|$)", re.IGNORECASE)
_COMPONENT = re.compile(r"[_-](?:part-)?(?:mag|magnitude|(ph|phase|real|imag|imaginary))(?=[_-]\D|$)", re.IGNORECASE)
_SLICE_NUMBER = re.compile(r"(?<![a-z])(slice|sl|z)[_ -]?\d+", re.IGNORECASE)
_PART_FOLDER = re.compile(r"(slice|sl|z|phase|ph|time|series|.*cine.*?|.*sax.*?)[_ -]?\d+", re.IGNORECASE)

_SLICES = "the slices of one stack; join them into one file, or give uavit their DICOM files"
_FRAMES = (
    "frames or versions of one scan; keep one version, and save frames in one file or as NAME_frame01, NAME_frame02"
)


def _channels(images: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each of nnU-Net's further channels, with the first. `case_0000`, `case_0001` alone may be two patients."""
    cases = defaultdict[Path, dict[int, Path]](dict)
    for path in images:
        if match := _CHANNEL.fullmatch(stem(path)):
            cases[path.with_name(match[1])][int(match[2])] = path
    in_folder = Counter(case.parent for case in cases)
    for case, files in cases.items():
        is_a_case = in_folder[case.parent] > 1 or case.name[-1].isdigit() or is_sorting_folder(case.parent.name)
        if is_a_case and 0 in files and max(files) < MOST_CHANNELS:
            yield from ((path, files[0]) for number, path in files.items() if number)


def _echoes_and_phases(images: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each later echo and each image that is no magnitude, with the first echo's magnitude."""
    scans = defaultdict(list)
    for path in images:
        echo, component = _ECHO.search(stem(path)), _COMPONENT.search(stem(path))
        rank = bool(component and component[1]), int(echo[1]) if echo else 0
        scans[path.parent, _COMPONENT.sub("", _ECHO.sub("", stem(path)))].append((rank, path))
    for ranked in scans.values():
        best, first = min(ranked)
        yield from ((path, first) for rank, path in ranked if rank > best)


def other_contrasts(images: Sequence[Path], wanted: Collection[Path]) -> set[Path]:
    """The files that show another's slices in another contrast, and are passed over unless they are `wanted`."""
    found = set()
    for words, pairs in {"channel": _channels(images), "echo or component": _echoes_and_phases(images)}.items():
        for path, first in pairs:
            grid, other = grid_if_readable(path), grid_if_readable(first)
            if path not in wanted and grid and other and grid.same_as(other):
                log.warning("Warning: %s: another %s of %s, and passed over: uavit reads one.", path, words, first.name)
                found.add(path)
    return found


def _telling_names(first: Path, second: Path) -> tuple[Path, str, str] | None:
    """The folder in which two paths part, and their names there, if they differ in nothing else."""
    if first.parent == second.parent:
        return first.parent, stem(first), stem(second)
    if first.name == second.name and first.parent.parent == second.parent.parent:
        numbered = all(_PART_FOLDER.fullmatch(path.parent.name) for path in (first, second))
        return (first.parent.parent, first.parent.name, second.parent.name) if numbered else None
    return None


def _are_slices(names: Sequence[str], one: Grid, other: Grid) -> bool:
    """By their names, or by their headers: single slices, each straight behind the other."""
    if one.shape[2:] != other.shape[2:]:
        return False
    if names[0] != names[1] and _SLICE_NUMBER.sub("", names[0]) == _SLICE_NUMBER.sub("", names[1]):
        return True
    if not all(grid.shape[1] == 1 and grid.placed for grid in (one, other)):
        return False
    offset = other.corners()[0] - one.corners()[0]
    depth_mm = abs(offset @ one.normal)
    aside_mm = np.linalg.norm(np.cross(offset, one.normal))
    return bool(abs(one.normal @ other.normal) > SAME_DIRECTION and aside_mm < APART_MM < depth_mm)


def _family(names: Sequence[str]) -> str | None:
    """What two names share if they differ only in their last word or number, and that is not a patient's number."""
    names = sorted(names, key=len)
    starts = [re.sub(r"\d+$", "#", name) if name[-1:].isdigit() else re.sub(r"[^\W_]+\W*$", "", name) for name in names]
    if re.match(rf"{re.escape(names[0])}[\W_]", names[1]):
        return names[0]
    return starts[0] if starts[0] == starts[1] and starts[0] and not names_a_patient(names[0]) else None


def _are_alike(first: Scan, second: Scan) -> bool:
    """Exact copies are named as that, once all scans are read."""
    frames = [scan.voxels[0, :, ::2, ::2].ravel() for scan in (first, second)]
    with np.errstate(all="ignore"):
        return first.digest != second.digest and bool(np.corrcoef(frames)[0, 1] > ALIKE)


def _relation() -> Callable[[Path, Path], str | None]:
    """What two neighbouring files are to each other. Once two of a family are unalike, no more of it are read."""
    grid, scan, unalike = lru_cache(2)(grid_if_readable), lru_cache(2)(read_scan), set()

    def relation(first: Path, second: Path) -> str | None:
        if not ((parting := _telling_names(first, second)) and (one := grid(first)) and (other := grid(second))):
            return None
        folder, names = parting[0], parting[1:]
        if _are_slices(names, one, other):
            return _SLICES
        family = folder, _family(names)
        if family[1] is None or family in unalike or not one.same_as(other):
            return None
        try:
            if _are_alike(scan(first), scan(second)):
                return _FRAMES
        except InputError:
            return None  # reading the scan will name the fault
        unalike.add(family)
        return None

    return relation


def flag_split_files(subjects: Sequence[list[Entry]]) -> None:
    """Flag subjects whose files belong together, and make them one patient, whom no split parts."""
    by_file = {Path(scans[0]["image"]): scans for scans in subjects if "source" not in scans[0]}
    relation = _relation()
    for cause, pairs in groupby(pairwise(sorted(by_file)), lambda pair: relation(*pair)):
        run = list(dict.fromkeys(path for pair in pairs for path in pair))
        are_visits = len(run) <= MOST_VISITS and any(names_a_visit(stem(path)) for path in run)
        if not cause or are_visits:
            continue
        flag = Flag(Kind.SPLIT_FILES, values={"count": len(run), "cause": cause})
        entries = [entry for path in run for entry in by_file[path]]
        for entry in entries:
            entry["patient"] = entries[0]["patient"]
            entry["flags"] = [*entry.get("flags", ()), flag]
