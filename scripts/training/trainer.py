"""The one training loop. Methods supply the unlabelled loss, and handlers everything else."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import IterationEvents, Trainer
from monai.inferers import Inferer
from torch import Tensor, nn

from ..core import parallel
from ..core.anatomy import anatomy_of
from ..core.events import StepEvents
from ..core.faults import InputError
from ..core.hardware import autocast
from ..core.modes import protect
from ..scans.scan import Entry
from ..study.sources import source_files
from .batches.sampling import Sampler
from .checkpoints import Checkpoint
from .folder import RunFolder
from .history import History
from .methods import Method, Step
from .schedules import Schedule

log = logging.getLogger("uavit")


class SemiSupervisedTrainer(Trainer):
    """Minimises alpha * Ls + lambda * Lc (equation 1) on batches that hold labelled and unlabelled slices.

    Every step seeds torch from the run's seed and its own number. A checkpoint therefore needs no random state, and
    nothing that runs between steps can change the result. The trainer holds the run's folder, keeps the history and
    the checkpoint, and resumes, whichever handlers it has. Those add their figures to `state.output`.

    Args:
        data: what `describe_data` says of the scans.
        checkpointed: by name, further objects whose state a resumed run needs.
        scans: lists of the entries that it reads. None of the run's files is more open than theirs.
        keep_statistics: batch normalisation uses the statistics that the network came with. Those of a batch of
            strongly changed slices would shift a trained network's outlines before it has learnt anything.
        wrapper: makes the network train in step with the other processes' copies of it.
    """

    def __init__(
        self,
        device: torch.device,
        max_epochs: int,
        epoch_length: int,
        folder: RunFolder,
        network: nn.Module,
        data: dict[str, Any],
        sampler: Sampler,
        inferer: Inferer,
        optimizer: torch.optim.Optimizer,
        loss_function: nn.Module,
        method: Method,
        consistency_weight: Schedule,
        history: History,
        checkpointed: Mapping[str, Any],
        alpha: float = 1.0,
        max_gradient_norm: float | None = None,
        keep_statistics: bool = False,
        precision: str = "fp32",
        seed: int = 0,
        train_handlers: Sequence[Any] = (),
        scans: Sequence[Sequence[Entry]] = (),
        wrapper: Callable[[nn.Module], nn.Module] | None = None,
    ) -> None:
        super().__init__(device, max_epochs, range(epoch_length), event_names=[StepEvents], decollate=False)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would repeat every error
        self.folder = folder
        self.data = data
        self.scans = scans
        self.history = history
        self.sampler = sampler
        if parallel.size() > 1 and wrapper is None:
            raise InputError("under torchrun, add configs/multi_gpu_train.json to the config files")
        self.network = network
        self.student = wrapper(network) if wrapper and parallel.size() > 1 else network
        self.cleanup = ExitStack()  # handlers leave here what must be undone however the run ends
        self.inferer = inferer
        self.optimizer = optimizer
        self.loss_function = loss_function
        for part in (sampler, loss_function, method):  # told here, so that no overlay can set them at odds
            if hasattr(part, "set_structures"):
                part.set_structures(anatomy_of(network).structures)  # type: ignore[operator]
        self.method = method.to(device)
        self.consistency_weight = consistency_weight
        self.alpha = alpha
        self.max_gradient_norm = max_gradient_norm
        self.keep_statistics = keep_statistics
        self.precision = precision
        self.seed = seed
        self.gradient_scaler = torch.amp.GradScaler(device.type, enabled=precision == "fp16")
        parts = {"student": network, "optimizer": optimizer, "method": method, "history": history}
        parts |= {"gradient_scaler": self.gradient_scaler, **checkpointed}
        self.checkpoint = Checkpoint(folder, data, {name: part for name, part in parts.items() if part is not None})
        self.add_event_handler(Events.ITERATION_STARTED, self._seed_step)
        self.add_event_handler(Events.ITERATION_STARTED, sampler.unlabeled.renew)
        self._register_handlers(train_handlers)
        # After the handlers: MONAI Label's loads weights at the start, and an epoch's row needs its validation.
        self.add_event_handler(Events.STARTED, self._resume)
        self.add_event_handler(Events.ITERATION_COMPLETED, history.add_step)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._save_epoch)

    @property
    def steps(self) -> int:
        return self.state.max_epochs * self.state.epoch_length

    @property
    def progress(self) -> float:
        """t / T: the share of the run that was done before this step."""
        return (self.state.iteration - 1) / self.steps

    @property
    def unlabeled_used(self) -> dict[str, int]:
        """How many unlabelled `patients` and `volumes` the whole run learns from, if their source can tell."""
        source: Any = self.sampler.unlabeled
        return source.used(self) if hasattr(source, "used") else {}

    def run(self) -> None:  # type: ignore[override]
        files = (file for entries in self.scans for entry in entries for file in source_files(Path(entry["image"])))
        protect(self.folder.path, files)
        with self.cleanup:
            self.folder.open(self.cleanup, self.precision)
            super().run()

    def _resume(self) -> None:
        if self.folder.resume and self.checkpoint.path.exists():
            step = self.state.iteration = self.checkpoint.restore()
            epoch = self.state.epoch = step // self.state.epoch_length
            log.info("Resuming from %s: epoch %d, step %d of %d.", self.checkpoint.path, epoch, step, self.steps)
        elif self.folder.resume:
            log.warning("Resuming from the start: %s has no checkpoint yet.", self.folder.path)
        self.fire_event(StepEvents.READY)

    def _save_epoch(self) -> None:
        self.history.add_epoch(self)
        self.checkpoint.save(self.state.iteration)
        self.fire_event(StepEvents.EPOCH_SAVED)

    def _seed_step(self) -> None:
        sequence = np.random.SeedSequence([self.seed, self.state.iteration, self.state.rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))

    def predict(self, network: nn.Module, slices: Tensor) -> Tensor:
        """Logits in fp32, computed in the run's precision."""
        with autocast(self.state.device, self.precision):
            return self.inferer(slices, network).float()

    def _descend(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        self.gradient_scaler.scale(loss).backward()
        self.fire_event(IterationEvents.BACKWARD_COMPLETED)
        if self.max_gradient_norm:
            self.gradient_scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.network.parameters(), self.max_gradient_norm)
        self.gradient_scaler.step(self.optimizer)
        self.gradient_scaler.update()
        # With one set of normalisation statistics, every process has the same teacher.
        parallel.average(buffer for name, buffer in self.network.named_buffers() if "running_" in name)

    def _iteration(self, engine: Trainer, batchdata: Any) -> dict[str, Any]:
        batch = self.state.batch = self.sampler.draw(self.progress, self.state.device)
        output = self.state.output = {"learning_rate": self.optimizer.param_groups[0]["lr"]}
        self.fire_event(StepEvents.BATCH_DRAWN)

        self.network.train()
        for module in self.network.modules():
            if self.keep_statistics and isinstance(module, nn.BatchNorm2d):
                module.eval()
        logits = self.predict(self.student, batch.image)
        self.fire_event(IterationEvents.FORWARD_COMPLETED)
        supervised = logits.new_zeros(())
        if batch.labeled:
            supervised = self.loss_function(logits[: batch.labeled], batch.label[: batch.labeled], batch.left_out)
        loss = self.alpha * supervised
        if batch.unlabeled:
            consistency = self.method.loss(Step(batch, logits, lambda slices: self.predict(self.student, slices)))
            weight = self.consistency_weight(self.progress)
            loss = loss + weight * consistency
            output |= {"consistency_loss": consistency.item(), "lambda": weight}
        output |= {"loss": loss.item(), "supervised_loss": supervised.item()}
        if not np.isfinite(output["loss"]):
            name = "unlabelled" if np.isfinite(output["supervised_loss"]) else "supervised"
            raise InputError(
                f"the {name} loss became {output['loss']} at step {self.state.iteration}; the last checkpoint is "
                "kept. Lower --learning_rate, or use --precision fp32"
            )
        self.fire_event(IterationEvents.LOSS_COMPLETED)

        self._descend(loss)
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return output
