"""Filling and spoiling stores, through MLflow itself."""

import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import pet
import registry
from registry.store import Store
from tests.support.tables import loans, mixed


def fit_loans(method="auto", n_rows=1500, seed=0, drop=(), **options):
    table = loans(n_rows, seed)
    return pet.learner(method, **options).fit(table.drop("outcome", *drop), table["outcome"])


@cache
def champion():
    return fit_loans(n_estimators=40)


def force(name, version):
    registry.promote(name, version, force=True, reason="a test")


def mlflow_client():
    with Store().client() as client:
        return client


def register_foreign(name, folder):
    folder.mkdir(exist_ok=True)
    (folder / "MLmodel").write_text("flavors:\n  python_function:\n    loader_module: os\n")
    client = mlflow_client()
    client.create_registered_model(name)
    client.create_model_version(name, folder.as_uri())
    client.set_registered_model_alias(name, "champion", "1")


def files_of(name, version):
    source = mlflow_client().get_model_version(name, str(version)).source
    return Path(source.removeprefix("file://"))


def truncate(name, version):
    [arrays] = files_of(name, version).rglob("*.bin")
    arrays.write_bytes(arrays.read_bytes()[:100])


def stocked(home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PET_HOME", str(home))
        test = loans(500, 7)
        registry.log_model(champion(), "loans", test=(test, test["outcome"]))
        registry.log_model(fit_loans("c4.4"), "loans")
        registry.log_model(pet.learner("c4.4-b").fit(*mixed(0, 6000, 3)), "wide")
        force("loans", 1)
        force("wide", 1)
        register_foreign("theirs", home / "foreign")
    return home


# Stops the real command just after one of its real calls to MLflow.
STOP_AFTER = """
import os, sys, registry, mlflow
name, number = sys.argv.pop(1), int(sys.argv.pop(1))
real = getattr(mlflow.MlflowClient, name)
def stopping(*given, **named):
    setattr(mlflow.MlflowClient, name, real)
    real(*given, **named)
    os.kill(os.getpid(), number)
setattr(mlflow.MlflowClient, name, stopping)
from pet_cli.main import main
main()
"""


def stopped_after(call, number, *arguments):
    command = [sys.executable, "-c", STOP_AFTER, call, int(number), *arguments]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode in (-signal.SIGKILL, 130, 1), done.stderr
    assert "Traceback" not in done.stderr
