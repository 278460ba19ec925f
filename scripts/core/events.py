"""The events that our engines fire besides Ignite's and MONAI's, for handlers to attach to."""

from ignite.engine import EventEnum


class StepEvents(EventEnum):
    BATCH_DRAWN = "batch_drawn"  # `state.batch` is augmented; the teacher and the mask add to it
    READY = "ready"  # a run that resumes has its state back, and no step is taken yet
    EPOCH_SAVED = "epoch_saved"  # the history and the checkpoint both have the epoch


class CaseEvents(EventEnum):
    CASE_READY = "case_ready"  # `state.output` is a `Prediction`; a bad file never gets here
    ALL_READY = "all_ready"  # every process has finished, and `state.faults` has all their faults
