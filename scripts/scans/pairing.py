"""Which scan each label belongs to: by its name, by its grid, or by the UIDs of the images that it is drawn on."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..core.anatomy import Structures
from ..core.faults import Fault, InputError
from .formats import hdf5
from .formats.cvi42 import read_workspace
from .formats.dicom import Cine
from .grid import grid_difference, grid_of
from .info import read_info
from .label_parts import LabelParts, Part, find_structure_files
from .labels import LabelSource
from .names import labels_among, pairing_key, phase_of, some, stem, whose_file, without_label_words
from .reading import grid_if_readable, info_folder, naming
from .scan import Entry
from .workspaces import CineContours, Ties

log = logging.getLogger("uavit")

NO_IMAGE = "this label has no image of the same name, and lies on no DICOM cine. That of NAME.nii.gz is NAME_gt.nii.gz"
NOT_PLACED = (
    "its header does not say where it lies, which the label of a DICOM cine must; save it with the cine's geometry"
)


class FoundLabel(NamedTuple):
    path: Path  # its file, or the first of them
    source: LabelSource | None = None

    def of(self, entry: Entry) -> Entry:
        labelled = without_label(entry) | {"label": str(self.path)}
        return labelled | {"label_source": self.source} if self.source else labelled


def without_label(entry: Entry) -> Entry:
    bare = entry.copy()
    bare.pop("label", None)
    bare.pop("label_source", None)
    return bare


@dataclass
class Labels:
    """The labels under a folder. One with a file for each structure goes by a name that no file has."""

    root: Path
    by_name: dict[Path, FoundLabel] = field(default_factory=dict)
    files: set[Path] = field(default_factory=set)  # all volumes that are no scans
    unpaired: dict[Path, str] = field(default_factory=dict)  # the names of those with no scan, and the cause
    seconds: list[tuple[Entry, FoundLabel]] = field(default_factory=list)  # of scans that have one already
    unread: list[Fault] = field(default_factory=list)

    @classmethod
    def among(cls, volumes: Sequence[Path], root: Path, named: set[Path], structures: Structures) -> "Labels":
        """A file that the user has `named` is never a label."""
        labels = set(labels_among(volumes, root)) - named
        images = {pairing_key(path, root) for path in volumes if path not in labels}
        paired = {path for path in labels if pairing_key(path, root, label=True) in images}
        loose = [path for path in sorted({*volumes} - paired - named) if not path.name.lower().endswith(hdf5.SUFFIXES)]
        groups, others = find_structure_files(loose, root, structures)
        if others:
            log.info("Masks of other structures, and passed over: %s", some(others))
        parts = {*others, *(path for group in groups.values() for path in group.files)}
        by_name = {path: FoundLabel(path) for path in labels - parts}
        by_name |= {name: FoundLabel(group.files[0], group) for name, group in groups.items()}
        return cls(root, dict(sorted(by_name.items())), labels | parts)

    @property
    def faults(self) -> list[Fault]:
        unpaired = [Fault(str(self.by_name[name].path), cause) for name, cause in self.unpaired.items()]
        twice = [
            Fault(entry["image"], f"it has two labels, {entry['label']} and {label.path}; move one out of the folder")
            for entry, label in self.seconds
        ]
        return self.unread + unpaired + twice

    def give(self, entry: Entry, label: FoundLabel) -> None:
        if "label" in entry:
            self.seconds.append((entry, label))
        else:
            entry.update(label.of(entry))

    def pair_by_name(self, images: Sequence[Path]) -> dict[Path, list[FoundLabel]]:
        by_key, by_folder, by_place = defaultdict(list), defaultdict(list), defaultdict(list)
        for image in images:
            by_key[key := pairing_key(image, self.root)].append(image)
            by_folder[image.parent].append(image)
            by_place[key[:-1]].append(image)
        pairs: dict[Path, list[FoundLabel]] = {}
        for name, label in self.by_name.items():
            *folders, whose = key = pairing_key(name, self.root, label=True)
            matches = by_key[key]
            if not whose:  # a bare `Segmentation.seg.nrrd` is of the image beside it
                matches = matches or by_folder[name.parent] or by_place[*folders,]
            if not whose and folders and label.source:  # a folder of structures is named after its image, or beside it
                matches = matches or by_key[*folders[:-1], f"_{without_label_words(folders[-1])}"]
                matches = matches or by_place[*folders[:-1],]
            if len(matches) == 1:
                pairs.setdefault(matches[0], []).append(label)
            elif matches:
                self.unpaired[name] = f"this label fits both {matches[0]} and {matches[1]}; name it after one of them"
            else:
                self.unpaired[name] = NO_IMAGE
        return pairs

    def _is_named_for(self, name: Path, entry: Entry) -> bool:
        """It bears the subject's name, or bears nobody's and lies in the subject's folder."""
        if whose := whose_file(name.with_name(f"{without_label_words(stem(name))}.nii")):
            return whose == Path(entry["subject"]).name.lower()
        place = pairing_key(name, self.root)[:-1]
        return pairing_key(Path(entry["image"], "cine"), self.root)[: len(place)] == place

    def _parts_on(self, name: Path, entry: Entry, cine: Cine) -> list[Part]:
        """A label of one volume names its frame: by its number, or as ED or ES if Info.cfg has those."""
        label = self.by_name[name]
        grid = grid_if_readable(label.path)
        phase = phase_of(without_label_words(stem(name))) if grid and grid.shape[0] == 1 else None
        if isinstance(phase, str):
            facts = read_info(info_folder(Path(entry["image"]), cine))
            frame = facts.get("ed_frame") if phase == "ED" else facts.get("es_frame")
        else:
            frame = phase
        if frame is not None and not 1 <= frame <= cine.shape[3]:
            raise InputError(f"it is of frame {frame}, and its cine has frames 1 to {cine.shape[3]}", label.path)
        parts = label.source.parts if isinstance(label.source, LabelParts) else [Part(label.path)]
        return [part._replace(frame=None if frame is None else frame - 1) for part in parts]

    def pair_with_cines(self, cines: Sequence[tuple[Entry, Cine]]) -> None:
        """Those that no file is the image of. The grid decides, and among equal grids the name."""
        signatures = [grid_of(cine.open().header, sized=True).signature for _, cine in cines]
        by_cine = defaultdict(list)
        for name in [name for name, cause in self.unpaired.items() if cause == NO_IMAGE and cines]:
            grid = grid_if_readable(self.by_name[name].path)
            signature = grid.signature if grid and grid.placed else None
            on_grid = {n for n, other in enumerate(signatures) if signature and not grid_difference(signature, other)}
            named = {n for n, (entry, _) in enumerate(cines) if self._is_named_for(name, entry)}
            matches = sorted(on_grid & named or on_grid or named)
            if matches and grid and not grid.placed:
                self.unpaired[name] = NOT_PLACED
            elif len(matches) > 1:
                first, second = (cines[n][0]["subject"] for n in matches[:2])
                self.unpaired[name] = f"this label fits both {first} and {second}; name it after one of them"
            elif matches:
                del self.unpaired[name]
                try:
                    parts = self._parts_on(name, *cines[matches[0]])
                    by_cine[matches[0]].append(parts)
                except InputError as error:
                    self.unread.append(Fault.of(error))
        for number, labels in by_cine.items():
            frames = {parts[0].frame for parts in labels}
            if len(frames - {None}) == len(labels):  # each has a frame of its own, so they are one label
                labels = [[part for parts in labels for part in parts]]
            for parts in labels:
                self.give(cines[number][0], FoundLabel(parts[0].path, LabelParts(tuple(parts))))

    def add_workspaces(self, paths: Sequence[Path], cines: Sequence[tuple[Entry, Cine]]) -> None:
        entries, ties = {id(cine): entry for entry, cine in cines}, Ties([cine for _, cine in cines] if paths else [])
        for path in paths:
            try:
                with naming(path):
                    studies = read_workspace(path)
            except InputError as error:
                self.unread.append(Fault.of(error))
                continue
            for study in studies or [[]]:
                try:
                    tied = ties.of(path, study)
                except InputError as error:
                    self.unread.append(Fault(str(path), error.cause))
                    continue
                for contours in tied:
                    earlier = (entry := entries[id(contours.cine)]).get("label_source")
                    if isinstance(earlier, CineContours) and earlier.draws_as(contours):
                        log.info("%s: a copy of %s, and passed over.", path, earlier.path)
                    else:
                        self.give(entry, FoundLabel(path, contours))
