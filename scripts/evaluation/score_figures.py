"""The handler that draws an evaluation's figures."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..core.events import CaseEvents
from ..inference.engine import CaseEngine
from ..inference.prediction import Prediction
from .figures import draw_bland_altman, draw_examples, outcomes, save_figure
from .scoring import comparisons

EXAMPLES = 6


class EvaluationFigures:
    """Writes `examples.png`, the middle slice of the first subjects, and `bland_altman.png`."""

    def __init__(self, output_dir: Path) -> None:
        self.folder = output_dir
        self.examples: dict[str, tuple[str, np.ndarray, np.ndarray]] = {}

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, lambda: self._add(engine.state.output))
        engine.add_event_handler(CaseEvents.ALL_READY, self._finish)

    def _add(self, prediction: Prediction) -> None:
        subject = prediction.scan.subject
        if len(self.examples) < EXAMPLES and subject not in self.examples:
            for volume in islice(comparisons(prediction), 1):
                labelled = np.flatnonzero(volume.counted.any(axis=(1, 2)))
                middle = labelled[len(labelled) // 2]
                image = prediction.scan.voxels[0, middle]
                image = image.clip(*np.percentile(image, (0.5, 99.5)))
                self.examples[subject] = (subject, image, outcomes(volume.mask[middle], volume.label[middle]))

    def _finish(self, engine: Any) -> None:
        if self.examples:
            save_figure(draw_examples(list(self.examples.values())), self.folder / "examples.png")
        if agreement := engine.state.metrics.get("function"):
            readings = {}
            for measurement in (m for m in engine.state.measurements if m.column in agreement):
                pairs = [(row[measurement.column], row[f"{measurement.column}_label"]) for row in engine.state.subjects]
                readings[measurement] = [pair for pair in pairs if None not in pair]
            save_figure(draw_bland_altman(readings, "label"), self.folder / "bland_altman.png")
