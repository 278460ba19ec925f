"""How far each measurement moves on a turned, shifted and noisy copy of a subject's scans."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
from ignite.engine import Events

from ..core.events import CaseEvents
from ..inference.engine import CaseEngine
from ..inference.prediction import Prediction
from ..measures.cardiac.regional import measure_regions
from ..measures.subjects import measure_subject
from ..measures.table import from_contours, from_masks
from ..scans.perturbing import perturbed
from ..scans.reading import read_scan
from ..scans.scan import Sample, Scan
from ..study.records import make_record

# Scoring reads only a cine's labelled frames, and rates take all of them. A whole cine costs as much as a dozen pairs.
WHOLE_CINES = 3

Values = dict[tuple[str, int], float]  # by column and AHA segment, which is 0 for the whole heart


def _values(predictions: Sequence[Prediction]) -> Values:
    row, view, _ = measure_subject([make_record(prediction, prediction.anatomy) for prediction in predictions])
    columns = [measurement.column for measurement in (*from_masks(view.structures), *from_contours(view.structures))]
    values = {(column, 0): row[column] for column in columns if column in row}
    for segment in measure_regions(view).segments:
        for column in ("thickness_ed_mm", "thickness_es_mm", "thickening_percent"):
            if getattr(segment, column) is not None:
                values[column, segment.segment] = getattr(segment, column)
    return values


def summarise_changes(pairs: Sequence[tuple[Values, Values]]) -> dict[str, dict[str, Any]]:
    """By column, from each subject's values and its copy's. `lost` counts the values that only one of the two has."""
    both, lost = defaultdict(list), defaultdict[str, int](int)
    for own, copy in pairs:
        for key in own | copy:
            if key in own and key in copy:
                both[key[0]].append((abs(copy[key] - own[key]), abs(own[key])))
            else:
                lost[key[0]] += 1
    return {
        column: {
            "values": len(changes),
            "lost": lost[column],
            "mean_change": fmean(change for change, _ in changes),
            "largest_change": max(change for change, _ in changes),
            "largest_change_percent": max((100 * change / size for change, size in changes if size), default=None),
        }
        for column, changes in both.items()
    }


class Repeatability:
    """Measures a copy of each subject, and sets the engine's `state.repeatability` for `Scorer` to report."""

    def __init__(self, preprocessing: Callable[[Sample], Sample], enabled: bool = True) -> None:
        self.preprocessing = preprocessing
        self.enabled = enabled
        self.predictions: list[Prediction] = []  # of the subject at hand
        self.pairs: list[tuple[Values, Values]] = []
        self.whole_cines = 0

    def attach(self, engine: CaseEngine) -> None:
        if self.enabled:
            engine.add_event_handler(CaseEvents.CASE_READY, lambda: self.predictions.append(engine.state.output))
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._repeat)
            engine.add_event_handler(CaseEvents.ALL_READY, self._finish)

    def _predict(self, engine: CaseEngine, scans: Sequence[Scan]) -> list[Prediction]:
        return list(engine.process_subject(self.preprocessing({"scan": replace(scan, label=None)}) for scan in scans))

    def _repeat(self, engine: CaseEngine) -> None:
        predictions, self.predictions = self.predictions, []
        if not predictions:
            return
        scans = [prediction.scan for prediction in predictions]
        if len(scans[0].frames) < scans[0].grid.shape[0] and self.whole_cines < WHOLE_CINES:
            self.whole_cines += 1
            scans = [read_scan(scans[0].path, scans[0].source)]
            predictions = self._predict(engine, scans)
        rng = np.random.default_rng(0)
        copies = [replace(scan, voxels=perturbed(scan.voxels, scan.grid.pixel_mm, rng)) for scan in scans]
        self.pairs.append((_values(predictions), _values(self._predict(engine, copies))))

    def _finish(self, engine: CaseEngine) -> None:
        engine.state.repeatability = summarise_changes(self.pairs)
