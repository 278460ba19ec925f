"""The paper's Figure 4: what the teacher is unsure of, early, midway and late in a run."""

import math
from typing import Any

from ignite.engine import Engine, Events
from matplotlib.figure import Figure

from ...core import parallel
from ...evaluation.figures import save_figure

STAGES = {"early": 0.1, "middle": 0.5, "late": 1.0}
SLICES = 4


class UncertaintySnapshots:
    """Saves `uncertainty_STAGE.png` in the run's folder: a step's unlabelled slices, their entropy and their mask."""

    def attach(self, trainer: Engine) -> None:
        if parallel.rank() == 0:
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self._snap)

    def _snap(self, trainer: Any) -> None:
        batch, step = trainer.state.batch, trainer.state.iteration
        stages = [stage for stage, share in STAGES.items() if step == math.ceil(share * trainer.steps)]
        if not stages or "tau" not in trainer.state.output:
            return
        rows = list(zip(batch.image[batch.labeled :, 0], batch.entropy[batch.labeled :], batch.mask, strict=True))[
            :SLICES
        ]
        highest = math.log(batch.structures.classes)
        styles = (("Image", "gray", 1), ("Uncertainty", "viridis", highest), ("Certain (white)", "gray", 1))
        figure = Figure((6, 0.6 + 2 * len(rows)), layout="constrained")
        figure.suptitle(f"Step {step} of {trainer.steps}, tau {trainer.state.output['tau']:.2f}")
        for number, (line, row) in enumerate(zip(figure.subplots(len(rows), 3, squeeze=False), rows, strict=True)):
            for axes, picture, (title, colours, top) in zip(line, row, styles, strict=True):
                axes.imshow(picture.cpu().numpy(), cmap=colours, vmin=0, vmax=top)
                axes.set(xticks=[], yticks=[], title="" if number else title)
        for stage in stages:
            save_figure(figure, trainer.folder.path / f"uncertainty_{stage}.png")
