"""Whatever one scan causes, such as running out of memory, is its fault, and stops no other."""

import logging
import os
from collections.abc import Iterable

from ..core.faults import Fault, InputError, input_fault
from ..scans.scan import Sample

log = logging.getLogger("uavit")

OUT_OF_MEMORY = "oversize: it does not fit in this computer's memory"


def fault_of(entry: Sample, error: Exception) -> Fault:
    fault = input_fault(error)
    while isinstance(error.__cause__, Exception):
        error = error.__cause__
    log.debug("%s failed", entry.get("image"), exc_info=error)
    if fault:
        return Fault.of(fault, entry.get("subject"))
    cause = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
    is_memory = isinstance(error, MemoryError) or "allocate" in cause
    return Fault(str(entry.get("image")), OUT_OF_MEMORY if is_memory else cause, entry.get("subject"))


def add_faults(faults: list[Fault], new: Iterable[Fault]) -> None:
    """One that names no file, and comes with two subjects, is the whole run's, and is raised."""
    for fault in new:
        earlier = next((other for other in faults if str(other) == str(fault)), None)
        if earlier is None:
            faults.append(fault)
        elif earlier.subject != fault.subject and os.sep not in str(fault):
            raise InputError(fault.cause, fault.path)
