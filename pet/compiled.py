"""How kernels are compiled. Never `fastmath`: missing values depend on NaN."""

import logging
import os
import platform
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks a signed index for wrap-around on every access; an unsigned one skips that.
U: Any = np.uint64

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from ((?:pet|service)\.[\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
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


@cache
def _imports(path: Path) -> list[Path]:
    """The modules of ours that a file imports."""
    stems = []
    for module, names in _IMPORT.findall(path.read_bytes().decode()):
        stem = _ROOT.joinpath(*module.split("."))
        stems += [stem, *(stem / name for name in re.findall(r"\w+", names))]
    return [file for stem in stems if (file := stem.with_suffix(".py")).is_file()]


@cache
def _stamp(path: str) -> bytes:
    """A hash of a file and of all that it imports from us, directly or not."""
    files = [Path(path)]
    for file in files:
        files += [each for each in dict.fromkeys(_imports(file)) if each not in files]
    return sha256(b"".join(map(Path.read_bytes, files))).digest()


class _Stamped:
    """Numba stamps a kernel with its own file alone, and so would run a stale one after an upgrade
    that changed only what it calls."""

    _py_file: str

    def get_source_stamp(self) -> bytes:
        return _stamp(self._py_file)


class _Named(_Stamped, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    pass


class _InTree(_Stamped, caching.InTreeCacheLocator):  # type: ignore[misc]
    pass


class _UserWide(_Stamped, caching.UserWideCacheLocator):  # type: ignore[misc]
    pass


class _ReadOnly(_InTree):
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
        return [_Named, _ReadOnly] if numba.config.CACHE_DIR else [_InTree, _UserWide, _ReadOnly]


@cache
def _announce() -> None:
    logging.getLogger("pet").warning(
        "Compiling kernels for this machine: a minute or two, the first time only."
    )


def has_compiled() -> bool:
    """Whether this process has had to compile a kernel."""
    return bool(_announce.cache_info().currsize)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache as an optimisation: a read-only or full disk costs only compiling again."""

    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            if compiled := super().load_overload(signature, context):
                return compiled
        _announce()
        return None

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
