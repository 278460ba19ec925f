"""Segmenting one scan from Python, with the components of `inference.json`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .faults import InputError, input_fault, raise_faults
from .inference import Measurer
from .measures.function import measure_subject
from .scans import find_scans
from .scans.source import ArraySource, Case
from .workflows import load_config


@dataclass(frozen=True)
class Result:
    mask: np.ndarray  # uint8, in the input's shape
    uncertainty: np.ndarray  # entropy in nats, in the input's shape
    measurements: dict[str, Any]  # the columns of `measurements.csv` that are known; `flags` and `notes` are lists


def _case(scan: Any, voxel_size_mm: Sequence[float] | None) -> Case:
    if not isinstance(scan, str | os.PathLike):
        return {
            "image": "array",
            "name": "array",
            "subject": "array",
            "source": ArraySource(np.asarray(scan), voxel_size_mm),
        }
    if voxel_size_mm is not None:
        raise InputError(f"{scan}: voxel_size_mm is for arrays; a file has its own")
    cases = find_scans(scan)
    raise_faults([case["fault"] for case in cases if "fault" in case])
    if len(cases) > 1:
        raise InputError(f"{scan}: holds {len(cases)} scans; name one, or use the command `uavit segment`")
    return cases[0]


def segment(
    scan: Any,
    voxel_size_mm: Sequence[float] | None = None,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    label_order: str | None = None,
    device: str | None = None,
    views: int | None = None,
) -> Result:
    """Segment and measure one scan. Nothing is written. Raises `InputError` for bad input.

    Args:
        scan: a file, the folder of a DICOM cine, or an array with its spatial axes first and time, if any, fourth.
        voxel_size_mm: along an array's spatial axes. Without it there are no millilitres.
    """
    given = {
        "checkpoint": checkpoint and os.fspath(checkpoint),
        "label_order": label_order,
        "device": device,
        "views": views,
    }
    try:
        case = _case(scan, voxel_size_mm)
        overrides: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        part = load_config(
            "inference", ["inference"], overrides | {"dataset#data": [], "handlers": []}, log=False
        ).parser.get_parsed_content
        case = part("evaluator").process(part("preprocessing")(case))
        Measurer(part("label_order"), part("model")["structures"], part("calibration")).measure(case)
    except RuntimeError as error:
        raise input_fault(error) or error from None
    row = measure_subject([case["record"]])[0]
    measurements = {key: value for key, value in row.items() if value is not None and key != "warnings"}
    return Result(case["pred"][0], case["grid"].to_file(case["uncertainty"]), measurements)
