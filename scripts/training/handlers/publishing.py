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

from ... import parallel
from ...bundle.legacy.names import PACKAGE
from ...faults import InputError
from ...files import as_path, bundle_root
from ...inference.model import Model
from ...inference.stored import read_description
from ..folder import RunFolder
from ..trainer import SemiSupervisedTrainer
from .collapse import has_collapsed
from .history import History

log = logging.getLogger("uavit")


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
        initial_weights: object = None,
    ) -> None:
        self.network = network
        self.folder = folder
        self.target = folder.path if ckpt_dir is None else as_path(ckpt_dir)
        self.history = history
        self.description = description
        # Counts and digests, not names: the description travels with the weights, and names may identify patients.
        self.training = training | {f"{part}_patients": len(summary["patients"]) for part, summary in data.items()}
        before = {} if initial_weights is None else read_description(initial_weights).get("training", {})
        self.labeled_frames = sorted({*before.get("labeled_frames", ()), *data["labeled"]["frames"]})
        if any(path.is_file() for path in (self.target, *self.target.parents)):
            raise InputError(f"{self.target}: ckpt_dir must be a folder, not a file")

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        if parallel.rank() == 0:
            trainer.add_event_handler(Events.COMPLETED, self._publish)

    def _publish(self, trainer: SemiSupervisedTrainer) -> None:
        dice = self.history.rows[-1].get("val_dice") if self.history.rows else None
        fitted = {"calibration": getattr(trainer.state, "calibration", None)}
        used = {f"unlabeled_{name}": count for name, count in trainer.unlabeled_used.items()}
        results = {"steps": trainer.steps, "val_dice": dice, "labeled_frames": self.labeled_frames}
        training = {"training": self.training | used | results}
        model = Model(self.network, self.description | fitted | training)
        model.save(self.folder.path)
        if self.target.resolve() != self.folder.path.resolve():
            if (self.target / "model.pt").exists() and has_collapsed(trainer, self.network):
                raise InputError(
                    f"{self.target / 'model.pt'} is not replaced: the new weights, in {self.folder.path}, "
                    "have collapsed and predict only background"
                )
            _keep_previous(self.target)
            model.save(self.target)
        config = Path(bundle_root(), "configs", "inference.json")  # Windows has no relative path to another drive
        config = config.relative_to(Path.cwd()) if config.is_relative_to(Path.cwd()) else config
        command = f"python -m monai.bundle run inference --config_file {shlex.quote(str(config))} --dataset_dir"
        log.info(
            "Weights: %s. To segment with them:\n  %s SCANS --checkpoint %s --output_dir OUT",
            self.target / "model.pt",
            command if PACKAGE == "scripts" else "uavit segment",
            shlex.quote(str(self.target / "model.pt")),
        )
