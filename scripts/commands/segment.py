"""`uavit segment`: the parts of `inference.json`, put together without MONAI."""

from pathlib import Path

from ..core.anatomy import LabelOrder
from ..core.files import bundle_root
from ..core.hardware import choose_device, choose_precision
from ..evaluation.ranges import read_ranges
from ..inference.engine import CaseEngine, Entries
from ..inference.model import Model
from ..review.writer import ResultWriter
from ..scans.entries import EntryReader
from ..scans.layouts import find_scans
from ..study.planning import Plan
from ..study.store import Study


def segment_scans(
    dataset_dir: str,
    output_dir: str | Path | None = None,
    checkpoint: str | Path | None = None,
    label_order: LabelOrder | None = None,
    series: object = None,
    device: str | int = "auto",
    precision: str = "fp32",
    views: int | None = None,
    clean_up: bool | None = None,
    reference: str | Path | None = None,
) -> None:
    chosen_device = choose_device(device)
    precision = choose_precision(chosen_device, precision)
    checkpoint = Path(bundle_root(), "models") if checkpoint is None else checkpoint
    model = Model.load(checkpoint)
    stored = model.description["preprocessing"] | model.description["prediction"]
    views = stored["views"] if views is None else views
    clean_up = stored["clean_up"] if clean_up is None else clean_up
    calibration = model.description.get("calibration")
    predictor = model.predictor(views, label_order, device, precision, clean_up)

    # In the config's order, so that either takes the other's results for finished.
    sizes = [stored.get(name) for name in ("pixel_mm", "resize", "percentiles", "floor", "window", "slice_threshold")]
    settings = [label_order, views, clean_up, *sizes, precision]
    plan = Plan(
        Study(output_dir), find_scans(dataset_dir, series), model.weights, settings, calibration, read_ranges(reference)
    )
    handlers = [ResultWriter(plan, label_order, precision)]
    samples = Entries(plan.pending(), lambda entry: model.sample(EntryReader(None).read(entry)))
    CaseEngine(samples, handlers, "Segmenting", predictor).run()
