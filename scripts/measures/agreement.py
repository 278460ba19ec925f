"""How two sets of the same measurements agree."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Agreement(NamedTuple):
    """Differences are ours minus theirs. The limits are Bland and Altman's, and take two subjects, as the ICC does."""

    n: int
    bias: float
    lower: float | None
    upper: float | None
    mae: float
    icc: float | None


def icc(readings: np.ndarray) -> float | None:
    """Shrout and Fleiss' ICC(2,1) of (subjects, readers): absolute agreement of single readings."""
    n, k = readings.shape
    if n < 2:
        return None
    subjects, readers = k * readings.mean(1).var(ddof=1), n * readings.mean(0).var(ddof=1)
    residuals = readings - readings.mean(1, keepdims=True) - readings.mean(0) + readings.mean()
    error = (residuals**2).sum() / ((n - 1) * (k - 1))
    total = subjects + (k - 1) * error + k * (readers - error) / n
    return float((subjects - error) / total) if total > 0 else None


def agreement_of(pairs: Sequence[tuple[float, float]]) -> Agreement:
    readings = np.array(pairs, dtype=float)
    errors = readings[:, 0] - readings[:, 1]
    bias = float(errors.mean())
    lower, upper = (bias + way * 1.96 * float(errors.std(ddof=1)) if len(errors) > 1 else None for way in (-1, 1))
    return Agreement(len(errors), bias, lower, upper, float(np.abs(errors).mean()), icc(readings))


def agreement(
    ours: Sequence[Mapping[str, Any]], theirs: Sequence[Mapping[str, Any]], columns: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """For `metrics.json`: of each quantity, the agreement with the labels' and the intervals' coverage.

    `missed` counts the subjects whose label gives the quantity and whose mask does not.
    """
    result = {}
    for name in columns:
        pairs = [(row, truth[name]) for row, truth in zip(ours, theirs, strict=True) if name in truth]
        if not (found := [(row, value) for row, value in pairs if name in row]):
            continue
        figures = agreement_of([(row[name], value) for row, value in found])
        held = [row[f"{name}_low"] <= value <= row[f"{name}_high"] for row, value in found if f"{name}_low" in row]
        result[name] = {
            "subjects": figures.n,
            "missed": len(pairs) - figures.n,
            "mean_absolute_error": figures.mae,
            "bias": figures.bias,
            "limits": None if figures.lower is None else [figures.lower, figures.upper],
            "icc": figures.icc,
            "coverage": float(np.mean(held)) if held else None,
        }
    return result
