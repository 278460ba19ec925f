"""The events that our engines fire besides Ignite's and MONAI's, for handlers to attach to."""

from ignite.engine import EventEnum


class StepEvents(EventEnum):
    BATCH_DRAWN = "batch_drawn"  # `state.batch` is augmented; the teacher and the mask add to it
    STOPPING = "stopping"  # the run is about to stop early, between two steps


class CaseEvents(EventEnum):
    CASE_READY = "case_ready"  # `state.output` is a `Prediction`; a bad file never gets here
    ALL_READY = "all_ready"  # every process has finished, and `state.faults` has all their faults
