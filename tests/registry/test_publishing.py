"""What publishing stores, and how it lives with MLflow's own tools."""

import io
import json
import os
import socket
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

import httpx
import mlflow
import numpy as np
import pandas as pd
import pytest

import pet
import registry
from registry.evidence import load_fingerprints
from registry.loading import fetch, load_ref
from registry.store import Store

pytestmark = pytest.mark.usefixtures("home", "no_charts")

X = np.random.default_rng(0).normal(size=(300, 2))
Y = np.where(X[:, 0] > 0, "bad", "good")
TRAIN = ("train", "rows.csv", "--target", "y", "--name", "m", "--method", "c4.4", "--json")


@pytest.fixture
def client(home):
    pd.DataFrame(X, columns=["a", "b"]).assign(y=Y).to_csv("rows.csv", index=False)
    with Store().client() as client:
        return client


@pytest.fixture
def classifier():
    return pet.learner("c4.4").fit(X, Y)


@pytest.fixture
def folder(classifier, client):
    registry.log_model(classifier, "m")
    return Path(client.get_model_version("m", "1").source.removeprefix("file://"))


@pytest.fixture
def fluent(home, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Store().tracking_uri)


def python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_array_goes_through_pyfunc_and_the_installed_package_stays(folder, classifier):
    loaded = mlflow.pyfunc.load_model(str(folder))
    assert np.allclose(loaded.predict(X), classifier.predict_proba(X))
    with pytest.raises(pet.PetError):
        loaded.predict(np.hstack([X, X]))
    assert not [entry for entry in sys.path if "pet-source-" in entry]


WITHOUT_PETSERVE = """
import json, sys
from importlib.util import find_spec
from pathlib import Path
sys.path = [entry for entry in sys.path if not Path(entry, "pet").is_dir()]
sys.meta_path = [finder for finder in sys.meta_path if "editable" not in repr(finder)]
assert find_spec("pet") is None
import mlflow.pyfunc, numpy
before = set(sys.modules)
found = mlflow.pyfunc.load_model(sys.argv[1]).predict(numpy.array([[1.0, 0.0]]))
imported = {name.split(".")[0] for name in set(sys.modules) - before}
print(json.dumps([found.values.tolist(), list(imported)]))
"""


def test_a_version_scores_where_petserve_is_not_installed(folder, classifier):
    found, imported = json.loads(python(WITHOUT_PETSERVE, folder))
    assert np.allclose(found, classifier.predict_proba([[1.0, 0.0]]))
    pins = dict(line.split("==") for line in (folder / "requirements.txt").read_text().split())
    assert "petserve" not in pins
    owners = metadata.packages_distributions()
    used = {owner.replace("_", "-") for name in imported for owner in owners.get(name, ())}
    ours = {line.split(">")[0] for line in metadata.requires("petserve") if "extra" not in line}
    assert used & ours <= pins.keys()


def test_gc_spares_the_fingerprints_and_loading_leaves_them_and_the_code(folder, client, tmp_path):
    store = Store()
    loaded = load_ref(store, "m@v1")
    client.delete_experiment(client.get_experiment_by_name("m").experiment_id)
    uris = ["--backend-store-uri", store.tracking_uri, "--tracking-uri", store.tracking_uri]
    python("from mlflow.cli import cli; cli()", "gc", *uris)
    with pytest.raises(mlflow.MlflowException):
        client.get_run(loaded.version.run_id)
    assert load_fingerprints(store, loaded) is not None
    fetch(store, loaded.version, tmp_path / "copy")
    assert set(os.listdir("copy")) == {"pet", "about.json", "report.html"}


def test_unreadable_fingerprints_are_not_absent_ones(folder):
    loaded = load_ref(store := Store(), "m@v1")
    (folder / "fingerprints.npy").write_bytes(b"")
    with pytest.raises(pet.PetError, match="cannot be read"):
        load_fingerprints(store, loaded)
    (folder / "fingerprints.npy").unlink()
    assert load_fingerprints(store, loaded) is None


def test_log_model_joins_an_active_run(fluent, client, classifier, monkeypatch):
    with mlflow.start_run(experiment_id=client.create_experiment("theirs")) as run:
        mlflow.log_param("method", "their own")
        assert [registry.log_model(classifier, "m") for _ in range(2)] == [1, 2]
        monkeypatch.setattr("registry.publishing.set_alias", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            registry.log_model(classifier, "m")
        assert client.get_run(run.info.run_id).info.status == "RUNNING"
    assert [v.run_id for v in client.search_model_versions()] == [run.info.run_id] * 2


@pytest.mark.filterwarnings("ignore")
def test_mlflow_evaluates_as_documented(fluent, folder, classifier):
    rows = pd.DataFrame(X, columns=["x0", "x1"])
    predicted = mlflow.pyfunc.load_model(str(folder)).predict(rows).idxmax(axis=1)
    with mlflow.start_run(experiment_id=mlflow.create_experiment("evaluation")):
        found = mlflow.models.evaluate(
            data=rows.assign(outcome=Y, predicted=predicted),
            targets="outcome",
            predictions="predicted",
            model_type="classifier",
            evaluator_config={"pos_label": "bad"},
        )
    assert found.metrics["accuracy_score"] == np.mean(classifier.predict(X) == Y)


@pytest.mark.parametrize(
    ("location", "message"),
    [(None, "is deleted"), ("rows.csv/under", "cannot write artifacts"), ("s3://b", "extra 's3'")],
)
def test_what_would_stop_publishing_stops_the_fitting(run, client, monkeypatch, location, message):
    experiment = client.create_experiment("m", location)
    if location is None:
        client.delete_experiment(experiment)
    monkeypatch.setitem(sys.modules, "boto3", None)
    monkeypatch.setattr("registry.training.run_experiment", lambda *_: pytest.fail("it fitted"))
    assert message in run(*TRAIN, ok=False).err


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def start():
    """Starts a server, and waits until `url` answers."""
    started = []

    def start(command, url):
        started.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True))
        for _ in range(300):
            try:
                return httpx.get(url, timeout=30)
            except httpx.TransportError:
                time.sleep(0.2)
        pytest.fail(f"{command[0]} did not start")

    yield start
    for process in started:
        os.killpg(process.pid, 9)
        process.wait()


@pytest.mark.thorough
def test_a_server_adds_nothing_to_standard_output(run, client, classifier, start, monkeypatch):
    url = f"http://127.0.0.1:{(port := free_port())}"
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    options = f"--host 127.0.0.1 --port {port} --workers 1 --backend-store-uri".split()
    start([sys.executable, "-m", "mlflow", "server", *options, Store().tracking_uri], url)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
    assert run(*TRAIN).json["version"] == 1
    (closed := io.StringIO()).close()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        assert registry.log_model(classifier, "m") == 2
    assert load_fingerprints(Store(), load_ref(Store(), "m@v2")) is not None


def test_artifacts_in_s3(run, client, s3):
    client.create_experiment("m", s3)
    client.create_experiment("n", "s3://X/n")
    assert run(*TRAIN).json["version"] == 1
    loaded = load_ref(store := Store(), "m@v1")
    assert loaded.version.source.startswith(s3)
    assert load_fingerprints(store, loaded) is not None
    assert "cannot write artifacts" in run(*TRAIN, "--name", "n", ok=False).err
