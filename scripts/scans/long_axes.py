"""Long-axis views that lie as files beside a stack: which files they are, whose, and reading them."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..core.faults import Fault, InputError
from ..core.flags import Flag, Kind
from .formats.dicom import Cine
from .names import stem, without_label_ending
from .planes import crosses, is_square_to
from .reading import grid_if_readable, read_scan, refuse_a_label
from .scan import Entry, Scan

log = logging.getLogger("uavit")

FEW_SLICES = 3
_LONG = r"lax?|[hv]la|lvot|rvot|long ?axis|(lax? ?)?([234]|two|three|four) ?(ch(ambers?)?|cv?)|ch[234]"
_SHORT = r"sax?|short ?axis|stack"
_NEITHER = (
    r"cine|[234]d|ed|es|(end ?)?(dia|sy)stol(e|ic)|frame ?\d+|series ?\d+|images?|imgs?|scans?|nifti|nii|seg\d*|0000"
)
_LONG_WORD, _AXIS_WORD = (re.compile(rf"\b({words})\b") for words in (_LONG, f"{_LONG}|{_SHORT}"))
_KIND_WORD = re.compile(rf"\b({_LONG}|{_SHORT}|{_NEITHER})\b")


class _Name(NamedTuple):
    folder: tuple[str, ...]  # less the folders that only say what they hold
    whose: tuple[str, ...]  # the words that say so
    long_axis: bool  # it says that


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.lower()).strip()


def _name(path: Path, root: Path) -> _Name:
    """What follows the word for the axis, such as a series' number, says whose it is only if nothing comes before."""
    folders = [_words(part) for part in path.relative_to(root).parts[:-1]]
    kinds = [part for part in folders if not _KIND_WORD.sub("", part).strip()]
    name = _words(stem(path))
    before, whole = (_KIND_WORD.sub("", text).split() for text in (_AXIS_WORD.split(name)[0], name))
    says_so = any(map(_LONG_WORD.search, (name, *kinds))) and not re.search(rf"\b({_SHORT})\b", name)
    return _Name(tuple(part for part in folders if part not in kinds), tuple(before or whole), says_so)


def find_long_axes(images: Sequence[Path], root: Path) -> dict[Path, list[Path]]:
    """The files that are long-axis views, each with the stacks that it belongs to, which may be none.

    A file of few slices is a view if its name says so, or if it crosses a stack beside it. One of more slices needs
    both: `la_003.nii` may be a scan of the left atrium.
    """
    names, grid = {path: _name(path, root) for path in images}, cache(grid_if_readable)

    def is_thin(path: Path) -> bool:
        return (found := grid(path)) is None or found.shape[1] <= FEW_SLICES

    def lies_across(view: Path, stack: Path) -> bool:
        plane, slices = grid(view), grid(stack)
        if not (plane and slices and plane.placed and slices.placed):
            return False
        return is_square_to(plane, slices) if names[view].long_axis else crosses(plane, slices)

    by_folder, found = defaultdict(list), {}
    for path in images:
        by_folder[names[path].folder].append(path)
    for together in by_folder.values():
        by_owner = defaultdict(list)
        for path in together:
            if not names[path].long_axis and len(together) > 1 and not is_thin(path):
                by_owner[names[path].whose].append(path)
        for path in together:
            whose, named = names[path].whose, names[path].long_axis
            if not named and (not by_owner or not is_thin(path)):
                continue
            # A view that names another person is never this stack's, however it lies.
            owners = [whose[:n] for n in range(len(whose), -1, -1) if whose[:n] in by_owner]
            if not owners and len(by_owner) == 1 and not (named and whose):
                owners = list(by_owner)
            stacks = by_owner[owners[0]] if owners else []
            by_name_alone = named and is_thin(path)
            if not (by_name_alone and (not whose or owners[:1] == [whose])):
                stacks = [stack for stack in stacks if lies_across(path, stack)]
            if stacks or by_name_alone:
                found[path] = stacks
    return found


def is_long_axis_label(path: Path, root: Path) -> bool:
    """By its name and its header, where no image of it is at hand."""
    named = _name(path.with_name(without_label_ending(stem(path)) + ".nii"), root).long_axis
    return named and (grid := grid_if_readable(path)) is not None and grid.shape[1] <= FEW_SLICES


def view_sources(entry: Entry) -> list[tuple[Path, Cine | None]]:
    """As `read_scan` takes them."""
    source = entry.get("source")
    in_study = [(Path(entry["image"]), view) for view in source.views] if isinstance(source, Cine) else []
    return [*in_study, *((Path(path), None) for path in entry.get("long_axes", ()))]


def _read_view(path: Path, source: Cine | None) -> Scan | None:
    scan = read_scan(path, source)
    if source is None:
        try:
            refuse_a_label(scan)
        except InputError:
            log.info("%s: a label of a long-axis view, and passed over.", path)
            return None
    if Flag(Kind.MAYBE_FRAMES) in scan.flags:  # unlike a stack, a view is far likelier to have one slice
        frames = scan.grid.as_frames()
        return replace(scan, grid=frames, voxels=frames.to_stack(scan.grid.to_file(scan.voxels)))
    return scan


def read_views(entry: Entry) -> tuple[list[Scan], list[Fault]]:
    """The long-axis scans that go with an entry, and the faults of those that cannot be read."""
    scans, faults = [], []
    for path, source in view_sources(entry):
        try:
            scans.append(_read_view(path, source))
        except InputError as error:
            faults.append(Fault.of(error))
    return [scan for scan in scans if scan], faults
