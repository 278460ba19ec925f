"""glibc would hand freed memory back after every batch, and a tenth of the time would go to having it cleared again."""

import ctypes
import sys

# By the variable that sets it in a new process: its number in malloc.h, and its value.
SETTINGS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 2**30),
    "MALLOC_MMAP_THRESHOLD_": (-3, 2**25),  # the most that it takes
    "MALLOC_ARENA_MAX": (-8, 1),  # so that other threads use what is kept
}
KEEP_MEMORY = {name: str(value) for name, (_, value) in SETTINGS.items()}


def keep_freed_memory() -> None:
    if sys.platform == "linux":
        for number, value in SETTINGS.values():
            ctypes.CDLL(None).mallopt(number, value)
