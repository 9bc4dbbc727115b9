"""How kernels are compiled. Never `fastmath`: missing values depend on NaN."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks a signed index for wrap-around on every access; an unsigned one skips that.
U: Any = np.uint64

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """An entry point that works in its caller's arrays, so it needs no reference counting."""
    return cast(Function, numba.njit(cache=True, _nrt=False, **_OPTIONS)(function))


def allocating_kernel(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A step of a kernel. A real call would copy every array descriptor in its arguments."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(forceinline=True, _nrt=False, **options)(function))
