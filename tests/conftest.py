import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from hypothesis import HealthCheck, settings

from tests.support import data_servers
from tests.support.paths import ROOT
from tests.support.processes import HOST, OFFLINE, pet_service

os.environ.update(OFFLINE)
for name in [name for name in os.environ if name.startswith("PET_") and name != "PET_DATA"]:
    del os.environ[name]
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
    os.environ.pop(name, None)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="Run the slow tests against peers.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("thorough") and not item.config.getoption("--thorough"):
        pytest.skip("slow; give --thorough")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("PET_DATA", ROOT.parent / "shared/data"))
    if not (folder / "uci").is_dir():
        pytest.skip("the benchmark tables are absent; PET_DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def new_home(tmp_path_factory):
    """Makes an empty embedded store, by copying: MLflow takes seconds to create one."""
    from registry.store import Store

    template = tmp_path_factory.mktemp("template")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PET_HOME", str(template))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        Store(create=True).check_exists()

    def make():
        folder = tmp_path_factory.mktemp("home")
        shutil.copy(template / "mlflow.db", folder)
        return folder

    return make


@pytest.fixture
def home(new_home, tmp_path, monkeypatch):
    folder = new_home()
    monkeypatch.setenv("PET_HOME", str(folder))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def no_charts(monkeypatch):
    """Reports without importance, effects or tree, which take most of their time."""
    nothing = {"importance": [], "effects": [], "tree": None}
    monkeypatch.setattr("pet.report.page._explanation", lambda *_: nothing)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(capfd, monkeypatch):
    """The command's real entry point, in this process to spare the imports."""
    from pet_cli.main import main

    def run(*arguments, ok=True):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["pet", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        outcome = Outcome(stopped.value.code or 0, *capfd.readouterr())
        assert (outcome.status == 0) == ok, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def fitted():
    from tests.support.stores import champion

    return champion()


@pytest.fixture(scope="session")
def store(new_home):
    """Read-only: `loans` version 1 is the champion and version 2 a single C4.4 tree; `wide` is a
    bag with missing values; `theirs` is somebody else's model."""
    from tests.support.stores import stocked

    return stocked(new_home())


@pytest.fixture
def in_store(store, tmp_path, monkeypatch):
    monkeypatch.setenv("PET_HOME", str(store))
    monkeypatch.chdir(tmp_path)
    return store


@pytest.fixture(scope="session")
def service(store, tmp_path_factory):
    with pet_service(tmp_path_factory.mktemp("service"), env={"PET_HOME": str(store)}) as server:
        yield server


@pytest.fixture
def http(service):
    with httpx.Client(base_url=service.url, timeout=120) as client:
        yield client


@pytest.fixture(scope="session")
def postgres_port():
    with data_servers.postgres_server() as port:
        yield port


@pytest.fixture
def postgres(postgres_port):
    """The address of an empty database, with a password in it."""
    server = f"postgresql://ann:{data_servers.PASSWORD}@{HOST}:{postgres_port}"
    name = f"test_{os.urandom(4).hex()}"
    data_servers.execute(f"{server}/postgres", f"create database {name}")
    return f"{server}/{name}"


@pytest.fixture(scope="session")
def s3_url(tmp_path_factory):
    with data_servers.s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server.url


@pytest.fixture
def s3(s3_url, monkeypatch):
    """The address of an empty folder on S3, with the environment set to reach it."""
    from pyarrow.fs import S3FileSystem

    for name, value in data_servers.s3_settings(s3_url).items():
        monkeypatch.setenv(name, value)
    store = S3FileSystem(region="us-east-1", endpoint_override=s3_url, allow_bucket_creation=True)
    store.create_dir("lake")
    return f"s3://lake/{os.urandom(4).hex()}"
