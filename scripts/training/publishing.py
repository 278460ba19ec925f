"""Publishing a finished run's weights as `model.pt` and `model.json`."""

import logging
import shlex
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from ignite.engine import Events
from torch import nn

from .. import __version__
from ..faults import InputError
from ..files import as_path, write_json
from ..networks.stored import MODEL_FORMAT, read_description, write_tensors
from ..structures import STRUCTURES, LabelOrder, parse_label_order
from .history import History
from .runs import RunFolder
from .trainer import SemiSupervisedTrainer

log = logging.getLogger("uavit")


def known_structures(label_order: LabelOrder, initial_weights: object = None) -> list[str]:
    """The structures that the trained network can find: those labelled, and those that it knew at the start."""
    before = [] if initial_weights is None else read_description(initial_weights)["structures"]
    return [name for name in STRUCTURES if name in (*parse_label_order(label_order), *before)]


def _keep_previous(folder: Path) -> None:
    if previous := [path for name in ("model.pt", "model.json") if (path := folder / name).exists()]:
        (folder / "previous").mkdir(exist_ok=True)
        kept = tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d_%H-%M-%S_"), dir=folder / "previous")
        for path in previous:
            shutil.copy2(path, kept)
        log.info("The weights that were in %s are kept in %s.", folder, kept)


class Publisher:
    """Writes the weights in fp16 to the run's folder and, if it is another, to `ckpt_dir`.

    Args:
        description: what inference needs to know, for `model.json`.
        training: settings that are only recorded there.
    """

    def __init__(
        self,
        network: nn.Module,
        folder: RunFolder,
        ckpt_dir: object,
        history: History,
        data: dict[str, Any],
        description: dict[str, Any],
        training: dict[str, Any],
    ) -> None:
        self.network = network
        self.folder = folder
        self.target = folder.path if ckpt_dir is None else as_path(ckpt_dir)
        self.history = history
        self.description = description
        # Counts, not names: the description travels with the weights, and folder names may identify patients.
        self.training = training | {f"{part}_patients": len(summary["patients"]) for part, summary in data.items()}
        if any(path.is_file() for path in (self.target, *self.target.parents)):
            raise InputError(f"{self.target}: ckpt_dir must be a folder, not a file")

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        trainer.add_event_handler(Events.COMPLETED, self._publish)

    def _publish(self, trainer: SemiSupervisedTrainer) -> None:
        weights = {
            key: value.cpu().half().contiguous() if value.is_floating_point() else value.cpu()
            for key, value in self.network.state_dict().items()
        }
        if not all(value.isfinite().all() for value in weights.values()):
            raise InputError("the weights diverged and are not published; lower --learning_rate")
        results = {"steps": trainer.steps, "val_dice": self.history.rows[-1].get("val_dice")}
        header = {"format_version": MODEL_FORMAT, "uavit_version": __version__, "network": self.network.definition}
        description = header | self.description | {"training": self.training | results}
        elsewhere = self.target.resolve() != self.folder.path.resolve()
        for folder in (self.folder.path, self.target)[: 1 + elsewhere]:
            if folder is not self.folder.path:
                _keep_previous(folder)
            write_tensors(folder / "model.pt", weights)
            write_json(folder / "model.json", description)
        log.info(
            "Weights: %s. To segment with them:\n  python -m monai.bundle run inference --config_file "
            "configs/inference.json --checkpoint %s --dataset_dir SCANS --output_dir OUT",
            self.target / "model.pt",
            shlex.quote(str(self.target / "model.pt")),
        )
