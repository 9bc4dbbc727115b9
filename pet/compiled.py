"""How kernels are compiled. Never `fastmath`: missing values depend on NaN."""

import logging
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding
from numba.core import caching, event
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks a signed index for wrap-around on every access; an unsigned one skips that.
U: Any = np.uint64

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_BASELINE = "x86-64-v3"  # what the image compiles for
_BASELINE_FEATURES = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")


def _fit_processor() -> None:
    """Compile generic code on Arm or an old x86, where the baseline's would crash."""
    if numba.config.CPU_NAME == _BASELINE:
        has = binding.get_host_cpu_features() if platform.machine() == "x86_64" else {}
        name = _BASELINE if all(map(has.get, _BASELINE_FEATURES)) else "generic"
        if name == _BASELINE:  # or the search for a row's code gets branches that mispredict
            binding.set_option("pet", "-x86-cmov-converter=false")
        # Numba would add this machine's own features, and so miss the cache on any other.
        os.environ.update(NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES="")
        numba.config.reload_config()


_fit_processor()


class _ReadOnlyLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Where kernels were compiled before. Numba's own locators pass over a read-only folder."""

    def ensure_cache_path(self) -> None:
        """Reading needs no preparation."""

    def get_cache_path(self) -> str:
        if folder := numba.config.CACHE_DIR:
            return str(Path(folder, self.get_suitable_cache_subpath(self._py_file)))
        return super().get_cache_path()


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    @property
    def _locator_classes(self) -> list[type]:
        # A named folder wins even when read-only, or an empty writable one would hide its kernels.
        if numba.config.CACHE_DIR:
            return [caching.UserProvidedCacheLocator, _ReadOnlyLocator, caching.ZipCacheLocator]
        return [*super()._locator_classes, _ReadOnlyLocator]


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache as an optimisation: a read-only or full disk costs only compiling again."""

    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own first imports all that compiling needs, which takes longer than loading.
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**options, **_OPTIONS)(function)
    dispatcher._cache = _Cache(function)  # what `cache=True` does, with Numba's own class
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """An entry point that works in its caller's arrays, so it needs no reference counting."""
    return _cached(function, _nrt=False)


def allocating_kernel(function: Function) -> Function:
    """An entry point that may create arrays."""
    return _cached(function)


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
