"""The handler that makes each prediction's record."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..anatomy import LabelOrder, Structures, parse_label_order
from ..events import CaseEvents
from ..inference.engine import CaseEngine
from ..inference.prediction import Prediction
from ..measures.intervals import Fit
from .records import SavedMask, make_record, mask_digest, source_of


class Measurer:
    """Makes each prediction's record.

    Args:
        label_order: that of the saved masks, if it is not the model's. A structure that it lacks is not measured.
        known: the only structures to measure, if they are fewer than the model has learnt.
        calibration: that of the weights.
    """

    def __init__(
        self, label_order: LabelOrder | None = None, known: Sequence[str] | None = None, calibration: Fit | None = None
    ) -> None:
        self.label_order = None if label_order is None else parse_label_order(label_order)
        self.known = known
        self.calibration = calibration

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, self._measure)

    def _measure(self, engine: CaseEngine) -> None:
        engine.state.record = self.measure(engine.state.output)

    def measure(self, prediction: Prediction) -> dict[str, Any]:
        known = prediction.origin if isinstance(prediction, SavedMask) else {"scan_digest": prediction.scan.digest}
        if isinstance(prediction, SavedMask) and prediction.record:
            return prediction.record | known
        anatomy = prediction.anatomy.in_order(self.label_order)
        if self.known is not None:
            anatomy = replace(anatomy, learnt=Structures(anatomy.learnt).among(self.known))
        written = prediction.anatomy.structures.values_in(anatomy.structures)[prediction.mask]
        origin = source_of(prediction.scan) | {"mask_digest": mask_digest(written, anatomy.structures)}
        return make_record(prediction, anatomy) | origin | {"calibration": self.calibration} | known
