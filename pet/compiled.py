"""How kernels are compiled. Never `fastmath`: missing values depend on NaN."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks a signed index for wrap-around on every access; an unsigned one skips that.
U: Any = np.uint64

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """An entry point that works in its caller's arrays, so it needs no reference counting."""
    return cast(Function, numba.njit(cache=True, _nrt=False, **_OPTIONS)(function))


def allocating_kernel(function: Function) -> Function:
    """An entry point that may create arrays."""
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A step of a kernel. A real call would copy every array descriptor in its arguments."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(forceinline=True, _nrt=False, **options)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Numba raises this event only for a kernel that is not in its cache."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("pet."):
            self.given = True
            logging.getLogger("pet").warning(
                "Compiling kernels for this machine: up to a minute, the first time only."
            )

    def on_end(self, ended: Any) -> None:
        """Nothing to say."""


event.register("numba:compile", _CompileNotice())
