"""A model's structures: their names and values, what is known of their shapes, and which of them are the heart's."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .faults import InputError

MAX_STRUCTURES = 32
MAX_FILE_VALUE = 65535
IGNORED = 255  # in a label that has been read: a voxel that teaches nothing, and is not scored
CINE_FRAMES = 10  # from so many frames on, each should look much like the two next to it

LabelOrder = str | Sequence[str] | Mapping[str, int]


def column_name(structure: str) -> str:
    """A structure's name as it stands in a table's columns. Names that agree in this are one name."""
    return re.sub(r"[\W_]+", "_", structure.lower()).strip("_")


class Structures(tuple[str, ...]):
    """The names of the values 1, 2, 3, ... of a mask. They are a network's classes, with 0 for the background.

    A mask's file may hold them as other values, which are `file_values`.
    """

    file_values: tuple[int, ...]

    def __new__(cls, names: Iterable[str] = (), file_values: Iterable[int] = ()) -> Self:
        structures = super().__new__(cls, names)
        structures.file_values = tuple(file_values) or tuple(range(1, structures.classes))
        return structures

    @property
    def renumbered(self) -> bool:
        """Whether a file holds other values than 1, 2, 3, ..."""
        return self.file_values != tuple(range(1, self.classes))

    @property
    def text(self) -> str:
        """As `--label_order` takes it."""
        pairs = (f"{name}={value}" for name, value in zip(self, self.file_values, strict=True))
        return ",".join(pairs if self.renumbered else self)

    def to_file(self, mask: np.ndarray) -> np.ndarray:
        """`mask` with the `file_values`, in the smallest type that holds them."""
        table = np.array([0, *self.file_values])
        return table.astype(np.min_scalar_type(table.max()))[mask] if self.renumbered else mask

    @property
    def classes(self) -> int:
        return len(self) + 1

    def value(self, name: str) -> int:
        """0 for a name that is not among these."""
        return next((value for value, known in enumerate(self, 1) if column_name(known) == column_name(name)), 0)

    def among(self, names: Iterable[str]) -> "Structures":
        """Those of these that `names` has too."""
        others = Structures(names)
        return Structures(name for name in self if others.value(name))

    def as_heart_names(self) -> "Structures":
        """With `LV` for "Left ventricle", and so on."""
        return Structures((heart_name(name) or name for name in self), self.file_values)

    def values_in(self, other: "Structures") -> np.ndarray:
        """A table from these values to `other`'s, to index with a mask.

        A structure that `other` lacks becomes what surrounds it: scar the myocardium, and any other the background.
        """
        table = np.zeros(IGNORED + 1, dtype=np.uint8)
        table[1 : self.classes] = [other.value(name) or other.value(PART_OF.get(name, "")) for name in self]
        table[IGNORED] = IGNORED
        return table


HEART = Structures(("RV", "MYO", "LV"))  # in ACDC's order. Every heart has them, each in one piece
RV, MYO, LV = 1, 2, 3  # their values in `HEART`
PART_OF = {"SCAR": "MYO"}
WALL = ("MYO", "SCAR")
VENTRICLES = ("LV", "RV")  # the first that there is tells the phase of the beat
ENCLOSED = {"LV": "MYO"}  # a cavity has a wall
LIES_AGAINST = {"RV": "MYO"}  # a stomach may look like an RV, and be larger
CONTRACTS = "LV"  # the cavity that augmentation may shrink and widen

# What people call the segments that they draw. What lies within the epicardium and not in the LV is myocardium.
_VENTRICLE = r"({0}v|{1} ?ventricle|{1} ventricular|(heart )?ventricle {1})"
_LEFT, _RIGHT = _VENTRICLE.format("l", "left"), _VENTRICLE.format("r", "right")
_CAVITY = r"(c|cavity|blood( ?pool)?|bp|lumen|endo(cardium|cardial)?)"
_WALL = r"(myo(cardium)?|epi(cardium|cardial)?|wall)"
_SYNONYMS = {
    "RV": rf"{_RIGHT} ?{_CAVITY}?|right ventricle of heart",
    "MYO": rf"({_LEFT}|heart)? ?{_WALL}|myocardium of (the )?left ventricle|mlv",
    "LV": rf"{_LEFT} ?{_CAVITY}?|endo(cardium|cardial)?|left ventricle of heart",
    "SCAR": rf"({_LEFT}|myocardial)? ?scar",
}
_PAIR = re.compile(r"(\w[^=:,;]*)[=:]\s*(\d{1,9})(?![\w.])")
# These would stand for something else in a label, in `metrics.json` or in `measurements.csv`.
_RESERVED = re.compile(r"background|bg|ignored?|mean|foreground|[lr]v_(edv|esv|sv)")


def heart_name(text: str) -> str | None:
    """The heart's structure of which `text` is a whole name, such as `LV` for "Left ventricle"."""
    words = column_name(text).replace("_", " ")
    return next((name for name, pattern in _SYNONYMS.items() if re.fullmatch(pattern, words)), None)


def split_names(names: LabelOrder) -> list[str]:
    """fire hands `LV,MYO` over as a tuple, and `LV,left atrium` as text."""
    text = ",".join(map(str, names)) if isinstance(names, list | tuple) else str(names)
    if set(words := re.findall(r"\w+", text.upper())) <= set(HEART):
        return words
    parts = (" ".join(part.strip(" \t\"'[]()").split()) for part in re.split(r"[,;]", text.strip(",; ")))
    return [part.upper() if part.upper() in _SYNONYMS else part for part in parts]


def _names_and_values(label_order: LabelOrder) -> tuple[list[str], list[int]]:
    """By rising value. There are no values if it gives only names."""
    if isinstance(label_order, Structures):
        return split_names(label_order), list(label_order.file_values)
    if isinstance(label_order, Mapping):
        label_order = [f"{name}={value}" for name, value in label_order.items()]
    text = ",".join(map(str, label_order)) if isinstance(label_order, list | tuple) else str(label_order)
    if not re.search(r"\w\s*=", text) and not _PAIR.search(text):
        return split_names(label_order), []
    if _PAIR.sub("", text).strip(",; \t\"'[](){}"):
        raise InputError(f"label_order is {text!r}; give every name a whole value, as in MYO=200,LV=500,RV=600")
    pairs = sorted((int(value), name) for name, value in _PAIR.findall(text))
    pairs = [(value, name) for value, name in pairs if value or column_name(name) not in ("background", "bg")]
    return [split_names(name)[0] for _, name in pairs], [value for value, _ in pairs]


def parse_label_order(label_order: LabelOrder) -> Structures:
    """From names in the order of their values, as in `LV,MYO,RV`, or with their values, as in `MYO=200,LV=500`."""
    names, values = _names_and_values(label_order)
    columns, fault = list(map(column_name, names)), None
    if len(set(values)) < len(values) or not all(1 <= value <= MAX_FILE_VALUE for value in values):
        fault = f"give each structure a value of its own, from 1 to {MAX_FILE_VALUE}"
    elif not 1 <= len(names) <= MAX_STRUCTURES:
        fault = f"name from 1 to {MAX_STRUCTURES} structures, as in LV,MYO,SCAR"
    elif not all(name[:1].isalnum() for name in names):
        fault = "each name starts with a letter or a digit, and commas part them"
    elif len(set(columns)) < len(columns):
        fault = "name each structure once"
    elif taken := [name for name in names if _RESERVED.fullmatch(column_name(name))]:
        fault = (
            f"{taken[0]} cannot be a structure's name. The first name is that of the value 1, as 0 is the background, "
            "and --ignore_value marks voxels to ignore"
        )
    if fault:
        raise InputError(f"label_order is {','.join(names)!r}; {fault}")
    return Structures(names, values)


@dataclass(frozen=True)
class Anatomy:
    """What a model knows of its structures. It is planned from the labels, and stored with the weights."""

    structures: Structures
    learnt: tuple[str, ...]  # those that some label showed; the others are never measured
    single_part: tuple[str, ...]  # those that are one piece, in one unbroken run of slices
    always_present: tuple[str, ...]  # those that it is a fault not to find
    joined: bool  # whether all of them together are one piece
    upright: bool = False  # whether they lie the same way in every scan, so that slices are never turned or mirrored

    @classmethod
    def usual(cls, structures: Structures) -> "Anatomy":
        """What the names alone say."""
        heart = tuple(structures.among(HEART))
        joined = all(name in HEART or name in PART_OF for name in structures) and "MYO" in structures
        return cls(structures, tuple(structures), heart, heart, joined)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Anatomy":
        learnt, single, present = (tuple(stored[key]) for key in ("structures", "single_part", "always_present"))
        structures = Structures(stored["label_order"], stored.get("file_values", ()))
        return cls(structures, learnt, single, present, stored["joined"], stored["upright"])

    @property
    def beating(self) -> list[str]:
        """Those that leave and enter their end slices once a beat."""
        return [name for name in self.single_part if name in HEART]

    @property
    def ventricles(self) -> list[str]:
        """The first tells the phase of the beat."""
        return [name for name in VENTRICLES if name in self.structures]

    @property
    def walls(self) -> dict[str, str]:
        """By the cavity that each encloses."""
        return {cavity: wall for cavity, wall in ENCLOSED.items() if cavity in self.beating and wall in self.structures}

    @property
    def lies_against(self) -> dict[str, str]:
        return {name: other for name, other in LIES_AGAINST.items() if name in self.structures}

    def stored(self) -> dict[str, Any]:
        """As `model.json` and a scan's record hold it."""
        lists: dict[str, Sequence[object]] = {"label_order": self.structures, "structures": self.learnt}
        if self.structures.renumbered:
            lists["file_values"] = self.structures.file_values
        lists |= {"single_part": self.single_part, "always_present": self.always_present}
        return {key: list(names) for key, names in lists.items()} | {"joined": self.joined, "upright": self.upright}

    def in_order(self, label_order: LabelOrder | None) -> "Anatomy":
        """The same for masks with other values, which may leave structures out. None is its own order."""
        if label_order is None:
            return self
        asked = parse_label_order(label_order)
        names = (next(iter(self.structures.among([name])), name) for name in asked)  # in its own spelling
        order = Structures(names, asked.file_values)
        if not order.among(self.learnt):
            raise InputError(f"label_order is {','.join(asked)}, but the weights know {', '.join(self.learnt)}")
        learnt, single, present = map(order.among, (self.learnt, self.single_part, self.always_present))
        return replace(self, structures=order, learnt=learnt, single_part=single, always_present=present)


def where(pixels: np.ndarray, anatomy: Anatomy, names: Iterable[str]) -> np.ndarray:
    """The pixels of any of these structures."""
    found = np.zeros(pixels.shape, dtype=bool)
    for value in filter(None, map(anatomy.structures.value, names)):
        found |= pixels == value
    return found


def anatomy_of(network: object) -> Anatomy:
    """A network carries its own, once it is loaded or made ready to train. One that does not has ACDC's classes."""
    return getattr(network, "anatomy", None) or Anatomy.usual(HEART)
