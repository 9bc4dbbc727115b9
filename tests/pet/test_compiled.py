"""Kernels in a folder that cannot be written, as in a container."""

import errno
import os
import runpy
import sys
from types import ModuleType

import numba
import pytest
from numba.core import caching

SOURCE = "from pet.compiled import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.mark.parametrize("named", [False, True])
def test_a_read_only_cache_is_read_and_new_kernels_still_run(named, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    def imported():
        return runpy.run_path(str(tmp_path / "doubling.py"), run_name="doubling")["double"]

    (tmp_path / "doubling.py").write_text(SOURCE)
    monkeypatch.setitem(sys.modules, "doubling", ModuleType("doubling"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "kernels") if named else "")
    assert imported()(2) == 4
    # Permissions do not stop root, and a read-only mount needs privileges.
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", refuse)
    double = imported()
    assert (double(3), double(0.25)) == (6, 0.5)
    assert list(double.stats.cache_hits) == [(numba.int64,)]
    assert list(double.stats.cache_misses) == [(numba.float64,)]
