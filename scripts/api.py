"""uavit from Python. Every call does what the bundle's configs do, and raises `InputError` for bad input."""

import hashlib
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .commands.segment import segment_study
from .core.anatomy import LabelOrder
from .core.faults import Fault, InputError, raise_faults, unwrapped
from .core.options import given_options, plain_options
from .evaluation.figures import draw_prediction
from .export.tables import table_rows, volume_rows
from .inference import model
from .inference.prediction import Prediction
from .review.writer import finish, save_and_draw
from .scans.entries import EntryReader
from .scans.formats.opened import IDENTIFIERS, ArraySource
from .scans.layouts import find_scans
from .scans.scan import Entry
from .study.log import Log
from .study.long_axes import views_of
from .study.planning import Plan
from .study.records import make_record
from .study.result import MASK, Source
from .study.result import Result as Stored
from .study.store import Study
from .study.subjects import Subject, make_subject

PathLike = str | Path


_OF_A_FOLDER = ("subject", "warnings", "edited", *IDENTIFIERS)  # among a row's cells


def _known(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if value is not None}


@dataclass(frozen=True)
class Result:
    """Of several files, such as ED and ES, the arrays have a frame for each along a fourth axis."""

    mask: np.ndarray  # in the input's shape
    uncertainty: np.ndarray  # entropy in nats, in the input's shape
    affine: np.ndarray  # from the mask's indices to RAS, in mm where the voxel size is known
    _subject: Subject = field(repr=False)
    _entries: list[Entry] = field(repr=False)
    _predictions: list[Prediction] = field(repr=False)
    _model: "Model" = field(repr=False)
    _label_order: LabelOrder | None = field(repr=False)

    @cached_property
    def measurements(self) -> dict[str, Any]:
        """The columns of `measurements.csv` that are known. `flags` and `notes` are lists."""
        return {key: value for key, value in _known(self._subject.row).items() if key not in _OF_A_FOLDER}

    @property
    def curves(self) -> list[dict[str, Any]]:
        """The rows of `volumes.csv`."""
        return list(volume_rows(self._subject))

    @property
    def segments(self) -> list[dict[str, Any]]:
        """The rows of `segments.csv`."""
        return [segment._asdict() for segment in self._subject.segments]

    def save(self, folder: PathLike) -> Path:
        """Write what `uavit segment` would, and add it to the folder's tables and report. Returns a mask's path."""
        plan = Plan(Study(folder), self._entries, self._model.weights, None, self._model.description.get("calibration"))
        [job] = plan.jobs.values()
        predictions = [
            replace(prediction, scan=replace(prediction.scan, name=entry["name"], subject=entry["subject"]))
            for prediction, entry in zip(self._predictions, job.entries, strict=True)
        ]
        plan.start()
        job = replace(job, stamps={})  # its files may have changed since they were read
        saved = save_and_draw(plan.study, job, predictions, self._label_order, "fp32")
        finish(plan)
        return plan.study.file(saved[0].name, MASK)

    def plot(self) -> Figure:
        """The slices with their contours and their uncertainty, in the frames that are measured."""
        return draw_prediction(
            {prediction.scan.name: prediction for prediction in self._predictions}, self._subject.view
        )


def _entries(scan: Any, voxel_size_mm: Sequence[float] | None) -> list[Any]:
    if not isinstance(scan, str | os.PathLike):
        try:
            voxels = np.asarray(scan)
        except (TypeError, ValueError) as error:
            raise InputError(f"a scan is a path or an array of numbers: {error}") from error
        name = f"array_{hashlib.sha256(voxels.tobytes()).hexdigest()[:8]}"  # two arrays can be saved in one folder
        return [{"image": name, "name": name, "subject": name, "source": ArraySource(voxels, voxel_size_mm)}]
    if voxel_size_mm is not None:
        raise InputError("voxel_size_mm is for arrays; a file has its own", scan)
    entries: list[Any] = find_scans(os.fspath(scan))
    raise_faults([entry["fault"] for entry in entries if "fault" in entry])
    if len(subjects := {entry["subject"] for entry in entries}) > 1:
        raise InputError(f"holds {len(subjects)} subjects; name one, or use uavit.segment_all", scan)
    return entries


def _frames_in_time(subject: Subject, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """From each scan's array, in its file's axes. A cine stands for the frames that lie beside it too."""
    shown = [arrays[name] for name in dict.fromkeys(moment.record.name for moment in subject.view.curve)]
    if len({array.shape for array in shown}) > 1:
        raise InputError(f"the scans of {subject.name} differ in shape; predict each file by itself")
    return shown[0] if len(shown) == 1 else np.stack(shown, axis=-1)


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
        """Segment and measure one subject. Nothing is written.

        Args:
            scan: a file, one patient's folder, or an array with its spatial axes first and time, if any, fourth.
            voxel_size_mm: along an array's spatial axes. Without it there are no millilitres.
            label_order: for other values in the mask than those of `structures`.
        """
        entries = _entries(scan, voxel_size_mm)
        settings = given_options({"label_order": label_order, "device": device, "views": views})
        predictions = self.predict_subject(list(map(EntryReader(None).read, entries)), **settings)
        stored, masks, uncertainties = [], {}, {}
        for entry, prediction in zip(entries, predictions, strict=True):
            assert prediction.file_mask is not None and prediction.uncertainty is not None
            masks[prediction.scan.name], uncertainties[prediction.scan.name] = (
                prediction.file_mask,
                prediction.scan.grid.to_file(prediction.uncertainty),
            )
            record = make_record(prediction, prediction.anatomy.in_order(label_order))
            long_axes = tuple(view for view, _ in views_of(entry, prediction))
            record = replace(record, long_axes=long_axes, calibration=self.description.get("calibration"))
            stored.append(Stored(record, Source()))
        subject = make_subject(stored, Log(entries[0]["subject"]), {})
        first = next(
            prediction.scan for prediction in predictions if prediction.scan.name == subject.view.curve[0].record.name
        )
        arrays = (_frames_in_time(subject, by_scan) for by_scan in (masks, uncertainties))
        return Result(
            next(arrays), next(arrays), first.grid.affine_mm, subject, entries, predictions, self, label_order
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


def _segment_by_config(scans: Sequence[str], settings: Mapping[str, Any]) -> tuple[Study, set[str], list[Fault]]:
    """As `segment_study`, with settings that only MONAI can apply."""
    from .bundle.settings import refuse_misspelt  # here, as nothing else needs MONAI
    from .bundle.workflows import load_config, run_workflow

    with unwrapped():
        overrides = given_options(settings) | {"scans": scans, "evaluator#title": None}
        workflow = load_config("inference", ["inference"], overrides, log=False)
        part = workflow.parser.get_parsed_content
        refuse_misspelt(workflow.parser.get())
        evaluator = part("evaluator")
        try:
            with unwrapped():
                run_workflow(workflow)
        except InputError:
            if not evaluator.state.finished:
                raise
        [writer] = (handler for handler in part("handlers") if hasattr(handler, "saved_as"))
    names = {writer.saved_as.get(subject, subject) for subject in writer.plan.jobs}
    return writer.plan.study, names, evaluator.state.faults


def segment_all(
    folder_or_paths: PathLike | Iterable[PathLike], output_dir: PathLike | None = None, **settings: Any
) -> list[dict[str, Any]]:
    """Do what `uavit segment` does, and return the rows of `measurements.csv` for these scans' subjects.

    A file that cannot be read stops nothing: it gives a warning, and its subject's `flags` name the cause.
    """
    places = [folder_or_paths] if isinstance(folder_or_paths, str | os.PathLike) else list(folder_or_paths)
    scans, settings = tuple(map(str, places)), settings | {"output_dir": output_dir}
    options = plain_options("inference", settings)
    study, names, faults = _segment_by_config(scans, settings) if options is None else segment_study(scans, **options)
    try:
        raise_faults(faults)
    except InputError as error:
        warnings.warn(str(error), stacklevel=2)
    return [row for row in table_rows(study.subjects(), faults) if row["subject"] in names]


def train(scans: PathLike, overlays: Sequence[PathLike] | str = (), **settings: Any) -> Model:
    """Do what `uavit train` does, and return the model. `settings` are ids of `train.json`."""
    from .bundle.workflows import load_config, overlay_names, run_workflow

    with unwrapped():
        overrides = given_options(settings | {"dataset_dir": scans})
        workflow = load_config("training", ["train", *overlay_names(overlays)], overrides, log=False)
        run_workflow(workflow)
        return Model.load(workflow.parser.get_parsed_content("run_folder").path)
