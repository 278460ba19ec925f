"""Figures of predictions, evaluations and benchmarks."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..core.anatomy import Structures
from ..core.colours import hex_colours
from ..core.files import atomic_write
from ..inference.prediction import Prediction
from ..measures.agreement import agreement_of
from ..measures.table import Measurement
from ..measures.view import View
from .pictures import TILE, strips

# The paper's Figure 2, indexed by 2 x label + prediction.
OUTCOMES = {"true negative": "black", "false positive": "red", "false negative": "lime", "true positive": "yellow"}


class _ShownFigure(Figure):
    """A notebook shows it, whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        return as_png(self)


def as_png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_write(path) as draft:
        figure.savefig(draft, dpi=110)


def outcomes(mask: np.ndarray, label: np.ndarray) -> np.ndarray:
    """RGB of the structures against background."""
    return ListedColormap(list(OUTCOMES.values()))(2 * (label > 0) + (mask > 0))[..., :3]


def draw_examples(examples: Sequence[tuple[str, np.ndarray, np.ndarray]]) -> Figure:
    figure = Figure((max(6.4, 2.2 * len(examples)), 5), layout="constrained")
    for column, (name, *pictures) in zip(figure.subplots(2, len(examples), squeeze=False).T, examples, strict=True):
        column[0].set_title(name, fontsize=9, parse_math=False)
        for axes, picture in zip(column, pictures, strict=True):
            axes.imshow(picture, cmap="gray", extent=(0, *pictures[0].shape[::-1], 0), interpolation="nearest")
            axes.set_axis_off()
    keys = [Patch(facecolor=colour, edgecolor="grey", label=name) for name, colour in reversed(OUTCOMES.items())]
    figure.legend(handles=keys, loc="outside lower center", ncols=4, frameon=False)
    return figure


def add_key(figure: Figure, structures: Sequence[str]) -> None:
    keys = [Patch(color=colour, label=name.replace("$", r"\$")) for name, colour in hex_colours(structures).items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=min(len(keys), 8), frameon=False)


def draw_prediction(predictions: Mapping[str, Prediction], view: View) -> Figure:
    """The frames that are measured. `predictions` go by their scans' names."""
    structures, rows = Structures(view.structures), []
    for when, moment in view.phases.items():
        prediction = predictions[moment.record.name]
        slices, pictures = strips(prediction, structures, [moment.place])
        rows += [(slices, *pair) for pair in zip(pictures, (str(when) or "Mask", "Uncertainty"), strict=True)]
    figure = _ShownFigure((max(6, 0.6 + 1.3 * len(rows[0][0])), 0.5 + 1.6 * len(rows)), layout="constrained")
    for axes, (slices, picture, title) in zip(figure.subplots(len(rows)), rows, strict=True):
        axes.imshow(picture)
        axes.set_xticks(TILE * (np.arange(len(slices)) + 0.5), slices)
        axes.set(yticks=[], ylabel=title)
    add_key(figure, structures)
    return figure


def draw_bland_altman(
    readings: Mapping[Measurement, Sequence[tuple[float, float]]], other: str, ours: str = "uavit"
) -> Figure:
    """`readings` are pairs of ours and the `other` side's."""
    columns, rows = min(len(readings), 3), math.ceil(len(readings) / 3)
    figure = Figure((3.8 * columns, 3 * rows), layout="constrained")
    for place, (measurement, pairs) in enumerate(readings.items(), 1):
        (first, second), found, unit = np.array(pairs).T, agreement_of(pairs), measurement.unit
        axes = figure.add_subplot(rows, columns, place)
        axes.scatter((first + second) / 2, first - second, s=18)
        axes.axhline(found.bias, color="black", linewidth=1)
        for limit in (found.lower, found.upper):
            if limit is not None:
                axes.axhline(limit, color="grey", linestyle="--", linewidth=1)
        bias = f"bias {found.bias:+.{max(1, measurement.decimals)}f} {unit}, n = {found.n}"
        axes.set_title(f"{measurement.label}\n{bias}", fontsize=10, parse_math=False)
        axes.set_xlabel(f"mean of {ours} and {other} ({unit})", parse_math=False)
        axes.set_ylabel(f"{ours} - {other} ({unit})", parse_math=False)
    return figure


def draw_race(curves: Mapping[str, Sequence[tuple[float, float]]], phantoms: bool) -> Figure:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot([minutes for minutes, _ in curve], [dice for _, dice in curve], "o-", label=name)
    axes.set(xlabel="Minutes of training", ylabel="Dice on phantoms" if phantoms else "Validation Dice", xlim=0)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    return figure
