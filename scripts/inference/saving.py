"""Saving each scan's mask and uncertainty map."""

import logging

import numpy as np
from ignite.engine import Engine, Events

from ..files import as_path
from ..scans.nifti import save_nifti

log = logging.getLogger("uavit")


class ResultSaver:
    """Writes `NAME_seg.nii.gz` and `NAME_uncertainty.nii.gz`, in folders that mirror the scans'."""

    def __init__(self, output_dir: object) -> None:
        self.folder = as_path(output_dir)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._save)
        engine.add_event_handler(Events.COMPLETED, lambda: log.info("Masks and uncertainty maps: %s", self.folder))

    def _save(self, engine: Engine) -> None:
        if isinstance(case := engine.state.output, dict):
            # Three decimals are more than the estimate is worth, and the file is a fraction of the size.
            uncertainty = case["grid"].to_file(np.round(case["uncertainty"], 3))
            save_nifti(self.folder / f"{case['name']}_uncertainty.nii.gz", uncertainty, case["grid"])
            save_nifti(self.folder / f"{case['name']}_seg.nii.gz", case["pred"][0], case["grid"])
