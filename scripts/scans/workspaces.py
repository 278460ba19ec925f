"""cvi42's contours as the labels of DICOM cines: tied to the images by their UIDs, and filled."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..core.anatomy import HEART, LV, MYO, RV, Structures
from ..core.faults import InputError
from .formats.cvi42 import Contour
from .formats.dicom import Cine
from .formats.dicom.cine import onto

log = logging.getLogger("uavit")

# In the order of drawing. An open contour is closed by a straight line, and gives way to a closed one of its kind.
_VALUES = {
    "sarvendocardialContour": RV,
    "sarvendocardialOpenContour": RV,
    "saepicardialContour": MYO,
    "saepicardialOpenContour": MYO,
    "saendocardialContour": LV,
    "saendocardialOpenContour": LV,
}
MISSING_ADVICE = "Put the DICOM files that cvi42 was given in the folder; anonymising may change their UIDs"
FINE = 8  # samples along the side of a pixel


def filled(points: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Booleans (rows, columns): the pixels that a polygon covers best, as many as give its area."""
    last = np.array(shape[::-1]) - 1
    x, y = (points := np.clip(points, -0.5, last + 0.5)).T
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    (left, top), (right, bottom) = np.clip(np.rint([points.min(0), points.max(0)]), 0, last).astype(int)
    picture = Image.new("L", ((right - left + 1) * FINE, (bottom - top + 1) * FINE))
    ImageDraw.Draw(picture).polygon(((points - (left, top) + 0.5) * FINE).ravel().tolist(), fill=255)
    cover = np.asarray(picture.reduce(FINE)).astype(int)
    best = np.argsort(-cover, axis=None, kind="stable")[: min(round(area), np.count_nonzero(cover))]
    region = np.zeros(shape, dtype=bool)
    region[top : bottom + 1, left : right + 1].flat[best] = True
    return region


def _places(cine: Cine) -> dict[tuple[str, int], list[tuple[int, int]]]:
    """Each image's slice and frame. One that stands in for missing images has several."""
    places = defaultdict(list)
    for z, piece in enumerate(cine.slices):
        for t, frame in enumerate(piece.frames):
            places[frame.uid, frame.place].append((z, t))
    return dict(places)


@dataclass(frozen=True, eq=False)
class CineContours:
    """The contours that one workspace has on one cine."""

    path: Path
    cine: Cine
    contours: tuple[Contour, ...]
    warnings: tuple[str, ...] = ()

    @property
    def files(self) -> list[Path]:
        return [self.path]

    def draws_as(self, other: "CineContours") -> bool:
        ours, theirs = ({(c.name, c.image, c.points.tobytes()) for c in x.contours} for x in (self, other))
        return ours == theirs

    def read(self, structures: Structures) -> np.ndarray:
        """The values of `structures`, in the cine's shape."""
        values, places = np.zeros(self.cine.shape, dtype=np.uint8), _places(self.cine)
        for contour in self.contours:
            for z, t in places[contour.image]:
                plane = self.cine.slices[z].plane
                rows, columns = plane.shape
                if contour.size not in (None, (columns, rows), (columns * contour.subpixels, rows * contour.subpixels)):
                    drawn_on = " x ".join(map(str, contour.size or ()))
                    raise InputError(
                        f"it is drawn on images of {drawn_on} pixels, and those here have {columns} x {rows}; "
                        "use the DICOM files that cvi42 was given"
                    )
                region = onto(filled(contour.points, plane.shape).view(np.uint8), plane, self.cine.plane, 0) > 0
                values[:, :, z, t][region] = _VALUES[contour.name]
        return HEART.values_in(structures.as_heart_names())[values]


def _counted(words: Iterable[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).items())


def _to_draw(contours: Sequence[Contour]) -> list[Contour]:
    """One for each structure of an image, in the order of drawing."""
    firsts: dict[object, Contour] = {}
    for name, value in _VALUES.items():
        for contour in contours:
            if contour.name == name and len(contour.points) >= 3:
                firsts.setdefault((contour.image, value), contour)
    return list(firsts.values())


class Ties:
    """Finds the cines that contours are drawn on."""

    def __init__(self, cines: Sequence[Cine]) -> None:
        self.by_image = {image: cine for cine in cines for image in _places(cine)}
        self.other_series = {uid: title for cine in cines for uid, title in cine.unused.items()}

    def of(self, path: Path, contours: Sequence[Contour]) -> list[CineContours]:
        """One study's contours, by their cine. Those that are not used are logged."""
        usable = _to_draw(contours)
        used = set(map(id, usable))
        if unused := [re.sub(r"\d+$", "", contour.name) for contour in contours if id(contour) not in used]:
            log.info("%s: contours that are not used: %s", path, _counted(unused))
        if not usable:
            log.warning("Warning: %s: a study in it has no short-axis contour of a ventricle.", path)
            return []
        cines = {id(cine): cine for contour in usable if (cine := self.by_image.get(contour.image))}.values()
        titles = [self.other_series.get(contour.image[0]) for contour in usable if contour.image not in self.by_image]
        stray = _counted(f"on series {title.split()[0]}" if title else "on images that are missing" for title in titles)
        if not cines:
            advice = "Leave only that series in its folder" if any(titles) else MISSING_ADVICE
            raise InputError(f"none of its contours lies on a cine that is read: {stray}. {advice}")
        warnings = []
        # Contours on another series, such as late enhancement, take nothing from the cine's.
        if any(title is None or title in cine.used for title in titles for cine in cines):
            warnings.append(f"it may lack slices, as some of its contours are not used: {stray}")
        elif titles:
            log.info("%s: contours that are not used: %s", path, stray)
        return [
            CineContours(path, cine, tuple(x for x in usable if self.by_image.get(x.image) is cine), tuple(warnings))
            for cine in cines
        ]
