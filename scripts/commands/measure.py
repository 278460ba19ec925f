"""`uavit measure`: the parts of `measure.json`, put together without MONAI."""

from ..core.anatomy import LabelOrder
from ..inference.engine import CaseEngine, Entries
from ..review.writer import ReportWriter
from ..study.corrections import LoadMaskd, MaskSaver, find_masks
from ..study.folder import ResultFolder
from ..study.measuring import Measurer
from .correct import take_frames


def measure_masks(
    dataset_dir: str | None = None, output_dir: str | None = None, label_order: LabelOrder | None = None
) -> None:
    output_dir = dataset_dir if output_dir is None else output_dir
    take_frames(dataset_dir)
    masks, folder = Entries(find_masks(dataset_dir), LoadMaskd(label_order, output_dir)), ResultFolder(output_dir)
    CaseEngine(masks, [Measurer(), MaskSaver(folder), ReportWriter(folder)], title="Measuring").run()
