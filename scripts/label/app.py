"""A MONAI Label app: the stock bundle tasks, and a strategy that offers the most doubted scan.

This file becomes the app's `main.py`, outside the package, so it imports uavit by name.
"""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import uavit
from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.epistemic import Epistemic
from monailabel.tasks.activelearning.random import Random
from monailabel.tasks.infer.bundle import BundleInferTask
from monailabel.tasks.scoring.epistemic_v2 import EpistemicScoring
from monailabel.tasks.train.bundle import BundleTrainTask
from uavit.core.files import read_json, short_digest, write_json

NAME = "uavit"


class DoubtScoring(EpistemicScoring):
    """Gives each unlabelled scan its `doubt`.

    The server scores after every Next Sample, each time in a new process. So a scan's doubt is kept in a file, until
    the scan or the weights change.
    """

    def __init__(self, infer_task: Any) -> None:
        super().__init__(infer_task)
        self.weights = Path(infer_task.get_path())
        self.kept = self.weights.parent.with_name(".doubts")

    @cached_property
    def model(self) -> uavit.Model:
        return uavit.Model.load(self.weights)

    def _doubt(self, scan: Path) -> float:
        """0 for a file that does not open."""
        made_of = [uavit.__version__, *(path.stat().st_mtime_ns for path in (self.weights, scan))]
        file = self.kept / f"{short_digest(str(scan))}.json"
        if not file.exists() or (stored := read_json(file))["made_of"] != made_of:
            try:
                doubt = self.model.predict(scan, views=1).measurements["doubt"]
            except uavit.InputError as error:
                print(error)
                return 0.0
            write_json(file, stored := {"made_of": made_of, "doubt": doubt})
        return stored["doubt"]

    def __call__(self, request: dict[str, Any], datastore: Any) -> Any:
        weights_time, unlabelled = int(self.weights.stat().st_mtime), datastore.get_unlabeled_images()
        for image in unlabelled:
            doubt = self._doubt(Path(datastore.get_image_uri(image)))
            datastore.update_image_info(image, {"doubt": doubt, "doubt_ts": weights_time})
        return {"total": len(unlabelled)}


class App(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.bundle = os.path.join(app_dir, "model", NAME)
        super().__init__(app_dir, studies, conf, name=NAME, description=uavit.__doc__, version=uavit.__version__)

    def init_infers(self) -> dict[str, Any]:
        return {NAME: BundleInferTask(self.bundle, self.conf)}

    def init_trainers(self) -> dict[str, Any]:
        return {NAME: BundleTrainTask(self.bundle, self.conf)}

    def init_scoring_methods(self) -> dict[str, Any]:
        return {"doubt": DoubtScoring(self._infers[NAME])}

    def init_strategies(self) -> dict[str, Any]:
        return {"uncertain": Epistemic(key="doubt", desc="The most doubted first"), "random": Random()}
