"""A MONAI Label app: the stock bundle tasks, and a strategy that offers the most uncertain scan next.

This file becomes the app's `main.py`, outside the package, so it imports uavit by name.
"""

import os
from typing import Any

import uavit
from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.epistemic import Epistemic
from monailabel.tasks.activelearning.random import Random
from monailabel.tasks.infer.bundle import BundleInferTask
from monailabel.tasks.scoring.epistemic_v2 import EpistemicScoring
from monailabel.tasks.train.bundle import BundleTrainTask

NAME = "uavit"


class DoubtScoring(EpistemicScoring):
    """Scores by the `doubt` that `uavit segment` ranks by. The stock mean entropy grows with the mask's size."""

    def run_scoring(self, image_id: str, simulation_size: int, model_ts: int, datastore: Any) -> None:
        try:
            doubt = self.model.predict(datastore.get_image_uri(image_id)).measurements["doubt"]
        except uavit.InputError as error:
            print(error)
            doubt = 0.0  # nobody can label a file that does not open
        datastore.update_image_info(image_id, {self.key_output_entropy: doubt, self.key_output_ts: model_ts})

    def __call__(self, request: dict[str, Any], datastore: Any) -> Any:
        self.model = uavit.Model.load(self.infer_task.get_path())
        return super().__call__({"max_workers": 1} | request, datastore)  # one scan already uses every core


class App(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.bundle = os.path.join(app_dir, "model", NAME)
        super().__init__(app_dir, studies, conf, name=NAME, description=uavit.__doc__, version=uavit.__version__)

    def init_infers(self) -> dict[str, Any]:
        return {NAME: BundleInferTask(self.bundle, self.conf)}

    def init_trainers(self) -> dict[str, Any]:
        return {NAME: BundleTrainTask(self.bundle, self.conf)}

    def init_scoring_methods(self) -> dict[str, Any]:
        return {"doubt": DoubtScoring(self._infers[NAME], key_output_entropy="doubt", key_output_ts="doubt_ts")}

    def init_strategies(self) -> dict[str, Any]:
        return {"uncertain": Epistemic(key="doubt", desc="The most uncertain scan"), "random": Random()}
