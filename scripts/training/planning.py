"""Planning a run from its labelled scans: the pixels, the window, and what the clean-up may assume."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from scipy import ndimage

from ..core.anatomy import HEART, IGNORED, PART_OF, Anatomy, LabelOrder, Structures, parse_label_order
from ..core.faults import InputError
from ..inference.boxes import MULTIPLE
from ..inference.model import Model
from ..inference.parts import largest_component
from ..inference.stored import read_description
from ..scans.entries import EntryReader
from ..scans.scan import Label, Scan

WINDOW = 144
FIELD_MM = 180.0  # of a window. It is halved or doubled until the structures span between these shares of it:
SPANNED = (1 / 3, 0.9)
MOST_ENLARGED = 3  # times the scans' own resolution
SMALLEST_WINDOW = 3 * MULTIPLE
PERCENTILES = (0.5, 99.5)
WASHED_OUT = 0.4  # of the range: if the structures are nowhere darker, what is darker is not tissue
FLOOR = 3.0  # percent
PREDICTED_SCANS = 5
OBLIQUE_DEGREES = 20  # beyond this, which way is up in a slice starts to depend on how it was planned
SAME_WAY = 0.9  # the length of the mean of unit vectors that all point about one way
APART = 0.15  # of the structures' span: the least distance between two of them that has a direction
ONE_PIECE = 0.95  # of a structure's voxels; labels have stray ones


@dataclass(frozen=True)
class Plan:
    anatomy: Anatomy
    pixel_mm: float | None = FIELD_MM / WINDOW
    window: int | None = WINDOW
    resize: int | None = None
    percentiles: Sequence[float] = PERCENTILES
    floor: float | None = None

    def anatomy_with(self, upright: bool) -> Anatomy:
        return replace(self.anatomy, upright=upright)

    def window_at(self, pixel_mm: float | None) -> int | None:
        """The window that spans the planned field with other pixels."""
        if not (self.window and self.pixel_mm and pixel_mm):
            return self.window
        return _whole_patches(self.window * self.pixel_mm / pixel_mm)


def stored_plan(description: Mapping[str, Any]) -> Plan:
    """The plan in a `model.json`."""
    return Plan(
        Anatomy.from_stored(description), window=description["prediction"]["window"], **description["preprocessing"]
    )


class _Seen(NamedTuple):
    """What one labelled frame shows."""

    span_mm: float  # of all the structures, within a slice
    side_mm: float  # of the image
    pixel_mm: float
    darkest: float  # of the structures, from 0 to 1 between the usual percentiles
    present: dict[str, bool]  # of the structures that it speaks for
    one_piece: dict[str, bool]  # of those that it has whole
    joined: bool | None  # None if it leaves anything out
    centres_mm: dict[str, np.ndarray]  # within a slice
    oblique: bool


def _whole_patches(pixels: float) -> int:
    return max(SMALLEST_WINDOW, MULTIPLE * math.ceil(round(pixels) / MULTIPLE))


def _is_one_piece(region: np.ndarray) -> bool:
    return bool(largest_component(region).sum() >= ONE_PIECE * region.sum())


def _darkest(image: np.ndarray, region: np.ndarray) -> float:
    if not region.any():
        return 0.0
    return float(np.interp(np.percentile(image[region], 1), np.percentile(image, PERCENTILES), (0, 1)))


def _look_at(scan: Scan, label: Label, structures: Structures) -> Iterator[_Seen]:
    pixel_mm = np.array(scan.grid.pixel_mm)
    frames = label.structures.values_in(structures)[label.values]
    for number, (image, frame) in enumerate(zip(scan.voxels, frames, strict=True)):
        spoken = structures.among(label.labelled_in(number))
        frame[frame == IGNORED] = 0
        boxes = ndimage.find_objects((frame > 0).view(np.uint8))
        drawn = frame[boxes[0]] if boxes else frame[:0, :0, :0]
        regions = {name: drawn == structures.value(name) for name in spoken}
        yield _Seen(
            span_mm=float((drawn.shape[1:] * pixel_mm).max()),
            side_mm=float((frame.shape[1:] * pixel_mm).max()),
            pixel_mm=float(pixel_mm.min()),
            darkest=_darkest(image, frame > 0),
            present={name: bool(region.any()) for name, region in regions.items()},
            one_piece={n: _is_one_piece(region) for n, region in regions.items() if region.any() and not label.partial},
            joined=_is_one_piece(drawn > 0) if boxes and spoken == structures and not label.partial else None,
            centres_mm={n: np.argwhere(r)[:, 1:].mean(0) * pixel_mm for n, r in regions.items() if r.any()},
            oblique=bool(np.degrees(nib.affines.obliquity(scan.grid.affine_mm)).max() > OBLIQUE_DEGREES),
        )


def _preprocessing(seen: Sequence[_Seen]) -> dict[str, Any]:
    span_mm, side_mm, pixel_mm, darkest = np.median([frame[:4] for frame in seen], axis=0)
    field_mm = FIELD_MM
    while span_mm < SPANNED[0] * field_mm and field_mm / 2 / WINDOW >= pixel_mm / MOST_ENLARGED:
        field_mm /= 2
    while span_mm > SPANNED[1] * field_mm:
        field_mm *= 2
    window = min(WINDOW, _whole_patches(side_mm / field_mm * WINDOW))
    return {"pixel_mm": field_mm / WINDOW, "window": window, "floor": FLOOR if darkest > WASHED_OUT else None}


def _is_upright(seen: Sequence[_Seen], names: Structures) -> bool:
    """A heart is imaged at any angle. Other structures are upright unless the scans' angles or their layout vary."""
    if names.among(HEART) or any(frame.oblique for frame in seen):
        return False
    for first, second in combinations(names, 2):
        both = [frame for frame in seen if {first, second} <= frame.centres_mm.keys()]
        steps = [(frame.centres_mm[second] - frame.centres_mm[first]) / frame.span_mm for frame in both]
        ways = [step / length for step in steps if (length := np.linalg.norm(step)) > APART]
        if ways and np.linalg.norm(np.mean(ways, axis=0)) < SAME_WAY:
            return False
    return True


def _anatomy(seen: Sequence[_Seen], before: Anatomy) -> Anatomy:
    """What the labels always show. Where they show nothing, what was known `before` stands.

    Every heart has both ventricles and a wall, even if one label lacks them.
    """

    def always(name: str, answers: list[bool], known: Sequence[str]) -> bool:
        return name not in PART_OF and (all(answers) if answers else name in known)  # a scar may be any shape, or none

    names, single, present = before.structures, [], []
    learnt = names.among([*before.learnt, *(name for x in seen for name, there in x.present.items() if there)])
    for name in names:
        if always(name, [x.one_piece[name] for x in seen if name in x.one_piece], before.single_part):
            single.append(name)
        shown = [x.present[name] for x in seen if name in x.present]
        if (name in HEART and name in learnt) or always(name, shown, before.always_present):
            present.append(name)
    joins = [x.joined for x in seen if x.joined is not None]
    upright = before.upright if len(before.learnt) == len(names) else _is_upright(seen, names)
    return Anatomy(names, learnt, tuple(single), tuple(present), all(joins) if joins else before.joined, upright)


def _known_before(labelled: Structures, stored: Anatomy | None) -> Anatomy:
    """The model takes the labels' structures, unless those are only some of the initial weights': it keeps these."""
    if stored is None:
        return replace(Anatomy.usual(labelled), learnt=())
    if len(labelled.among(stored.structures)) == len(labelled) < len(stored.structures):
        return stored
    usual, heart = Anatomy.usual(labelled), labelled.among(HEART)
    single, present = (labelled.among([*listed, *heart]) for listed in (stored.single_part, stored.always_present))
    joined = stored.joined if len(labelled.among(stored.structures)) == len(labelled) else usual.joined
    return Anatomy(labelled, labelled.among(stored.learnt), single, present, joined, stored.upright)


def plan_training(
    entries: Sequence[Any], load: EntryReader, initial_weights: str | None = None, structures: LabelOrder | None = None
) -> Plan:
    """From the labelled training scans. Initial weights keep the preprocessing that they were trained with.

    Args:
        structures: the network's, if they are not to be the labels'.
    """
    assert load.labelling is not None
    stored = None if initial_weights is None else stored_plan(read_description(initial_weights))
    names = Structures(parse_label_order(structures or load.labelling.structures))  # weights keep no file's values
    before = _known_before(names, stored.anatomy if stored else None)
    seen: list[_Seen] = []
    for entry in entries:
        try:
            scan = load.read(entry)
        except InputError:
            continue  # all bad files are named together, once the scans are loaded
        seen += _look_at(scan, scan.label, before.structures) if scan.label else ()
    anatomy, drawn = _anatomy(seen, before), [frame for frame in seen if frame.span_mm]
    if stored:
        return replace(stored, anatomy=anatomy)
    return Plan(anatomy, **_preprocessing(drawn)) if drawn else Plan(anatomy)


def plan_floor(entries: Sequence[Any], initial_weights: str) -> float | None:
    """The `floor` for scans that may have no label, by the masks that the initial weights give some of them."""
    model, darkest = Model.load(initial_weights), []
    for entry in entries[:: math.ceil(len(entries) / PREDICTED_SCANS) or 1]:
        with suppress(InputError):
            scan = EntryReader(None, max_frames=1).read(entry)
            darkest.append(_darkest(scan.voxels, model.predict_scan(scan, views=1, device="cpu").mask > 0))
    return FLOOR if darkest and np.median(darkest) > WASHED_OUT else model.description["preprocessing"].get("floor")
