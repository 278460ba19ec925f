"""The settings whose default depends on others."""

import inspect
from collections.abc import Sequence

from ..core.anatomy import HEART, LabelOrder, Structures, parse_label_order
from ..inference.prediction import SLICE_THRESHOLD
from ..inference.stored import read_description
from ..networks.pretrained import starts_random
from ..networks.segmenter import Segmenter
from ..scans.scan import Entry, by_subject

LEARNING_RATE = 0.002
TRAINED_BLOCKS = 4
RAMP_SHARE = 0.3
RAMP_STEPS = 1200  # a teacher that starts untrained does harm if it is trusted sooner
FEW_PATIENTS = 3


class Defaults:
    """Phantoms and MONAI Label get short runs, and initial weights bring their own network and structures."""

    def __init__(
        self, dataset_dir: str | None, label_studies: str | None, initial_weights: str | None, pretrained: bool | str
    ) -> None:
        self.random_encoder = starts_random(pretrained, initial_weights)
        self.trained_blocks = None if self.random_encoder else TRAINED_BLOCKS
        self.epochs, self.steps_per_epoch = (3, 40) if dataset_dir is None else (8, 20 if label_studies else 500)
        stored = {} if initial_weights is None else read_description(initial_weights)
        self.label_order = ",".join(stored.get("label_order", HEART))
        self.learnt = Structures(stored.get("structures", ()))
        self.views = stored.get("prediction", {}).get("views", 1)
        self.slice_threshold = stored.get("prediction", {}).get("slice_threshold", SLICE_THRESHOLD)
        usual = {name: argument.default for name, argument in inspect.signature(Segmenter).parameters.items()}
        self.network = usual | stored.get("network", {})

    def knows(self, label_order: LabelOrder) -> bool:
        return all(map(self.learnt.value, parse_label_order(label_order)))

    def learning_rate(self, label_order: LabelOrder) -> float:
        """A quarter of the usual for weights that know every structure already."""
        return LEARNING_RATE / (4 if self.knows(label_order) else 1)

    def ramp(self, steps: int, label_order: LabelOrder) -> float:
        """The share of the run over which the unlabelled slices come in. A short run ends before they all have."""
        return RAMP_SHARE if self.knows(label_order) else max(RAMP_SHARE, RAMP_STEPS / steps)

    def unlabeled_share(self, labeled: Sequence[Entry]) -> float:
        """Of a batch. The slices of a few patients are soon known by heart, and then teach little."""
        return 0.75 if len(by_subject(labeled)) <= FEW_PATIENTS else 0.5

    def free_wall_chance(self, labeled: Sequence[Entry]) -> float:
        """More patients show a thick free wall of the RV themselves, and weights that know the RV have seen it."""
        return 0.4 if not self.learnt.value("RV") and len(by_subject(labeled)) <= FEW_PATIENTS else 0.0

    def encoder_learning_rate(self, learning_rate: float) -> float:
        return learning_rate / (4 if self.random_encoder else 20)
