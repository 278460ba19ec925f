"""`uavit segment`: the parts of `inference.json`, put together without MONAI, for several subjects at once.

torch is imported late. Meanwhile another process looks through the scans.
"""

import signal
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from joblib import cpu_count
from tqdm import tqdm

from ..core.anatomy import LabelOrder
from ..core.exports import imported_quickly
from ..core.faults import Fault, InputError, raise_faults
from ..core.workers import fit_in_memory, in_processes, pool
from ..evaluation.ranges import read_ranges
from ..inference.failures import OUT_OF_MEMORY, add_faults, fault_of
from ..review.report import say_what_was_written, write_report
from ..review.writer import finish, save_and_draw
from ..scans.entries import EntryReader
from ..scans.layouts import find_scans
from ..scans.scan import Sample, Scan, by_subject
from ..study.folder import Folder
from ..study.planning import Plan
from ..study.saving import Job
from ..study.store import Study

if TYPE_CHECKING:
    from ..inference.model import Model

SUBJECTS_A_WORKER = 2  # for fewer, a worker would not make up for its start
GPU_WORKERS = 4  # some read and write while another has the GPU
# In the order of `inference.json`, so that either takes the other's results for finished.
DECISIVE = ("views", "clean_up", "pixel_mm", "resize", "percentiles", "floor", "window", "slice_threshold")

_loaded: list["Model"] = []  # a worker's own model


class Outcome(NamedTuple):
    saved_as: str | None  # the name that the subject got
    faults: list[Fault]


@dataclass(frozen=True)
class Task:
    """One subject, from its files to its results."""

    entries: Sequence[Sample]
    job: Job | None  # None for a file that was bad from the start
    folder: Folder
    settings: Mapping[str, Any]  # of `Model.predictor`

    def _samples(self, model: "Model", read: Mapping[str, Scan], faults: list[Fault]) -> Iterator[Sample]:
        for entry in self.entries:
            try:
                raise_faults([entry["fault"]] if "fault" in entry else [])
                sample = model.sample(read.get(entry["name"]) or EntryReader(None).read(entry))
            except Exception as error:
                faults.append(fault_of(entry, error))
            else:
                yield sample

    def run(self, model: "Model", read: Mapping[str, Scan]) -> Outcome:
        """`read` holds the scans that were read ahead, by their names."""
        faults: list[Fault] = []
        try:
            predictions = list(model.predictor(**self.settings)(self._samples(model, read, faults)))
            if predictions and self.job:
                label_order, precision = self.settings["label_order"], self.settings["precision"]
                return Outcome(
                    save_and_draw(self.folder, self.job, predictions, label_order, precision)[0].subject, faults
                )
        except Exception as error:
            faults.append(fault_of(self.entries[0], error))
        return Outcome(None, faults)

    def run_in_worker(self, checkpoint: str, description: Mapping[str, Any]) -> Outcome:
        if not _loaded:
            models = imported_quickly(".inference.model")
            _loaded.append(models.Model(models.load_network(checkpoint), description))
        return self.run(_loaded[0], {})


def _find_and_read(scans: Any, series: object) -> tuple[list[Any], dict[str, Scan]]:
    """A scan is read only if it is the only one. If that fails, it will fail again when its turn comes."""
    found: list[Any] = find_scans(scans, series)
    with suppress(Exception):
        [entry] = found
        return found, {entry["name"]: EntryReader(None).read(entry)}
    return found, {}


def _load_and_find(checkpoint: str | Path | None, scans: Any, series: object) -> tuple["Model", list[Any], Any]:
    if "torch" in sys.modules or cpu_count() == 1:
        return imported_quickly(".inference.model").Model.load(checkpoint), find_scans(scans, series), {}
    start: Any
    with pool() as start:
        found = start(partial(_find_and_read, scans, series))
        return imported_quickly(".inference.model").Model.load(checkpoint), *found()


def count_workers(subjects: int, cores: int, on_gpu: bool) -> int:
    return max(1, min(cores, GPU_WORKERS if on_gpu else cores, fit_in_memory(), subjects // SUBJECTS_A_WORKER))


def _tasks(plan: Plan, settings: Mapping[str, Any]) -> list[Task]:
    entries = list(plan.pending())
    return [
        Task([entries[index] for index in indices], plan.jobs.get(name), plan.study, settings)
        for name, indices in by_subject(entries).items()
    ]


def _outcomes(
    tasks: Sequence[Task], model: "Model", read: Mapping[str, Scan], workers: int | None
) -> Generator[Outcome, None, None]:
    import torch

    cores, subjects = torch.get_num_threads(), sum(task.job is not None for task in tasks)
    on_gpu = next(model.network.parameters()).device.type != "cpu"
    workers = min(workers or count_workers(subjects, cores, on_gpu), subjects)
    if workers <= 1:
        yield from (task.run(model, read) for task in tasks)
        return
    assert model.weights is not None
    calls = [partial(task.run_in_worker, model.weights.file, model.description) for task in tasks]
    with closing(in_processes(calls, workers, max(1, cores // workers))) as outcomes:
        for task, outcome in zip(tasks, outcomes, strict=True):
            entry = task.entries[0]
            yield outcome or Outcome(None, [Fault(entry.get("image", ""), OUT_OF_MEMORY, entry.get("subject"))])


def segment_study(
    dataset_dir: Any,
    output_dir: str | Path | None = None,
    checkpoint: str | Path | None = None,
    label_order: LabelOrder | None = None,
    series: object = None,
    device: str | int = "auto",
    precision: str = "fp32",
    views: int | None = None,
    clean_up: bool | None = None,
    reference: str | Path | None = None,
    workers: int | None = None,
    title: str | None = None,
) -> tuple[Study, set[str], list[Fault]]:
    """Returns the study, the names of these scans' subjects in it, and the faults. With a `title` there is a bar."""
    if workers is not None and (type(workers) is not int or workers < 1):
        raise InputError(f"workers is {workers!r}; use a whole number from 1")
    model, found, read = _load_and_find(checkpoint, dataset_dir, series)
    settings: dict[str, Any] = {"views": views, "label_order": label_order, "device": device, "clean_up": clean_up}
    predictor = model.predictor(**settings, precision=precision)  # bad settings are refused here
    precision = imported_quickly(".core.hardware").choose_precision(predictor.device, precision)
    stored = model.description["preprocessing"] | model.description["prediction"]
    stored |= {name: value for name, value in settings.items() if value is not None}
    decisive = [label_order, *map(stored.get, DECISIVE), precision]
    calibration = model.description.get("calibration")
    plan = Plan(Study(output_dir), found, model.weights, decisive, calibration, read_ranges(reference))
    tasks = _tasks(plan, settings | {"precision": precision})
    read = read if [task.entries for task in tasks] == [found] else {}  # the plan may have renamed it
    plan.start()
    names, faults = {name: name for name in plan.jobs}, list[Fault]()
    try:
        with closing(_outcomes(tasks, model, read, workers)) as outcomes:
            bar = tqdm(outcomes, title, len(tasks), unit="subject", disable=None if title else True)
            for task, outcome in zip(tasks, bar, strict=True):
                add_faults(faults, outcome.faults)
                if outcome.saved_as:
                    names[task.entries[0]["subject"]] = outcome.saved_as
    except KeyboardInterrupt:
        write_report(plan.study)  # of the subjects that are finished
        raise
    say_what_was_written(plan.study, finish(plan, faults))
    return plan.study, set(names.values()), faults


def segment_scans(**options: Any) -> None:
    try:
        raise_faults(segment_study(**options, title="Segmenting")[2])
    except KeyboardInterrupt:
        print("Stopped. The finished subjects are kept, and the same command does the rest.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
