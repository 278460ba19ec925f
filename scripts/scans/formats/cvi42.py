"""The contours in a workspace that cvi42 has exported as XML. Nothing else is taken from it: it names its owner."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from ...core.faults import InputError
from ..archives import open_binary, read_limited

SUFFIX = ".cvi42wsx"
MOST_BYTES = 2**28
MOST_TAGS = 2**24
_NAMESPACE = b"circlecvi.com/cvi42/Workspace"


class Contour(NamedTuple):
    name: str
    image: tuple[str, int]  # the UID of its image's file, and the frame there
    points: np.ndarray  # (points, 2): columns and rows, in pixels from the middle of the first
    subpixels: int  # along the side of a pixel
    size: tuple[int, int] | None  # the columns and rows that it states for its image


def is_workspace(path: Path) -> bool:
    if path.suffix.lower() != ".xml":
        return path.suffix.lower() == SUFFIX
    with open_binary(path) as file:
        return _NAMESPACE in file.read(4096)


def _refuse_declarations(name: str, system_id: object, public_id: object, declares: bool) -> None:
    if declares:  # an entity can expand to any size
        raise InputError("it declares XML entities of its own, as no workspace does; export it from cvi42 again")


def _parsed(content: bytes) -> Element:
    if content.count(b"<") > MOST_TAGS:
        raise InputError(f"oversize: the limit is {MOST_TAGS:,} XML tags")
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text, parser.StartDoctypeDeclHandler = True, _refuse_declarations
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError) as error:
        raise InputError(f"damaged or cut short ({error}); export it from cvi42 again, as XML") from error
    return builder.close()


def _items(element: Element | None) -> dict[str, Element]:
    """A hash's items by their keys, as their order differs between versions of cvi42."""
    children = () if element is None else element
    return {key: child for child in children for name, key in child.items() if name.endswith(":key")}


def _numbers(element: Element, *names: str) -> list[float]:
    texts = {child.tag.rpartition(":")[2]: child.text or "" for child in element}
    return [float(texts[name]) for name in names]


def _contour(name: str, image: tuple[str, int], items: dict[str, Element]) -> Contour:
    try:
        subpixels = int(items["SubpixelResolution"].text or "")
        points = np.array([_numbers(point, "x", "y") for point in items["Points"]])
        if subpixels < 1 or not np.isfinite(points).all():
            raise ValueError
        width, height = map(int, _numbers(items["ImageSize"], "width", "height")) if "ImageSize" in items else (0, 0)
    except (KeyError, ValueError, OverflowError) as error:
        raise InputError(f"damaged: a contour {name!r} lacks valid numbers; export it from cvi42 again") from error
    return Contour(name, image, points / subpixels, subpixels, (width, height) if width > 0 else None)


def _contours(study: Element) -> Iterator[Contour]:
    for key, state in _items(_items(study).get("ImageStates")).items():
        uid, frame = match.groups() if (match := re.fullmatch(r"(.+)multi(\d{1,9})", key)) else (key, 0)
        for name, contour in _items(_items(state).get("Contours")).items():
            if len((items := _items(contour)).get("Points", ())):
                yield _contour(name, (uid, int(frame)), items)


def read_workspace(path: Path) -> list[list[Contour]]:
    """The contours of each of its studies."""
    root = _parsed(read_limited(path, MOST_BYTES))
    for element in root.iter():
        if (studies := _items(element).get("StudyMapStates")) is not None:
            return [list(_contours(study)) for study in studies]
    raise InputError("it lists no studies, so it is no workspace; export one from cvi42, as XML")
