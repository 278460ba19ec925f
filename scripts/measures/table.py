"""Every measurement: its column, its name and unit, the range in which it can be true, and how it is made."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from ..anatomy import HEART, WALL, column_name

TISSUE_G_PER_ML = 1.05
# The root mean square of the difference from another centre's labels. On 150 patients of two M&Ms centres, uavit 0.3
# was off by about 6 and 8.5 points of EF, and by 1.45 times the root of a volume. A centre's bias adds a sixth to that.
CENTRE_EF_POINTS = {"LV": 6.2, "RV": 8.5}
CENTRE_PER_ROOT_ML = 1.7


class Volume(NamedTuple):
    """Of `structures` together. The first must have been looked for and, if the `Measurement` says so, found."""

    structures: tuple[str, ...]
    phase: Literal["ED", "ES", "any"] = "any"  # `any` is ED where there is one


@dataclass(frozen=True)
class Measurement:
    column: str
    label: str
    unit: str
    volumes: tuple[Volume, ...] = ()  # none for what is derived from other measurements and the subject's facts
    formula: Callable[..., float] = float
    plausible: tuple[float, float] | None = None
    decimals: int = 0  # in the report
    headline: bool = False  # it stands in the report's list of subjects
    between_centres: Callable[..., float] | None = None  # from the volumes: the error's standard deviation elsewhere


_volume = partial(Measurement, between_centres=lambda largest_ml, *_: CENTRE_PER_ROOT_ML * math.sqrt(largest_ml))


def _ventricle(name: str, highest_ef: float) -> list[Measurement]:
    ed, es, side = Volume((name,), "ED"), Volume((name,), "ES"), name.lower()
    fraction = partial(Measurement, between_centres=lambda edv, esv: CENTRE_EF_POINTS[name])
    return [
        _volume(f"{side}_edv_ml", f"{name} EDV", "ml", (ed,), plausible=(40, 600), headline=True),
        _volume(f"{side}_esv_ml", f"{name} ESV", "ml", (es,), headline=True),
        _volume(f"{side}_sv_ml", f"{name} stroke volume", "ml", (ed, es), lambda edv, esv: edv - esv),
        fraction(f"{side}_ef_percent", f"{name} EF", "%", (ed, es), _ejected, (5, highest_ef), headline=True),
    ]


def _ejected(edv: float, esv: float) -> float:
    return 100 * (1 - esv / edv)


def _mass(volume: float) -> float:
    return TISSUE_G_PER_ML * volume


def _percent(part: float, total: float) -> float:
    return 100 * part / total


CARDIAC = (
    *_ventricle("LV", highest_ef=90),
    *_ventricle("RV", highest_ef=85),
    _volume("lv_mass_g", "LV mass", "g", (Volume(WALL),), _mass, (25, 400), headline=True),
)
_SCAR = Volume(("SCAR",))
_OF_SCAR = (
    Measurement("scar_mass_g", "Scar mass", "g", (_SCAR,), _mass, decimals=1),
    Measurement("scar_percent", "Scar share", "%", (_SCAR, Volume(WALL)), _percent, decimals=1, headline=True),
)
OF_WALL = (
    Measurement("lv_wall_max_mm", "Thickest wall at ED", "mm", decimals=1),
    Measurement("lv_gcs_percent", "Circumferential strain from contours", "%", decimals=1),
    Measurement("lv_grs_percent", "Radial strain from contours", "%", decimals=1),
)
RATES = (
    Measurement("lv_per_ml_s", "LV peak ejection rate", "ml/s"),
    Measurement("lv_pfr_ml_s", "LV peak filling rate", "ml/s"),
)
HEART_RATE = Measurement("heart_rate_bpm", "Heart rate", "/min")
OUTPUTS = tuple(Measurement(f"{n.lower()}_co_l_min", f"{n} cardiac output", "l/min", decimals=1) for n in ("LV", "RV"))
BODY_SURFACE = Measurement("bsa_m2", "Body surface", "m²", decimals=2)
INDEXED = tuple(
    Measurement(f"{m.column}_m2", f"{m.label} index", f"{m.unit}/m²", decimals=m.decimals)
    for m in (*CARDIAC, *OUTPUTS)
    if m.unit != "%"
)


def has_heart(structures: Iterable[str]) -> bool:
    return bool(HEART.among(structures))


def from_masks(structures: Iterable[str]) -> list[Measurement]:
    """What masks of these structures give: the cardiac measurements if any is the heart's, and the others' volumes."""
    names = list(structures)
    found = list(CARDIAC) if has_heart(names) else []
    for name in (name for name in names if name not in HEART):
        label = "Scar" if name == "SCAR" else name
        found.append(Measurement(f"{column_name(name)}_ml", label, "ml", (Volume((name,)),), decimals=2, headline=True))
        if name == "SCAR":
            found += _OF_SCAR
    return list({measurement.column: measurement for measurement in found}.values())


def from_facts(structures: Iterable[str]) -> list[Measurement]:
    return [HEART_RATE, *OUTPUTS, BODY_SURFACE, *INDEXED] if has_heart(structures) else []


def from_contours(structures: Iterable[str]) -> list[Measurement]:
    return [*OF_WALL, *RATES] if has_heart(structures) else []


def every_measurement(structures: Sequence[str]) -> list[Measurement]:
    return [*from_masks(structures), *from_contours(structures), *from_facts(structures)]


def compared_with_labels(structures: Sequence[str]) -> list[Measurement]:
    return [m for m in from_masks(structures) if m.headline] + [m for m in from_contours(structures) if m in OF_WALL]
