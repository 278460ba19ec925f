"""Every measurement: its column, its name, unit and meaning, the range in which it can be true, and how it is made."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from ..core.anatomy import HEART, WALL, column_name

TISSUE_G_PER_ML = 1.05
# The root mean square of the difference from another centre's labels. On 150 patients of two M&Ms centres, uavit 0.3
# was off by about 6 and 8.5 points of EF, and by 1.45 times the root of a volume. A centre's bias adds a sixth to that.
CENTRE_EF_POINTS = {"LV": 6.2, "RV": 8.5}
CENTRE_PER_ROOT_ML = 1.7
# ACDC's readers follow the visible blood at ES, and M&Ms' draw a round cavity through the packed trabeculae. On the
# same patients, uavit 0.4's LV EF was 2 points higher than theirs from 60 to 70%, and 9 points higher over 70%.
STRONG_EF, POINTS_PER_POINT = 65, 0.6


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
    meaning: str = ""  # in plain words, for the data dictionary and the page
    method: str = ""


_SUM_OF_SLICES = "Sum over the slices of the mask's voxels, times the voxel's volume."
_WHOLE_BEAT = "Measured only on one whole heartbeat."
_volume = partial(Measurement, between_centres=lambda largest_ml, *_: CENTRE_PER_ROOT_ML * math.sqrt(largest_ml))


def _ventricle(name: str, words: str, plausible_ef: tuple[float, float]) -> list[Measurement]:
    ed, es, side = Volume((name,), "ED"), Volume((name,), "ES"), name.lower()
    return [
        _volume(
            f"{side}_edv_ml",
            f"{name} EDV",
            "ml",
            (ed,),
            plausible=(40, 600),
            headline=True,
            meaning=f"The blood in the {words} when the heart is fullest, at end-diastole (ED).",
            method=_SUM_OF_SLICES,
        ),
        _volume(
            f"{side}_esv_ml",
            f"{name} ESV",
            "ml",
            (es,),
            headline=True,
            meaning=f"The blood left in the {words} when the heart is emptiest, at end-systole (ES).",
            method=_SUM_OF_SLICES,
        ),
        _volume(
            f"{side}_sv_ml",
            f"{name} stroke volume",
            "ml",
            (ed, es),
            lambda edv, esv: edv - esv,
            meaning=f"The blood that the {words} ejects in one beat.",
            method=f"EDV minus ESV. {_WHOLE_BEAT}",
        ),
        Measurement(
            f"{side}_ef_percent",
            f"{name} EF",
            "%",
            (ed, es),
            _ejected,
            plausible=plausible_ef,
            headline=True,
            between_centres=lambda edv, esv: CENTRE_EF_POINTS[name],
            meaning=f"Ejection fraction: the share of its blood that the {words} ejects in one beat.",
            method=f"100 x (EDV - ESV) / EDV. {_WHOLE_BEAT}",
        ),
    ]


def _ejected(edv: float, esv: float) -> float:
    return 100 * (1 - esv / edv)


def rounder_cavity_ml(edv: float, esv: float) -> float:
    """By how much another centre may draw the LV of a strong heart larger at ES."""
    return edv * POINTS_PER_POINT * max(_ejected(edv, esv) - STRONG_EF, 0) / 100


def _mass(volume: float) -> float:
    return TISSUE_G_PER_ML * volume


def _percent(part: float, total: float) -> float:
    return 100 * part / total


_SIDES = {"LV": "left ventricle", "RV": "right ventricle"}
CARDIAC = (
    *_ventricle("LV", _SIDES["LV"], plausible_ef=(5, 90)),
    *_ventricle("RV", _SIDES["RV"], plausible_ef=(15, 85)),
    _volume(
        "lv_mass_g",
        "LV mass",
        "g",
        (Volume(WALL),),
        _mass,
        (25, 400),
        headline=True,
        meaning="The weight of the left ventricle's muscle, with the septum and any scar.",
        method=f"The myocardium's volume at ED, or at ES if there is no other frame, times {TISSUE_G_PER_ML} g/ml.",
    ),
)
_SCAR = Volume(("SCAR",))
_OF_SCAR = (
    Measurement(
        "scar_mass_g",
        "Scar mass",
        "g",
        (_SCAR,),
        _mass,
        decimals=1,
        meaning="The weight of the scar.",
        method=f"Its volume times {TISSUE_G_PER_ML} g/ml.",
    ),
    Measurement(
        "scar_percent",
        "Scar share",
        "%",
        (_SCAR, Volume(WALL)),
        _percent,
        decimals=1,
        headline=True,
        meaning="The share of the left ventricle's muscle that is scar.",
        method="100 x scar / (scar + other myocardium), by volume.",
    ),
)
_FROM_CONTOURS = f"From contours, not feature tracking. {_WHOLE_BEAT}"
OF_WALL = (
    Measurement(
        "lv_wall_max_mm",
        "Thickest wall at ED",
        "mm",
        decimals=1,
        meaning="The thickness of the left ventricle's wall where it is thickest, at end-diastole.",
        method="From endocardium to epicardium within a slice, averaged over an eighth of the ring.",
    ),
    Measurement(
        "lv_gcs_percent",
        "Circumferential strain from contours",
        "%",
        decimals=1,
        meaning="How much the wall shortens around the left ventricle in a beat. Shortening is negative.",
        method=f"The change in the mid-wall ring's length from ED to ES. {_FROM_CONTOURS}",
    ),
    Measurement(
        "lv_grs_percent",
        "Radial strain from contours",
        "%",
        decimals=1,
        meaning="How much the left ventricle's wall thickens in a beat.",
        method=f"The change in the wall's thickness from ED to ES. {_FROM_CONTOURS}",
    ),
)
RATES = tuple(
    Measurement(
        column,
        f"LV peak {phase} rate",
        "ml/s",
        meaning=f"How fast the left ventricle {verb} at most.",
        method=f"The steepest {slope} of its smoothed volume curve. It takes 10 frames and their times.",
    )
    for column, phase, verb, slope in (
        ("lv_per_ml_s", "ejection", "empties", "fall"),
        ("lv_pfr_ml_s", "filling", "fills", "rise"),
    )
)
OF_VALVES = (
    Measurement(
        "mapse_mm",
        "MAPSE",
        "mm",
        decimals=1,
        meaning="Mitral annular plane systolic excursion: how far the mitral valve moves towards the apex in a beat.",
        method="How far a reader's mitral hinges move from ED to ES, across the slices: the mean of the views.",
    ),
    Measurement(
        "tapse_mm",
        "TAPSE",
        "mm",
        decimals=1,
        meaning="Tricuspid annular plane systolic excursion: how far that valve moves towards the apex in a beat.",
        method="As mapse_mm, for the tricuspid point that is furthest from the LV: the free wall's hinge.",
    ),
    Measurement(
        "lv_las_percent",
        "LV long-axis shortening",
        "%",
        decimals=1,
        meaning="How much the left ventricle shortens from valve to apex in a beat. Shortening is negative.",
        method="The change from ED to ES in the distance from the mitral points' mean to the epicardium's apex at ED.",
    ),
)
HEART_RATE = Measurement(
    "heart_rate_bpm",
    "Heart rate",
    "/min",
    meaning="Beats a minute during the scan.",
    method="As the scanner measured it, or else as typed in DICOM or Info.cfg.",
)
OUTPUTS = tuple(
    Measurement(
        f"{name.lower()}_co_l_min",
        f"{name} cardiac output",
        "l/min",
        decimals=1,
        meaning=f"The blood that the {words} ejects in a minute.",
        method="Stroke volume times heart rate.",
    )
    for name, words in _SIDES.items()
)
BODY_SURFACE = Measurement(
    "bsa_m2",
    "Body surface",
    "m²",
    decimals=2,
    meaning="The area of the body's surface.",
    method="Mosteller's: the root of height in cm x weight in kg / 3600, from DICOM or Info.cfg.",
)
INDEXED = tuple(
    Measurement(
        f"{m.column}_m2",
        f"{m.label} index",
        f"{m.unit}/m²",
        decimals=m.decimals,
        meaning=f"{m.label} for each square metre of body surface, to compare people of different sizes.",
        method=f"{m.column} / bsa_m2.",
    )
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
        volume = Measurement(
            f"{column_name(name)}_ml",
            label,
            "ml",
            (Volume((name,)),),
            decimals=2,
            headline=True,
            meaning=f"The volume of {name}.",
            method="The number of the mask's voxels times the voxel's volume.",
        )
        found.append(volume)
        if name == "SCAR":
            found += _OF_SCAR
    return list({measurement.column: measurement for measurement in found}.values())


def from_facts(structures: Iterable[str]) -> list[Measurement]:
    return [HEART_RATE, *OUTPUTS, BODY_SURFACE, *INDEXED] if has_heart(structures) else []


def from_contours(structures: Iterable[str]) -> list[Measurement]:
    return [*OF_WALL, *RATES] if has_heart(structures) else []


def from_valves(structures: Iterable[str]) -> list[Measurement]:
    return list(OF_VALVES) if has_heart(structures) else []


def every_measurement(structures: Sequence[str]) -> list[Measurement]:
    return [*from_masks(structures), *from_contours(structures), *from_valves(structures), *from_facts(structures)]


def compared_with_labels(structures: Sequence[str]) -> list[Measurement]:
    return [m for m in from_masks(structures) if m.headline] + [m for m in from_contours(structures) if m in OF_WALL]
