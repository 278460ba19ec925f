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

from ...core import parallel
from ...core.anatomy import anatomy_of
from ...core.faults import InputError
from ...core.files import PACKAGE, as_path, bundle_root
from ...core.modes import protect
from ...inference.model import Model
from ...inference.stored import read_description
from ...measures.intervals import inherited
from ...measures.record import Calibration
from ...measures.table import from_masks
from ..trainer import SemiSupervisedTrainer
from .collapse import has_collapsed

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
        recorded: settings that are only recorded there.
    """

    def __init__(
        self,
        network: nn.Module,
        description: dict[str, Any],
        recorded: dict[str, Any],
        dataset_dir: str | None,
        use_unlabeled: bool,
        ckpt_dir: str | None = None,
        initial_weights: str | None = None,
    ) -> None:
        self.network = network
        self.description = description
        self.recorded = {"phantoms": dataset_dir is None} | recorded
        self.use_unlabeled = use_unlabeled
        self.ckpt_dir = None if ckpt_dir is None else as_path(ckpt_dir)
        before = {} if initial_weights is None else read_description(initial_weights)
        self.earlier_frames = before.get("training", {}).get("labeled_frames", ())
        self.earlier_calibration = before.get("calibration")
        if self.ckpt_dir and any(path.is_file() for path in (self.ckpt_dir, *self.ckpt_dir.parents)):
            raise InputError(f"{self.ckpt_dir}: ckpt_dir must be a folder, not a file")

    def attach(self, trainer: SemiSupervisedTrainer) -> None:
        if parallel.rank() == 0:
            trainer.add_event_handler(Events.COMPLETED, self._publish)

    def _training(self, trainer: SemiSupervisedTrainer) -> dict[str, Any]:
        """Counts and digests, not names: the description travels with the weights, and names may identify patients."""
        return {
            "method": type(trainer.method).__name__ if self.use_unlabeled else "Supervised",
            **self.recorded,
            **{f"{part}_patients": len(summary["patients"]) for part, summary in trainer.data.items()},
            **{f"unlabeled_{name}": count for name, count in trainer.unlabeled_used.items()},
            "steps": trainer.steps,
            "val_dice": trainer.history.rows[-1].get("val_dice"),
            "labeled_frames": sorted({*self.earlier_frames, *trainer.data["labeled"]["frames"]}),
        }

    def _calibration(self, trainer: SemiSupervisedTrainer) -> Calibration | None:
        columns = [measurement.column for measurement in from_masks(anatomy_of(self.network).learnt)]
        calibration = inherited(getattr(trainer.state, "calibration", None), self.earlier_calibration, columns)
        if calibration and calibration.get("inherited"):
            log.info("The intervals follow the initial weights' rule. uavit calibrate fits them to your site.")
        if self.earlier_calibration and "site" in self.earlier_calibration:
            log.warning(
                "The initial weights' site calibration does not hold for new weights: run uavit calibrate again."
            )
        return calibration

    def _publish(self, trainer: SemiSupervisedTrainer) -> None:
        folder = trainer.folder.path
        target = self.ckpt_dir or folder
        results = {"calibration": self._calibration(trainer), "training": self._training(trainer)}
        model = Model(self.network, self.description | results)
        model.save(folder)
        if target.resolve() != folder.resolve():
            if (target / "model.pt").exists() and has_collapsed(trainer, self.network):
                raise InputError(
                    f"{target / 'model.pt'} is not replaced: the new weights, in {folder}, "
                    "have collapsed and predict only background"
                )
            protect(target, [folder / "model.pt"])
            _keep_previous(target)
            model.save(target)
        config = Path(bundle_root(), "configs", "inference.json")  # Windows has no relative path to another drive
        config = config.relative_to(Path.cwd()) if config.is_relative_to(Path.cwd()) else config
        command = f"python -m monai.bundle run inference --config_file {shlex.quote(str(config))} --dataset_dir"
        log.info(
            "Weights: %s. To segment with them:\n  %s SCANS --checkpoint %s --output_dir OUT",
            target / "model.pt",
            command if PACKAGE == "scripts" else "uavit segment",
            shlex.quote(str(target / "model.pt")),
        )
