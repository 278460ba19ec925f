"""Which DICOM files make one study, and which of a study's images a cine could be made of."""

import hashlib
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ....core.faults import Fault, InputError
from ....core.flags import Flag, Kind
from .accounting import account
from .choosing import MIN_SLICES, choose_cines
from .cine import Cine
from .images import Image, Key, Other, read_images
from .long_axes import with_long_axes
from .loops import MIN_CINE_FRAMES

log = logging.getLogger("uavit")

Study = list[Image]


def series_numbers(series: object) -> set[int] | None:
    """From `8`, `8,9,10`, `8-10` or a list."""
    if series is None:
        return None
    text = ",".join(map(str, series)) if isinstance(series, list | tuple) else str(series)
    spans = [re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", item) for item in re.split(r"[,;\s]+", text.strip(",; "))]
    ends = [(int(span[1]), int(span[2] or span[1])) for span in spans if span]
    if len(ends) < len(spans) or not all(0 <= last - first < 10_000 for first, last in ends):
        raise InputError(f"series is {text!r}; give DICOM series numbers, as in 8,9,10 or 8-10")
    return {number for first, last in ends for number in range(first, last + 1)}


def _without_copies(study: Study) -> Study:
    firsts: dict[object, Image] = {}
    for image in study:
        firsts.setdefault(
            (image.uid, image.frame, image.plane, image.times, image.number, image.kind, image.echo), image
        )
    return list(firsts.values())


def _is_fragment(study: Study) -> bool:
    places = Counter(image.plane.origin for image in _without_copies(study))
    return len(places) < MIN_SLICES or max(places.values()) < MIN_CINE_FRAMES


def _studies(images: Iterable[Image], root: Path) -> list[list[Study]]:
    """By their ids. An anonymiser may give each file or series a study of its own, so the pieces of one patient's day
    that lie together and hold no cine each are returned as a group.
    """
    by_id: dict[object, Study] = defaultdict(list)
    for image in images:
        # With its identifiers blanked, a study is told from the next by the folder it lies in.
        key = image.study if image.study[1] else (*image.study, *image.path.relative_to(root).parts[:-1][:1])
        by_id[key].append(image)
    studies = list(by_id.values())
    shared_ids, groups = Counter(study[0].study[0] for study in studies), defaultdict(list)
    for number, study in enumerate(studies):
        first, place = study[0], study[0].path.parent
        patient = first.study[0] if len(study) > 1 or shared_ids[first.study[0]] > 1 else ""
        near = (patient, first.facts.get("study_date"), place.parent if patient else place)
        groups[near if _is_fragment(study) else number].append(study)
    return list(groups.values())


def _unfit(study: Study, series: set[int] | None) -> dict[Key, str]:
    """Why an image can be no part of a cine, which is made of MR magnitudes of each series' first echo."""
    originals = {image.key for image in _without_copies(study)}
    first_echo: dict[object, tuple[float, ...]] = {}
    for image in sorted(study, key=lambda image: image.echo):
        first_echo.setdefault((image.series, image.plane, image.kind), image.echo)
    reasons = {}
    for image in study:
        if image.key not in originals:
            reasons[image.key] = "copied from another file"
        elif series is not None and image.number not in series:
            reasons[image.key] = "not named by --series"
        elif image.modality not in ("MR", "OT", ""):
            reasons[image.key] = f"{image.modality}, not MR"
        elif image.kind != "magnitude":
            reasons[image.key] = f"{image.kind}, not magnitude"
        elif image.echo != first_echo[image.series, image.plane, image.kind]:
            reasons[image.key] = "a later echo"
    return reasons


def _cines(pieces: Sequence[Study], others: Sequence[Other], series: set[int] | None) -> list[Cine]:
    study = [image for piece in pieces for image in piece]
    asked = (series or set()) & {image.number for image in study}
    if series and not asked:
        listed = ", ".join(dict.fromkeys(image.title for image in sorted(study, key=lambda image: image.number)))
        raise InputError(f"it has none of the series that --series names, but {listed}")
    unfit = _unfit(study, series)
    candidates = [image for image in study if image.key not in unfit]
    if not candidates:
        raise InputError(f"its images are {'; '.join(dict.fromkeys(unfit.values()))}")
    digest = hashlib.sha256(ascii(min(image.study for image in study)).encode()).hexdigest()[:16]
    cines, not_chosen = choose_cines(candidates, digest, asked=bool(asked))
    never_fit = _unfit(study, None) if series else unfit  # --series chooses the stack, which keeps its views
    cines = with_long_axes(cines, [image for image in study if image.key not in never_fit])
    unused = sorted(asked.difference(*(part.numbers for cine in cines for part in (cine, *cine.views))))
    finished = []
    for cine in cines:
        uids = {frame.uid for piece in cine.slices for frame in piece.frames}
        labels = sorted((other for other in others if other.segments & uids), key=lambda other: other.made)
        flags = list(cine.flags)
        joined = len({image.study for image in study if image.uid in uids})
        if joined > 1:
            flags.append(Flag(Kind.STUDIES_JOINED, values={"count": joined}))
        if unused:
            flags.append(Flag(Kind.SERIES_UNUSED, values={"series": ",".join(map(str, unused))}))
        finished.append(replace(cine, flags=tuple(flags), segmentations=tuple(label.path for label in labels)))
    return account(finished, study, others, unfit, not_chosen)


def _folder(images: Iterable[Image]) -> Path:
    return Path(os.path.commonpath({image.path.parent for image in images}))


def find_cines(
    files: Iterable[Path], root: Path, series: set[int] | None = None
) -> tuple[list[tuple[Path, Cine]], list[Fault]]:
    """Each cine with the folder that holds its study, and the faults met on the way."""
    images, others, faults = list[Image](), defaultdict[str, list[Other]](list), []
    for path in files:
        try:
            for item in read_images(path):
                if isinstance(item, Image):
                    images.append(item)
                else:
                    others[item.study[1]].append(item)
        except InputError as error:
            faults.append(Fault.of(error))
    cines = []
    groups = _studies(images, root)
    while groups:
        pieces = groups.pop(0)
        folder = _folder(image for piece in pieces for image in piece)
        study_uids = dict.fromkeys(piece[0].study[1] for piece in pieces)
        try:
            found = _cines(pieces, [other for uid in study_uids for other in others.get(uid, ())], series)
        except InputError as error:
            found = []
            if len(pieces) == 1:
                faults.append(Fault(str(folder), str(error)))
        # Pieces are one study only if that makes a stack or a cine of them that none is alone.
        largest = max(len(_without_copies(piece)) for piece in pieces)
        if len(pieces) > 1 and not any(len(cine.keys) > largest for cine in found):
            groups[:0] = [[piece] for piece in pieces]
        else:
            cines += [(folder, cine) for cine in found]
    for other in (other for items in others.values() for other in items if other.is_structure_set):
        log.warning("Warning: %s: %s. Save them as a DICOM Segmentation, as 3D Slicer can.", other.path, other.reason)
    for uid in sorted(others.keys() - {image.study[1] for image in images}):
        first, count = others[uid][0], len({other.path for other in others[uid]})
        log.info("%s: passed over, as is all of its study (%d files): %s.", first.path, count, first.reason)
    if series and cines and (absent := sorted(series - {image.number for image in images})):
        raise InputError(f"there is no series {','.join(map(str, absent))}", root)
    return cines, faults
