"""Which stores are opened, upgraded or refused."""

import gzip
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import pet
import registry
from registry.disk_cache import DiskCache
from registry.lookup import registered_model
from registry.store import Store
from tests.support.paths import ROOT
from tests.support.processes import environment
from tests.support.stores import fit_loans


def old_store(path):
    """A store that MLflow 3.4 wrote, with a model `old` whose champion is version 1."""
    with closing(sqlite3.connect(path)) as database:
        dump = (ROOT / "tests/fixtures/mlflow-3.4.sql.gz").read_bytes()
        database.executescript(gzip.decompress(dump).decode())
    return path.read_bytes()


def revision(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT version_num FROM alembic_version").fetchone()


def test_an_older_embedded_store_is_backed_up_and_upgraded(tmp_path, monkeypatch):
    monkeypatch.setenv("PET_HOME", str(tmp_path))
    old_store(path := tmp_path / "mlflow.db")
    before = revision(path)
    assert int(registered_model(Store(), "old").aliases["champion"]) == 1
    assert registry.log_model(fit_loans("c4.4"), "old") == 2
    [backup] = tmp_path.glob("*.backup")
    assert revision(backup) == before != revision(path)


@pytest.mark.parametrize("create", [False, True])
def test_no_other_database_is_migrated(home, tmp_path, monkeypatch, create):
    before = old_store(path := tmp_path / "theirs.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{path}")
    with pytest.raises(pet.PetError, match=r"an older MLflow.*mlflow db upgrade"):
        registered_model(Store(create), "old")
    assert path.read_bytes() == before


def test_a_newer_embedded_store_is_refused(home):
    with closing(sqlite3.connect(home / "mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    with pytest.raises(pet.PetError, match="a newer MLflow"):
        registered_model(Store(), "any")


@pytest.mark.parametrize(
    ("uri", "said"),
    [
        ("databricks-uc", "Unity Catalog"),
        ("databricks://profile", "has no aliases"),
        ("localhost:5000", "is not an MLflow store"),
        ("arn:aws:sagemaker:eu-west-1:1:mlflow-tracking-server/x", "sagemaker-mlflow"),
    ],
)
def test_what_is_no_registry_is_refused(monkeypatch, uri, said):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    with pytest.raises(pet.PetError, match=said):
        Store()


PLUGIN = """
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore

def registry(store_uri):
    return SqlAlchemyStore("sqlite:///" + store_uri.removeprefix("team:"))
"""


def test_a_plugins_address_is_accepted(store, tmp_path):
    (tmp_path / "team_store.py").write_text(PLUGIN)
    (about := tmp_path / "team_store-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: team-store\nVersion: 1")
    (about / "entry_points.txt").write_text(
        "[mlflow.model_registry_store]\nteam=team_store:registry"
    )
    script = (
        "import registry, registry.stamps as s, registry.store as t;"
        "print(registry.load_model('loans').method, *s.Stamps(t.Store()).read('abcd'))"
    )
    uri = f"team:{store / 'mlflow.db'}"
    env = {"PYTHONPATH": str(tmp_path), "PET_HOME": str(store), "MLFLOW_REGISTRY_URI": uri}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment(env))
    assert printed.split() == [b"auto", b"loans", b"theirs", b"wide"]


def test_a_server_that_is_too_old_is_refused(home, tmp_path, monkeypatch):
    (tmp_path / "version").write_text("2.9.2")  # the working folder, which this server serves
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        for create in (False, True):
            with pytest.raises(pet.PetError, match=r"runs MLflow 2\.9\.2"):
                registered_model(Store(create), "any")
        server.shutdown()


def test_each_workspace_has_its_own_copies(home, monkeypatch):
    folders = set()
    for workspace in ("", "credit", "fraud"):
        monkeypatch.setenv("MLFLOW_WORKSPACE", workspace)
        folders.add(DiskCache(Store(), None, 1, 1).copies)
    assert len(folders) == 3
