"""How measurements from the model's masks agree with those from the labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def agreement(
    ours: Sequence[Mapping[str, Any]], theirs: Sequence[Mapping[str, Any]], columns: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """For each quantity: Bland and Altman's bias and limits, the mean absolute error, and the intervals' coverage.

    `missed` counts the subjects whose label gives the quantity and whose mask does not.
    """
    result = {}
    for name in columns:
        pairs = [(row, truth[name]) for row, truth in zip(ours, theirs, strict=True) if name in truth]
        found = [(row, value) for row, value in pairs if name in row]
        if not found:
            continue
        errors = np.array([row[name] - value for row, value in found])
        spread = 1.96 * errors.std(ddof=1) if len(errors) > 1 else None
        result[name] = {
            "subjects": len(found),
            "missed": len(pairs) - len(found),
            "mean_absolute_error": float(np.abs(errors).mean()),
            "bias": float(errors.mean()),
            "limits": None if spread is None else [float(errors.mean() - spread), float(errors.mean() + spread)],
            "coverage": float(np.mean([row[f"{name}_low"] <= value <= row[f"{name}_high"] for row, value in found])),
        }
    return result
