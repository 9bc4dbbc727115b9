"""Minimising a smooth function of a few numbers."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    bounds: Sequence[tuple[float, float]],
    **options: float,
) -> tuple[np.ndarray, float]:
    """The best point, and its value. `objective` gives a value and its gradient."""
    from scipy.optimize import minimize

    # BLAS would wake its threads for each tiny step, which is 30 times slower on a busy machine.
    with _libraries().limit(limits=1, user_api="blas"):
        found = minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
    return found.x, float(found.fun)
