"""A MONAI Label app: the stock bundle tasks, and a strategy that offers the scan most worth labelling next.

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
from uavit.scans import LoadScand
from uavit.selection import FRAMES, Traits, ranking, traits_of

NAME = "uavit"
RANKED = 100


class DoubtScoring(EpistemicScoring):
    """Gives each unlabelled scan its `doubt`, and as `priority` its place in the ranking of `uavit select`."""

    def __init__(self, infer_task: Any) -> None:
        super().__init__(infer_task)
        self.weights_time = 0
        self.traits: dict[str, Traits | None] = {}  # under those weights; None for a file that does not open

    def _look_at_new_scans(self, datastore: Any) -> None:
        path = self.infer_task.get_path()
        if (weights_time := int(os.stat(path).st_mtime)) != self.weights_time:
            self.model, self.weights_time, self.traits = uavit.Model.load(path), weights_time, {}
        for image in datastore.list_images():
            if image not in self.traits:
                try:
                    scan = LoadScand(None, FRAMES).read({"image": datastore.get_image_uri(image)})
                    self.traits[image] = traits_of([scan], self.model, views=1)
                except uavit.InputError as error:
                    print(error)
                    self.traits[image] = None

    def __call__(self, request: dict[str, Any], datastore: Any) -> Any:
        self._look_at_new_scans(datastore)
        traits = {image: own for image in datastore.list_images() if (own := self.traits.get(image))}
        images, unlabelled = list(traits), set(datastore.get_unlabeled_images())
        order = ranking(list(traits.values()), [image not in unlabelled for image in images], RANKED) if traits else []
        priorities = {images[index]: RANKED - place for place, index in enumerate(order)}
        for image in unlabelled:
            doubt = traits[image].doubt if image in traits else 0.0
            info = {"doubt": doubt, "priority": priorities.get(image, 0), "doubt_ts": self.weights_time}
            datastore.update_image_info(image, info)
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
        return {"uncertain": Epistemic(key="priority", desc="By doubt and diversity"), "random": Random()}
