"""Giving a dropped model's memory back to the system, which glibc does not do unasked."""

import ctypes
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_FOR_MODELS = 2**17  # glibc's own least
_FOR_REQUESTS = 2**25  # and most
_has_freed = threading.Event()


def _map_blocks_from(size: int) -> None:
    if mallopt := getattr(ctypes.pythonapi, "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, size)
        mallopt(_M_TRIM_THRESHOLD, 2 * size)


@contextmanager
def outside_the_heap() -> Iterator[None]:
    """For loading. Each thread's heap keeps up to 64 MB of free pages that `malloc_trim` leaves:
    that speeds up large requests, but would make memory creep with each promotion."""
    _map_blocks_from(_FOR_MODELS)
    try:
        yield
    finally:
        _map_blocks_from(_FOR_REQUESTS)


def watch(model: object) -> None:
    """Loading it has freed memory, and so will the last request or poll that lets go of it."""
    _has_freed.set()
    weakref.finalize(model, _has_freed.set)


def release_freed() -> None:
    if _has_freed.is_set() and (trim := getattr(ctypes.pythonapi, "malloc_trim", None)):
        _has_freed.clear()
        trim(0)
