"""The standard's codes for the structures and the measurements. What it has none for gets one of a private scheme."""

import hashlib

from pydicom.sr.coding import Code

from ...measures.table import Measurement

PRIVATE = "99UAVIT"
FOR_RESEARCH = Code("113009", "DCM", "For Research")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
CARDIAC_MRI = Code("241620005", "SCT", "Cardiac MRI")
MRI = Code("25056-3", "LN", "MRI unspecified body region")
ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
TISSUE = Code("85756007", "SCT", "Tissue")
VOLUME = Code("118565006", "SCT", "Volume")
MAXIMUM = Code("56851009", "SCT", "Maximum")
CYCLE_POINT = Code("272518008", "SCT", "Cardiac Cycle Point")
WALL_THICKNESS = Code("122445", "DCM", "Wall Thickness")
BELOW = Code("371885007", "SCT", "-, range of lower measurement uncertainty")
ABOVE = Code("371886008", "SCT", "+, range of upper measurement uncertainty")
PHASES = {"ED": Code("416190007", "SCT", "End diastole"), "ES": Code("416430001", "SCT", "End Systole")}
STRUCTURES = {
    "LV": Code("87878005", "SCT", "Left ventricle"),
    "RV": Code("53085002", "SCT", "Right ventricle"),
    "MYO": Code("49848007", "SCT", "Left Ventricle Myocardium"),
    "SCAR": Code("122113", "DCM", "Scarred Myocardium"),
}
MEASUREMENTS = {
    "lv_edv_ml": Code("8821-1", "LN", "Left Ventricular ED Volume"),
    "lv_esv_ml": Code("8823-7", "LN", "Left Ventricular ES Volume"),
    "rv_edv_ml": Code("8822-9", "LN", "Right Ventricular ED Volume"),
    "rv_esv_ml": Code("8824-5", "LN", "Right Ventricular ES Volume"),
    "lv_ef_percent": Code("8811-2", "LN", "Left ventricular ejection fraction by MR"),
    "rv_ef_percent": Code("8818-7", "LN", "Right ventricular ejection fraction by MR"),
    "lv_sv_ml": Code("90096001", "SCT", "Stroke Volume"),
    "rv_sv_ml": Code("429483009", "SCT", "RV Stroke Volume"),
    "lv_co_l_min": Code("82799009", "SCT", "Cardiac Output"),
    "rv_co_l_min": Code("428628004", "SCT", "RV Cardiac Output"),
    "lv_co_l_min_m2": Code("54993008", "SCT", "Cardiac Index"),
    "rv_co_l_min_m2": Code("427990004", "SCT", "RV Cardiac Index"),
    "lv_mass_g": Code("18087-7", "LN", "Left Ventricle Mass"),
    "lv_wall_max_mm": WALL_THICKNESS,
    "lv_gcs_percent": Code("130677", "DCM", "Circumferential Lagrangian Strain"),
    "lv_grs_percent": Code("130675", "DCM", "Radial Lagrangian Strain"),
    "lv_per_ml_s": Code("122616", "DCM", "Peak Ejection Rate"),
    "lv_pfr_ml_s": Code("122618", "DCM", "Peak Filling Rate"),
    "lv_sv_ml_m2": Code("277381004", "SCT", "Stroke Index"),
    "rv_sv_ml_m2": Code("429619008", "SCT", "RV Stroke Index"),
    "bsa_m2": Code("8277-6", "LN", "Body Surface Area"),
    "tapse_mm": Code("77903-3", "LN", "Tricuspid Annular Plane Systolic Excursion (TAPSE)"),
    "heart_rate_bpm": Code("8867-4", "LN", "Heart rate"),
}
_SIDES = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
_SEGMENT_NAMES = [f"{level} {side}" for level in ("basal", "mid") for side in _SIDES]
_SEGMENT_NAMES += [f"apical {side}" for side in ("anterior", "septal", "inferior", "lateral")]
_SEGMENT_VALUES = (
    *(264850008, 396482007, 396646008, 264846001, 396652009, 396654005),
    *(264848000, 396647004, 396649001, 264847005, 396655006, 396656007),
    *(264844003, 264845002, 264849008, 264853005),
)
SEGMENTS = [
    Code(str(value), "SCT", f"left ventricle {name} segment")
    for value, name in zip(_SEGMENT_VALUES, _SEGMENT_NAMES, strict=True)
]


def private(meaning: str) -> Code:
    return Code(hashlib.sha256(meaning.encode()).hexdigest()[:16].upper(), PRIVATE, meaning[:64].replace("\\", "/"))


def structure_code(name: str) -> Code:
    return STRUCTURES.get(name) or private(name)


def measurement_code(measurement: Measurement) -> Code:
    return MEASUREMENTS.get(measurement.column) or private(measurement.label)


def unit_code(unit: str) -> Code:
    return Code(unit.replace("²", "2"), "UCUM", unit.replace("²", "2"))
