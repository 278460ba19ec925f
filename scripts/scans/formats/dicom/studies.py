"""Which DICOM files make one study, and which of a study's images a cine could be made of."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ....faults import InputError
from .choosing import MIN_SLICES, choose_cines
from .cine import Cine
from .images import Image, Other, read_images
from .loops import MIN_CINE_FRAMES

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


def _is_fragment(study: Study) -> bool:
    places = Counter(image.plane.origin for image in study)
    return len(places) < MIN_SLICES or max(places.values()) < MIN_CINE_FRAMES


def _studies(images: Iterable[Image], root: Path) -> list[list[Study]]:
    """By their ids, and without copies. An anonymiser may give each file or series a study of its own, so the pieces
    of one patient's day that lie together and hold no cine each are returned as a group.
    """
    by_id: dict[object, dict[object, Image]] = defaultdict(dict)
    for image in images:
        # With its identifiers blanked, a study is told from the next by the folder it lies in.
        key = image.study if image.study[1] else (*image.study, *image.path.relative_to(root).parts[:-1][:1])
        by_id[key].setdefault((image.uid, image.plane, image.times, image.number, image.kind, image.echo), image)
    studies = [list(own.values()) for own in by_id.values()]
    shared_ids, groups = Counter(study[0].study[0] for study in studies), defaultdict(list)
    for number, study in enumerate(studies):
        first, place = study[0], study[0].path.parent
        patient = first.study[0] if len(study) > 1 or shared_ids[first.study[0]] > 1 else ""
        near = (patient, first.facts.get("study_date"), place.parent if patient else place)
        groups[near if _is_fragment(study) else number].append(study)
    return list(groups.values())


def _candidates(study: Study) -> Study:
    """MR magnitudes, of each series' first echo."""
    if not (mr := [image for image in study if image.modality in ("MR", "OT", "")]):
        raise InputError(f"its images are {study[0].modality}, not MR")
    if not (magnitudes := [image for image in mr if image.kind == "magnitude"]):
        raise InputError("it has no magnitude images")
    first: dict[object, tuple[float, ...]] = {}
    for image in magnitudes:
        key = (image.series, image.plane)
        first[key] = min(first.get(key, image.echo), image.echo)
    return [image for image in magnitudes if image.echo == first[image.series, image.plane]]


def _cines(pieces: Sequence[Study], others: Sequence[Other], series: set[int] | None) -> list[Cine]:
    study = [image for piece in pieces for image in piece]
    wanted = [image for image in study if series is None or image.number in series]
    if not wanted:
        listed = ", ".join(dict.fromkeys(image.title for image in sorted(study, key=lambda image: image.number)))
        raise InputError(f"it has none of the series that --series names, but {listed}")
    key = hashlib.sha256(ascii(min(image.study for image in study)).encode()).hexdigest()[:16]
    cines = choose_cines(_candidates(wanted), key, asked=series is not None)
    titles = {image.title for image in study} | {other.title for other in others}
    titles = titles.difference(*(cine.used for cine in cines))
    finished = []
    for cine in cines:
        uids = {frame.uid for piece in cine.slices for frame in piece.frames}
        labels = sorted((other for other in others if other.segments & uids), key=lambda other: other.made)
        joined = len({image.study for image in study if image.uid in uids})
        flags = [f"its files have {joined} study UIDs, and were joined by their folder and planes"] * (joined > 1)
        if unused := sorted({image.number for image in wanted}.difference(*(x.numbers for x in cines))) * bool(series):
            flags.append(f"series {','.join(map(str, unused))} of --series does not fit the others, and is left out")
        left_out = tuple(sorted(titles - {label.title for label in labels}))
        paths = tuple(label.path for label in labels)
        finished.append(replace(cine, flags=(*cine.flags, *flags), left_out=left_out, segmentations=paths))
    return finished


def _folder(images: Iterable[Image]) -> Path:
    return Path(os.path.commonpath({image.path.parent for image in images}))


def find_cines(
    files: Iterable[Path], root: Path, series: set[int] | None = None
) -> tuple[list[tuple[Path, Cine]], list[str]]:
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
            faults.append(str(error))
    cines = []
    groups = _studies(images, root)
    while groups:
        pieces = groups.pop(0)
        folder = _folder(image for piece in pieces for image in piece)
        try:
            own = _cines(pieces, [other for piece in pieces for other in others[piece[0].study[1]]], series)
        except InputError as error:
            own = []
            faults += [f"{folder}: {error}"] * (len(pieces) == 1)
        # Pieces are one study only if that makes a stack or a cine of them that none is alone.
        if len(pieces) > 1 and not any(len(cine.files) > max(map(len, pieces)) for cine in own):
            groups[:0] = [[piece] for piece in pieces]
        else:
            cines += [(folder, cine) for cine in own]
    if series and cines and (absent := sorted(series - {image.number for image in images})):
        raise InputError(f"{root}: there is no series {','.join(map(str, absent))}")
    return cines, faults
