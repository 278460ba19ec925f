"""Figures of evaluations and benchmarks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..events import CaseEvents
from ..files import whole
from ..measures.flags import in_words

# The paper's Figure 2, indexed by 2 x label + prediction.
OUTCOMES = {"true negative": "black", "false positive": "red", "false negative": "lime", "true positive": "yellow"}
EXAMPLES = 6


def save_figure(figure: Figure, path: Path) -> None:
    with whole(path) as draft:
        figure.savefig(draft, dpi=110)


def outcomes(mask: np.ndarray, label: np.ndarray) -> np.ndarray:
    """RGB of heart against background."""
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


def draw_bland_altman(subjects: Sequence[Mapping[str, Any]], agreement: Mapping[str, Any]) -> Figure:
    figure = Figure((13, 6), layout="constrained")
    for place, (name, summary) in enumerate(agreement.items()):
        words, unit = in_words(name)
        pairs = [(row[name], row[f"{name}_label"]) for row in subjects]
        ours, theirs = np.array([pair for pair in pairs if None not in pair]).T
        axes = figure.add_subplot(2, 4, place + 1 if place < 3 else 4 if name == "lv_mass_g" else place + 2)
        axes.scatter((ours + theirs) / 2, ours - theirs, s=18)
        axes.axhline(summary["bias"], color="black", linewidth=1)
        for limit in summary["limits"] or ():
            axes.axhline(limit, color="grey", linestyle="--", linewidth=1)
        title = f"{words}: bias {summary['bias']:+.1f} {unit}"
        axes.set(title=title, xlabel=f"mean of model and label ({unit})", ylabel=f"model - label ({unit})")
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

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self._add(engine.state.output))
        engine.add_event_handler(CaseEvents.ALL_READY, self._draw)

    def _add(self, case: Any) -> None:
        if len(self.examples) < EXAMPLES and case["subject"] not in self.examples:
            image, mask, label = (
                np.asarray(case[k][0, case["mask"].shape[1] // 2]).copy() for k in ("image", "mask", "label")
            )
            self.examples[case["subject"]] = (case["subject"], image, outcomes(mask, label))

    def _draw(self, engine: Any) -> None:
        if self.examples:
            save_figure(draw_examples(list(self.examples.values())), self.folder / "examples.png")
        if agreement := engine.state.metrics.get("function"):
            save_figure(draw_bland_altman(engine.state.subjects, agreement), self.folder / "bland_altman.png")
