"""uavit from Python. Every call does what the bundle's configs do, and raises `InputError` for bad input."""

import hashlib
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .core.faults import InputError, raise_faults, unwrapped
from .core.options import given_options
from .core.weights import WeightsId
from .evaluation.figures import draw_prediction
from .export.tables import table_rows
from .inference import model
from .inference.prediction import Prediction
from .measures.record import Record
from .measures.subjects import measure_subject
from .review.writer import ReportWriter
from .scans.entries import EntryReader
from .scans.formats.opened import ArraySource
from .scans.layouts import find_scans
from .scans.scan import Entry
from .study.folder import ResultFolder
from .study.long_axes import views_of
from .study.measuring import Measurer
from .study.planning import Plan
from .study.saving import Case, ResultSaver

PathLike = str | Path


@dataclass(frozen=True)
class Result:
    mask: np.ndarray  # uint8, in the input's shape
    uncertainty: np.ndarray  # entropy in nats, in the input's shape
    measurements: dict[str, Any]  # the columns of `measurements.csv` that are known; `flags` and `notes` are lists
    affine: np.ndarray  # from the mask's indices to RAS, in mm where the voxel size is known
    _prediction: Prediction = field(repr=False)
    _record: Record = field(repr=False)
    _weights: WeightsId | None = field(repr=False)
    _long_axes: list[str] = field(repr=False)

    def save(self, folder: PathLike) -> Path:
        """Write what `uavit segment` would, and add it to the folder's table and report. Returns the mask's path."""
        results, scan = ResultFolder(folder), self._prediction.scan
        found = Entry(image=str(scan.path), name=scan.name, subject=scan.subject, long_axes=self._long_axes)
        plan = Plan(results, [found | {"source": scan.source} if scan.source else found])
        plan.weights, plan.calibration = self._weights, self._record.calibration
        plan.stamps.clear()  # its files may have changed since it was read
        [[entry]] = plan.subjects.values()
        prediction = replace(self._prediction, scan=replace(scan, name=entry["name"], subject=entry["subject"]))
        [name], written = ResultSaver(plan, "fp32").save([Case(prediction, self._record)])
        writer = ReportWriter(results)
        writer.draw(written)
        writer.write()
        return results.file(name, "_seg.nii.gz")

    def plot(self) -> Figure:
        """The slices with their contours and their uncertainty, in the frames that are measured."""
        return draw_prediction(self._prediction, self._record)


def _entry(scan: Any, voxel_size_mm: Sequence[float] | None) -> Any:
    if not isinstance(scan, str | os.PathLike):
        try:
            voxels = np.asarray(scan)
        except (TypeError, ValueError) as error:
            raise InputError(f"a scan is a path or an array of numbers: {error}") from error
        name = f"array_{hashlib.sha256(voxels.tobytes()).hexdigest()[:8]}"  # two arrays can be saved in one folder
        return {"image": name, "name": name, "subject": name, "source": ArraySource(voxels, voxel_size_mm)}
    if voxel_size_mm is not None:
        raise InputError(f"{scan}: voxel_size_mm is for arrays; a file has its own")
    entries: list[Any] = find_scans(os.fspath(scan))
    raise_faults([entry["fault"] for entry in entries if "fault" in entry])
    if len(entries) > 1:
        raise InputError(f"{scan}: holds {len(entries)} scans; name one, or use uavit.segment_all")
    return entries[0]


class Model(model.Model):
    """Weights that are loaded once, for any number of scans."""

    def predict(
        self,
        scan: Any,
        voxel_size_mm: Sequence[float] | None = None,
        *,
        label_order: str | Sequence[str] | None = None,
        device: str | None = None,
        views: int | None = None,
    ) -> Result:
        """Segment and measure one scan. Nothing is written.

        Args:
            scan: a file, the folder of a DICOM cine, or an array with its spatial axes first and time, if any, fourth.
            voxel_size_mm: along an array's spatial axes. Without it there are no millilitres.
            label_order: for other values in the mask than those of `structures`.
        """
        entry = _entry(scan, voxel_size_mm)
        read = EntryReader(None).read(entry)
        prediction = self.predict_scan(
            read, **given_options({"label_order": label_order, "device": device, "views": views})
        )
        assert prediction.file_mask is not None and prediction.uncertainty is not None
        record = Measurer(label_order, calibration=self.description.get("calibration")).measure(prediction)
        long_axes = tuple(view for view, _ in views_of(entry, prediction))
        row = measure_subject([replace(record, long_axes=long_axes)])[0]
        measurements = {key: value for key, value in row.items() if value is not None and key != "warnings"}
        uncertainty = read.grid.to_file(prediction.uncertainty)
        return Result(
            mask=prediction.file_mask,
            uncertainty=uncertainty,
            measurements=measurements,
            affine=read.grid.affine_mm,
            _prediction=prediction,
            _record=record,
            _weights=self.weights,
            _long_axes=entry.get("long_axes", []),
        )


def segment(
    scan: Any,
    voxel_size_mm: Sequence[float] | None = None,
    *,
    checkpoint: PathLike | None = None,
    label_order: str | Sequence[str] | None = None,
    device: str | None = None,
    views: int | None = None,
) -> Result:
    """`Model.load(checkpoint).predict(scan)`."""
    return Model.load(checkpoint).predict(scan, voxel_size_mm, label_order=label_order, device=device, views=views)


def segment_all(
    folder_or_paths: PathLike | Iterable[PathLike], output_dir: PathLike | None = None, **settings: Any
) -> list[dict[str, Any]]:
    """Do what `uavit segment` does, and return the rows of `measurements.csv` for these scans' subjects.

    A file that cannot be read stops nothing: it gives a warning, and its subject's `flags` name the cause.
    """
    from .bundle.settings import refuse_misspelt  # here, as a `Model` alone needs no MONAI
    from .bundle.workflows import load_config, run_workflow

    places = [folder_or_paths] if isinstance(folder_or_paths, str | os.PathLike) else list(folder_or_paths)
    with unwrapped():
        overrides = given_options(settings | {"output_dir": output_dir}) | {"scans": tuple(map(str, places))}
        workflow = load_config("inference", ["inference"], overrides | {"evaluator#title": None}, log=False)
        part = workflow.parser.get_parsed_content
        refuse_misspelt(workflow.parser.get())
        evaluator = part("evaluator")
        try:
            with unwrapped():
                run_workflow(workflow)
        except InputError as error:
            if not evaluator.state.finished:
                raise
            warnings.warn(str(error), stacklevel=2)
        plan = part("plan")
        wanted = {plan.saved_as.get(subject, subject) for subject in plan.subjects}
        rows = table_rows(part("results").subjects(), evaluator.state.faults)
        return [row for row in rows if row["subject"] in wanted]


def train(scans: PathLike, overlays: Sequence[PathLike] | str = (), **settings: Any) -> Model:
    """Do what `uavit train` does, and return the model. `settings` are ids of `train.json`."""
    from .bundle.workflows import load_config, overlay_names, run_workflow

    with unwrapped():
        overrides = given_options(settings | {"dataset_dir": scans})
        workflow = load_config("training", ["train", *overlay_names(overlays)], overrides, log=False)
        run_workflow(workflow)
        return Model.load(workflow.parser.get_parsed_content("run_folder").path)
