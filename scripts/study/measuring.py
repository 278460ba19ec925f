"""The handler that makes each prediction's record."""

from dataclasses import replace

from ..core.anatomy import LabelOrder, parse_label_order
from ..core.events import CaseEvents
from ..inference.engine import CaseEngine
from ..inference.prediction import Prediction
from ..measures.record import Calibration, Record
from .records import SavedMask, record_of


class Measurer:
    """Makes each prediction's record.

    Args:
        label_order: that of the saved masks, if it is not the model's. A structure that it lacks is not measured.
        calibration: that of the weights.
    """

    def __init__(self, label_order: LabelOrder | None = None, calibration: Calibration | None = None) -> None:
        self.label_order = None if label_order is None else parse_label_order(label_order)
        self.calibration = calibration

    def attach(self, engine: CaseEngine) -> None:
        engine.add_event_handler(CaseEvents.CASE_READY, self._measure)

    def _measure(self, engine: CaseEngine) -> None:
        engine.state.record = self.measure(engine.state.output)

    def measure(self, prediction: Prediction) -> Record:
        if isinstance(prediction, SavedMask):
            return prediction.record
        record = record_of(prediction, prediction.anatomy.in_order(self.label_order))
        return replace(record, calibration=self.calibration, scan_digest=prediction.scan.digest)
