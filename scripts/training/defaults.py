"""The settings whose default depends on others."""

import inspect
import logging

from .. import parallel
from ..anatomy import HEART, LabelOrder, Structures, parse_label_order
from ..inference.stored import read_description
from ..networks.pretrained import starts_random
from ..networks.segmenter import Segmenter
from ..scans.datasets import LoadedScans
from .data import count_slices
from .methods import Method, PseudoLabels

log = logging.getLogger("uavit")

LEARNING_RATE = 0.002
TRAINED_BLOCKS = 4
RAMP_SHARE = 0.3
RAMP_STEPS = 1200  # a teacher that starts untrained does harm if it is trusted sooner
TRIAL_STEPS = 400  # a shorter run only tries the set-up out, and so runs all of it
ENOUGH_DRAWS = 80  # of each labelled slice; the teacher did harm after 23, and good after 160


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

    def use_unlabeled(self, method: Method, steps: int, batch_size: int, ramp: float, labeled: LoadedScans) -> bool:
        """Not in a run that ends within its ramp, while the labels still have more to teach than the teacher."""
        if not isinstance(method, PseudoLabels) or steps < TRIAL_STEPS or ramp <= 1:
            return True
        slices = sum(map(count_slices, labeled.scans))
        if steps * batch_size * parallel.size() >= ENOUGH_DRAWS * slices:
            return True
        log.info(
            "%d steps are too few to learn all that %d labelled slices can teach, so any unlabelled scans are "
            "left out. --use_unlabeled True overrules this.",
            steps,
            slices,
        )
        return False

    def encoder_learning_rate(self, learning_rate: float) -> float:
        return learning_rate / (4 if self.random_encoder else 20)
