"""Figures of predictions, evaluations and benchmarks."""

import io
import math
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..anatomy import Structures
from ..events import CaseEvents
from ..files import atomic_write
from ..inference.engine import CaseEngine
from ..inference.prediction import Prediction
from ..measures.beat import find_beat
from ..measures.table import Measurement
from ..results.scoring import comparisons
from .pictures import TILE, hex_colours, strips

# The paper's Figure 2, indexed by 2 x label + prediction.
OUTCOMES = {"true negative": "black", "false positive": "red", "false negative": "lime", "true positive": "yellow"}
EXAMPLES = 6


class _ShownFigure(Figure):
    """A notebook shows it, whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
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


def draw_prediction(prediction: Prediction, record: Mapping[str, Any]) -> Figure:
    """The frames that are measured."""
    frames = [moment.place for moment in find_beat([record]).phases.values()]
    slices, pictures = strips(prediction, Structures(record["structures"]), frames)
    titles = [title for frame in frames for title in (f"Frame {frame + 1}", "Uncertainty")]
    figure = _ShownFigure((max(6, 0.6 + 1.3 * len(slices)), 0.5 + 1.6 * len(titles)), layout="constrained")
    for axes, picture, title in zip(figure.subplots(len(titles)), pictures, titles, strict=True):
        axes.imshow(picture)
        axes.set_xticks(TILE * (np.arange(len(slices)) + 0.5), slices)
        axes.set(yticks=[], ylabel=title)
    add_key(figure, record["structures"])
    return figure


def draw_bland_altman(
    subjects: Sequence[Mapping[str, Any]], agreement: Mapping[str, Any], measurements: Sequence[Measurement]
) -> Figure:
    shown = [measurement for measurement in measurements if measurement.column in agreement]
    columns, rows = min(len(shown), 3), math.ceil(len(shown) / 3)
    figure = Figure((3.6 * columns, 3 * rows), layout="constrained")
    for place, measurement in enumerate(shown):
        name, unit, summary = measurement.column, measurement.unit, agreement[measurement.column]
        pairs = [(row[name], row[f"{name}_label"]) for row in subjects]
        ours, theirs = np.array([pair for pair in pairs if None not in pair]).T
        axes = figure.add_subplot(rows, columns, place + 1)
        axes.scatter((ours + theirs) / 2, ours - theirs, s=18)
        axes.axhline(summary["bias"], color="black", linewidth=1)
        for limit in summary["limits"] or ():
            axes.axhline(limit, color="grey", linestyle="--", linewidth=1)
        bias = f"{summary['bias']:+.{max(1, measurement.decimals)}f} {unit}"
        axes.set_title(f"{measurement.label}: bias {bias}", parse_math=False)
        axes.set(xlabel=f"mean of model and label ({unit})", ylabel=f"model - label ({unit})")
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


class EvaluationFigures:
    """Writes `examples.png`, the middle slice of the first subjects, and `bland_altman.png`."""

    def __init__(self, output_dir: Path) -> None:
        self.folder = output_dir
        self.examples: dict[str, tuple[str, np.ndarray, np.ndarray]] = {}

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self._add(engine.state.output))
        engine.add_event_handler(CaseEvents.ALL_READY, self._draw)

    def _add(self, prediction: Prediction) -> None:
        subject = prediction.scan.subject
        if len(self.examples) < EXAMPLES and subject not in self.examples:
            for volume in islice(comparisons(prediction), 1):
                labelled = np.flatnonzero(volume.counted.any(axis=(1, 2)))
                middle = labelled[len(labelled) // 2]
                image = prediction.scan.voxels[0, middle]
                image = image.clip(*np.percentile(image, (0.5, 99.5)))
                self.examples[subject] = (subject, image, outcomes(volume.mask[middle], volume.label[middle]))

    def _draw(self, engine: Any) -> None:
        if self.examples:
            save_figure(draw_examples(list(self.examples.values())), self.folder / "examples.png")
        if agreement := engine.state.metrics.get("function"):
            figure = draw_bland_altman(engine.state.subjects, agreement, engine.state.measurements)
            save_figure(figure, self.folder / "bland_altman.png")
