"""What a container does to a process: folders that cannot be written, and injected variables."""

import errno
import os
import runpy
import sys
from types import ModuleType

import numba
import pytest
from numba.core import caching
from typer import BadParameter

from pet_cli.commands.serve import chosen_port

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


@pytest.mark.parametrize(
    ("variable", "option", "port"),
    [("tcp://10.0.0.7:80", None, None), ("", None, None), ("0", None, 0), ("81", 82, 82)],
)
def test_a_service_link_is_not_a_port(variable, option, port, monkeypatch):
    monkeypatch.setenv("PET_PORT", variable)
    assert chosen_port(option) == port


@pytest.mark.parametrize("variable", ["http", "65536", "-1"])
def test_a_mistaken_port_is_refused(variable, monkeypatch):
    monkeypatch.setenv("PET_PORT", variable)
    with pytest.raises(BadParameter, match="0 to 65535"):
        chosen_port(None)
