"""A MONAI Label app: the stock bundle tasks, and a strategy that offers the scan most worth labelling next.

This file becomes the app's `main.py`, outside the package, so it imports uavit by name.
"""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import uavit
from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.epistemic import Epistemic
from monailabel.tasks.activelearning.random import Random
from monailabel.tasks.infer.bundle import BundleInferTask
from monailabel.tasks.scoring.epistemic_v2 import EpistemicScoring
from monailabel.tasks.train.bundle import BundleTrainTask
from uavit.files import read_json, write_json
from uavit.results.review import short_digest
from uavit.scans.entries import EntryReader
from uavit.selection import FRAMES, Traits, ranking, traits_of

NAME = "uavit"
RANKED = 100


class DoubtScoring(EpistemicScoring):
    """Gives each unlabelled scan its `doubt`, and as `priority` its place in the ranking of `uavit select`.

    The server scores after every Next Sample, each time in a new process. So what the weights made of a scan is kept
    in a file, until either changes.
    """

    def __init__(self, infer_task: Any) -> None:
        super().__init__(infer_task)
        self.weights = Path(infer_task.get_path())
        self.kept = self.weights.parent.with_name(".traits")

    @cached_property
    def model(self) -> uavit.Model:
        return uavit.Model.load(self.weights)

    def _traits(self, scan: Path) -> Traits | None:
        """None for a file that does not open."""
        made_of = [uavit.__version__, *(path.stat().st_mtime_ns for path in (self.weights, scan))]
        file = self.kept / f"{short_digest(str(scan))}.json"
        if not file.exists() or (stored := read_json(file))["made_of"] != made_of:
            try:
                own = traits_of([EntryReader(None, FRAMES).read({"image": str(scan)})], self.model, views=1)
            except uavit.InputError as error:
                print(error)
                return None
            write_json(file, stored := {"made_of": made_of, "traits": [np.asarray(part).tolist() for part in own]})
        appearance, sizes, *rest = stored["traits"]
        return Traits(np.array(appearance), np.array(sizes), *rest)

    def __call__(self, request: dict[str, Any], datastore: Any) -> Any:
        weights_time = int(self.weights.stat().st_mtime)
        places = {image: Path(datastore.get_image_uri(image)) for image in datastore.list_images()}
        traits = {image: own for image, place in places.items() if (own := self._traits(place))}
        images, unlabelled = list(traits), set(datastore.get_unlabeled_images())
        order = ranking(list(traits.values()), [image not in unlabelled for image in images], RANKED) if traits else []
        priorities = {images[index]: RANKED - place for place, index in enumerate(order)}
        for image in unlabelled:
            doubt = traits[image].doubt if image in traits else 0.0
            info = {"doubt": doubt, "priority": priorities.get(image, 0), "doubt_ts": weights_time}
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
