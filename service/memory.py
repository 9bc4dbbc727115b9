"""Giving a dropped model's memory back to the system, which glibc does not do unasked."""

import ctypes
import threading
import weakref

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_has_freed = threading.Event()


def bound_spare_heap() -> None:
    """Left alone, these rise until each thread's heap keeps 64 MB that `malloc_trim` leaves."""
    if mallopt := getattr(ctypes.pythonapi, "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2**21)
        mallopt(_M_TRIM_THRESHOLD, 2**22)


def watch(model: object) -> None:
    """Loading it has freed memory, and so will the last request or poll that lets go of it."""
    _has_freed.set()
    weakref.finalize(model, _has_freed.set)


def release_freed() -> None:
    if _has_freed.is_set() and (trim := getattr(ctypes.pythonapi, "malloc_trim", None)):
        _has_freed.clear()
        trim(0)
