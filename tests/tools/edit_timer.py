"""Timing a reader's edits in a large folder of results, from the edit until the tables and the page are written."""

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

import nibabel as nib
import numpy as np

from scripts.commands.correct import editing
from scripts.core.anatomy import HEART, Anatomy
from scripts.inference.prediction import Prediction
from scripts.review.report import write_report
from scripts.review.views import view_files
from scripts.scans.phantoms import SPACING_MM, phantom
from scripts.scans.reading import read_scan
from scripts.study.editing import Editor
from scripts.study.folder import ResultFolder
from scripts.study.masks import Automatic, write_automatic
from scripts.study.records import record_of
from scripts.study.sources import describe_source, stamp_of

SIZE, FRAMES = (256, 216), 20
REPEATS = 3


def write_study(root: Path, subjects: int) -> ResultFolder:
    """Results of one phantom cine under many names, each in a folder of its own. They share their volumes on disk."""
    image, label = phantom(0, FRAMES, SIZE)
    for name, array in (("cine", image), ("cine_seg", label)):
        nib.save(nib.Nifti1Image(array, np.diag([*SPACING_MM, 1])), root / f"{name}.nii.gz")
    scan, anatomy = read_scan(root / "cine.nii.gz"), Anatomy.usual(HEART)
    mask = scan.grid.to_stack(label.astype(np.uint8))
    write_automatic(root / "cine", Automatic(mask, np.zeros_like(mask)))
    record = record_of(Prediction(scan, anatomy, mask), anatomy)
    record = replace(record, predicted=True, scan_digest=scan.digest, source=describe_source(scan, stamp_of(scan.path)))
    folder = ResultFolder(root / "results")
    with folder.commit() as draft:
        for number in range(subjects):
            own = replace(record, name=f"{number}/cine", subject=str(number))
            draft.write_record(own)
            for ending in ("_seg.nii.gz", "_automatic.npz"):
                os.link(root / f"cine{ending}", draft.file(own.name, ending))
            for view in view_files(own).values():  # nobody opens them
                (draft.path / view).parent.mkdir(exist_ok=True)
                (draft.path / view).touch()
    write_report(folder)
    return folder


def _edit_seconds(folder: ResultFolder, edit: Callable[[Editor, int], None], clock: Callable[[], float]) -> float:
    seconds = []
    for index in range(2, 2 + REPEATS):
        started = clock()
        with editing(folder, "0") as editor:
            edit(editor, index)
        seconds.append(clock() - started)
    return median(seconds)


def time_edits(subjects: int = 1000, clock: Callable[[], float] = time.perf_counter) -> dict[str, float]:
    """Seconds for a traced contour, and for removing a slice from every frame, in a folder that is already open."""
    contour = [[100, 100], [100, 140], [140, 140], [140, 100]]
    with tempfile.TemporaryDirectory() as root:
        folder = write_study(Path(root), subjects)
        return {
            "subjects": subjects,
            "one_frame_s": _edit_seconds(folder, lambda x, n: x.trace("LV", n, x.moment("ED"), contour), clock),
            "every_frame_s": _edit_seconds(folder, lambda x, n: x.remove("RV", [n], None), clock),
        }
