"""Minimising a smooth function of a few numbers."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_lock = threading.Lock()
_held = list[Any]()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS would wake its threads for each tiny step, which is 30 times slower on a busy machine.
    The limit is the whole process's, so the last thread out restores what the first found."""
    with _lock:
        _held.append(None if _held else _libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if limit := _held.pop():
                limit.restore_original_limits()


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    bounds: Sequence[tuple[float, float]],
    **options: float,
) -> tuple[np.ndarray, float]:
    """The best point, and its value. `objective` gives a value and its gradient."""
    from scipy.optimize import minimize

    with _one_blas_thread():
        found = minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
    return found.x, float(found.fun)
