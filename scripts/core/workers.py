"""Work in other processes. What they log is logged here, with each result."""

import logging
import os
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any, TypeVar

from joblib.externals.loky import ProcessPoolExecutor

from .allocator import KEEP_MEMORY

T = TypeVar("T")
log = logging.getLogger("uavit")

WORKER_BYTES = 1.5e9
USUAL_MEMORY_BYTES = 16e9  # where the system does not say, as on Windows


def fit_in_memory() -> int:
    """How many workers fit in half of this computer's memory."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else USUAL_MEMORY_BYTES
    return int(memory / 2 / WORKER_BYTES)


def _with_its_log(level: int, function: Callable[[], T]) -> tuple[T, list[logging.LogRecord]]:
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    log.handlers, log.propagate = [QueueHandler(records)], False
    log.setLevel(level)
    return function(), [records.get() for _ in range(records.qsize())]


@contextmanager
def pool(workers: int = 1, threads: int = 1) -> Iterator[Callable[[Callable[[], T]], Callable[[], T]]]:
    """Gives a function that starts a task, and returns a function that waits for its result.

    The workers ignore Ctrl-C. Leaving the block ends them, finished or not.
    """
    executor = ProcessPoolExecutor(
        workers,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
        env=dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)) | KEEP_MEMORY,
    )

    def start(task: Callable[[], T]) -> Callable[[], T]:
        future = executor.submit(_with_its_log, log.getEffectiveLevel(), task)

        def result() -> T:
            value, records = future.result()
            for record in records:
                log.handle(record)
            return value

        return result

    try:
        yield start
    finally:
        executor.shutdown(kill_workers=True)


def in_processes(tasks: Sequence[Callable[[], T]], workers: int, threads: int) -> Generator[T | None, None, None]:
    """Each task's result, in order. It is None for a task whose process died even though it was the only one.

    A process dies when memory runs out, so the tasks that are left then go to half as many.
    """
    done = 0
    while done < len(tasks):
        start: Any
        try:
            with pool(workers, threads) as start:
                for result in list(map(start, tasks[done:])):
                    yield result()
                    done += 1
        except BrokenExecutor:
            if workers == 1:
                yield None
                done += 1
            else:
                workers, threads = workers // 2, threads * workers // (workers // 2)
                log.warning("Warning: a worker died, perhaps for lack of memory. Going on with %d.", workers)
