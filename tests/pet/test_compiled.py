"""Kernels in a container: in a folder that cannot be written, and on another processor."""

import errno
import os
import platform
import runpy
import shutil
import subprocess
import sys
from types import ModuleType

import numba
import pytest
from numba.core import caching

from tests.support.paths import ROOT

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


ON_A_PROCESSOR = """
import sys
from llvmlite import binding
has = binding.get_host_cpu_features()
has["avx2"] &= sys.argv[1] == "avx2"
binding.get_host_cpu_features = lambda: has
from pet.compiled import inlined
double = inlined(lambda x: 2 * x)
print(double.targetctx.codegen().magic_tuple()[1:], has["avx2"])
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the baseline is for x86")
@pytest.mark.parametrize("extension", ["avx2", "none"])
def test_the_image_compiles_for_its_baseline_only_where_that_runs(extension):
    env = {**os.environ, "NUMBA_CPU_NAME": "x86-64-v3"}
    line = [sys.executable, "-c", ON_A_PROCESSOR, extension]
    said = subprocess.check_output(line, env=env, text=True).strip()
    assert said in ("('x86-64-v3', '') True", "('generic', '') False")


def test_a_kernel_is_compiled_anew_when_a_module_that_it_uses_changes(tmp_path):
    package = tmp_path / "pet"
    package.mkdir()
    (package / "__init__.py").touch()
    shutil.copy(ROOT / "pet/compiled.py", package)
    (package / "step.py").write_text(
        "from pet.compiled import inlined\nfrom pet.factor import FACTOR\n"
        "@inlined\ndef step(x):\n    return FACTOR * x\n"
    )
    (package / "entry.py").write_text(
        "from pet.compiled import kernel\nfrom pet.step import step\n"
        "@kernel\ndef entry(x):\n    return step(x)\n"
    )

    def run(factor):
        (package / "factor.py").write_text(f"FACTOR = {factor}\n")
        line = [
            sys.executable,
            "-B",
            "-c",
            "from pet.entry import entry; print(entry(1), entry(0.5))",
        ]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
        return done.stdout.strip(), done.stderr.count("Compiling")

    assert [run(2), run(2), run(3)] == [("2 1.0", 1), ("2 1.0", 0), ("3 1.5", 1)]
